"""Python functions as tools: finding one, calling it with lampi's data, and reading its signature."""

import os
import sys
from collections.abc import Callable, Mapping
from enum import Enum
from importlib import import_module
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import find_spec, module_from_spec
from math import isfinite
from typing import Any, NamedTuple
from zlib import crc32

from calculus.diagnostics import did_you_mean
from calculus.syntax import signatures as s
from cek.requests import Data, Tool

Function = Callable[..., Any]
KEY = "idempotency_key"
"""A function with this parameter gets a text that is the same whenever the same call is tried again."""


class Target(NamedTuple):
    """What it takes to call a tool, as plain data."""

    name: str
    python: str | None
    mcp: list[str] | None
    folder: str | None
    """Where the file that declares it is, unless that is part of lampi."""
    shape: list[str] | int | None
    """The fields of a record, the length of a tuple, or None for any other argument."""
    gives: str
    """`text`, `record` or `other`."""

    @staticmethod
    def of(tool: Tool, start: str) -> "Target":
        """`start` is the folder in which the run began."""
        source, argument = tool.span.source, tool.argument
        folder = None if source.library else os.path.dirname(os.path.normpath(os.path.join(start, source.name)))
        shape: list[str] | int | None = len(argument.items) if isinstance(argument, s.TupleOf) else None
        if isinstance(argument, s.RecordOf):
            shape = [name for name, _ in argument.fields]
        gives = "text" if tool.result == s.TEXT or isinstance(tool.result, s.OneOf) else "other"
        if isinstance(tool.result, s.RecordOf):
            gives = "record"
        return Target(tool.name, tool.python, list(tool.mcp) if tool.mcp else None, folder, shape, gives)


def locate(name: str, folder: str | None) -> Function:
    """The function `module:function`. A module beside the program comes first, whatever its name."""
    module, _, path = name.partition(":")
    if not (module and path) or module.startswith("."):
        raise LookupError("write it as `module:function`, or pass a function under that name in `tools=`")
    found: Any = import_module(_prefix(module, folder) + module)
    for part in path.split("."):
        if not hasattr(found, part):
            raise LookupError(f"`{module}` has no `{part}`. {did_you_mean(part, dir(found))}".strip())
        found = getattr(found, part)
    if not callable(found):
        raise LookupError(f"`{path}` is not a function")
    return found  # type: ignore[no-any-return]


def _prefix(module: str, folder: str | None) -> str:
    """Where a module's name is taken by another, its folder is imported as a package of its own."""
    if folder is None:
        return ""
    sys.path_importer_cache.pop(folder, None)
    top, _, rest = module.partition(".")
    beside = PathFinder.find_spec(top, [folder])
    if beside is None:
        return ""
    if beside.origin is None and not PathFinder.find_spec(rest.partition(".")[0] or "-", [os.path.join(folder, top)]):
        return ""  # only a folder of that name
    if folder not in sys.path:
        sys.path.append(folder)  # for the module's own imports; last, so that it hides nothing
    usual = getattr(sys.modules[top], "__spec__", None) if top in sys.modules else find_spec(top)
    if usual and _places(usual) == [beside.origin or os.path.join(folder, top)]:
        return ""
    package = f"_lampi_tools_{crc32(os.fsencode(folder)):08x}"
    if package not in sys.modules:
        spec = ModuleSpec(package, None, is_package=True)
        spec.submodule_search_locations = [folder]
        sys.modules[package] = module_from_spec(spec)
    return package + "."


def _places(spec: ModuleSpec) -> list[str]:
    """A package with no `__init__.py` may be spread over several folders."""
    return [spec.origin] if spec.origin else list(spec.submodule_search_locations or ())


def adapt(function: Function, shape: list[str] | int | None) -> tuple[Function, bool]:
    """A function of one argument, and whether it also wants the key. Raises TypeError if the two cannot fit.

    A record is spread over keyword parameters and a tuple over positional ones, where that fits.
    """
    from inspect import signature

    try:
        parameters = signature(function)
    except ValueError:  # some builtins do not say
        return _spread(function, shape if isinstance(shape, int) else None), False
    keyed = KEY in parameters.parameters and not (isinstance(shape, list) and KEY in shape)
    extra = {KEY: ""} if keyed else {}
    for way in (shape, None):
        positional = [0] * (1 if way is None else way if isinstance(way, int) else 0)
        try:
            parameters.bind(*positional, **dict.fromkeys(way if isinstance(way, list) else ()), **extra)
        except TypeError:
            continue
        return _spread(function, way), keyed
    wanted = "one argument" if shape is None else f"{shape} arguments" if isinstance(shape, int) else ", ".join(shape)
    raise TypeError(f"the function takes {parameters}, and the tool's signature gives it {wanted}")


def _spread(function: Function, way: list[str] | int | None) -> Function:
    if way is None:
        return function
    if isinstance(way, list):
        return lambda argument, **key: function(**argument, **key)
    return lambda argument, **key: function(*argument or (), **key)


def plain(value: object) -> Data:
    """A Python value as lampi's data, sharing nothing that could change. Raises TypeError if it is none."""
    kind = type(value)
    if kind is str or kind is int or kind is bool or value is None:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, float):
        if not isfinite(value):
            raise TypeError(f"{value} is not a number that lampi has")
        return float(value)
    if isinstance(value, str | int):
        return str.__str__(value) if isinstance(value, str) else int(value)
    if isinstance(value, list):
        return [plain(item) for item in value]
    if hasattr(value, "_asdict"):
        return plain(value._asdict())
    if isinstance(value, tuple):
        return tuple([plain(item) for item in value])
    if isinstance(value, Mapping):
        if not all(isinstance(name, str) for name in value):
            raise TypeError("the keys of a record must be texts")
        return {str.__str__(name): plain(item) for name, item in value.items()}
    if hasattr(value, "model_dump"):
        return plain(value.model_dump(mode="json"))
    if names := getattr(kind, "__dataclass_fields__", None) or [a.name for a in getattr(kind, "__attrs_attrs__", ())]:
        return {name: plain(getattr(value, name)) for name in names}
    raise TypeError(f"a `{kind.__name__}` is not data; use texts, numbers, bools, lists, tuples and dicts")


def describe(function: Function) -> tuple[s.Signature, s.Signature, str]:
    """A tool's argument, result and description, from a function's annotations and docstring.

    One parameter is the argument itself, several are a record, and none is `()`. With no annotation it is a text.
    Raises TypeError for an annotation that no lampi type matches.
    """
    from inspect import getdoc, signature

    whole = signature(function, eval_str=True)
    fields = tuple(
        (name, _signature(str if found.annotation is found.empty else found.annotation))
        for name, found in whole.parameters.items()
        if name != KEY and found.kind not in (found.VAR_POSITIONAL, found.VAR_KEYWORD)
    )
    argument = s.RecordOf(fields) if len(fields) > 1 else fields[0][1] if fields else s.TupleOf(())
    result = _signature(str if whole.return_annotation is whole.empty else whole.return_annotation, giving=True)
    return argument, result, getdoc(function) or ""


def _signature(hint: Any, giving: bool = False) -> s.Signature:
    """Classes can stand for records only in a result, since an argument arrives as a dict."""
    from collections.abc import Sequence
    from typing import Annotated, Literal, get_args, get_origin, get_type_hints, is_typeddict

    origin, parts = get_origin(hint), get_args(hint)
    if hint is None or hint is type(None):
        return s.TupleOf(())
    if hint in (str, int, float, bool):
        return {str: s.TEXT, int: s.INT, float: s.NUMBER, bool: s.BOOL}[hint]
    if origin is Annotated:
        return _signature(parts[0], giving)
    if origin is Literal and all(isinstance(part, str) for part in parts):
        return s.OneOf(parts)
    if origin in (list, Sequence) and parts:
        return s.ListOf(_signature(parts[0], giving))
    if origin is tuple and len(parts) > 1 and ... not in parts:
        return s.TupleOf(tuple(_signature(part, giving) for part in parts))
    if isinstance(hint, type) and (giving or is_typeddict(hint)) and (hints := get_type_hints(hint)):
        names = getattr(hint, "model_fields", hints)
        return s.RecordOf(tuple((name, _signature(hints[name], giving)) for name in names))
    raise TypeError(f"no lampi type matches `{hint}`; use str, int, float, bool, Literal, list, tuple or a TypedDict")
