"""The version of a tool: a digest that changes when its function is edited.

It covers the function's compiled code, so not its comments or its place in a file. It follows every name that the code
uses to what it stands for: the user's other functions, classes and modules, and constants. Code that is installed
counts only by its name, and by the functions that it wraps. An object of an installed class also counts by its public
texts and numbers, such as the text of a template, unless it is a resource such as a client.

Data that can change in place, such as a list that a tool appends to, counts as it was when this process first saw it.
So binding the name to something else is an edit, and the tool's own bookkeeping is not.

Where this is wrong, it should be by seeing an edit where there is none. That costs only a second call, or a question.
"""

import os
import re
import sys
import sysconfig
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, time, timedelta
from decimal import Decimal
from dis import get_instructions
from enum import Enum
from fractions import Fraction
from functools import cache, lru_cache, partial
from hashlib import blake2b
from importlib.machinery import PathFinder
from operator import attrgetter, itemgetter, methodcaller
from pathlib import Path, PurePath
from threading import Lock
from types import BuiltinFunctionType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType, SimpleNamespace
from typing import NamedTuple, get_args

from runtime.tools.target import Target
from runtime.tools.toolbox import Bound

_PLAIN = (
    str, bytes, int, float, complex, type(None), range, Decimal, Fraction, date, time, timedelta, PurePath, Enum,
    itemgetter, attrgetter, methodcaller,
)  # fmt: skip
"""Their `repr` says all."""
_PARTS = (str, bytes, dict, set, frozenset, list, tuple)
_OF_A_RESOURCE = ("__exit__", "__aexit__", "isEnabledFor")
"""Methods of a client, a temporary folder, a logger and the like, whose key, name or level varies with no edit."""
_LONG = 1000  # items; a longer constant is read only once
_MOST_REMEMBERED = 256
_FIRST_SEEN: dict[int, tuple[object, bytes]] = {}  # by `id`; the object is kept, so that no other gets its number
_MUTEX = Lock()


def version_of(tool: Bound) -> str:
    try:
        return _of_server(tool).hex() if isinstance(tool, Target) else _Walk().digest(tool.function).hex()
    except Exception:  # data that is too deep or changes just now, or an object with ways of its own
        return os.urandom(16).hex()


def _of_server(target: Target) -> bytes:
    """By the files that its command's arguments name."""
    arguments = target.server.address.mcp[1:] if target.server else ()
    paths = [os.path.join(target.folder or "", word) for word in arguments]
    return _joined(_of_file(path) for path in paths if os.path.isfile(path))


class _Code(NamedTuple):
    """What is known of a function's code, with that of the functions inside it."""

    digest: bytes
    names: tuple[str, ...]
    """The globals, attributes and modules that it mentions."""
    globals: tuple[str, ...]
    assigned: frozenset[str]
    """The outer variables that it sets. They are state, and no part of its version."""
    imported: tuple[str, ...]


class _Walk:
    def __init__(self) -> None:
        self._met: dict[int, tuple[object, bytes]] = {}

    def digest(self, value: object) -> bytes:
        if isinstance(value, str | bytes | tuple) and len(value) > _LONG:
            return self._as_first_seen(value)
        has_methods = _is_the_users(type(value))  # as a member of an enum or a named tuple may
        if isinstance(value, _PLAIN):
            return _joined([_of_plain(value), self.digest(type(value))]) if has_methods else _of_plain(value)
        if id(value) not in self._met:
            self._met[id(value)] = value, b"itself"
            self._met[id(value)] = value, _joined([self._digest(value), self.digest(has_methods and type(value))])
        return self._met[id(value)][1]

    def _all(self, values: Iterable[object]) -> bytes:
        return _joined(map(self.digest, values))

    def _digest(self, value: object) -> bytes:
        match value:
            case FunctionType():
                return self._all(self._parts_of_function(value))
            case MethodType():
                return self._all([value.__func__, value.__self__])
            case BuiltinFunctionType():
                return self._all([value.__qualname__, value.__self__])
            case partial():
                return self._all([value.func, *value.args, *value.keywords.items()])
            case staticmethod() | classmethod():
                return self.digest(value.__func__)
            case property():
                return self.digest(value.fget)
            case tuple():
                return self._all(value)
            case re.Pattern():
                return self._all([value.pattern, value.flags])
            case ModuleType():
                return self.digest(value.__name__)
            case type():
                return self._all(_parts_of_class(value))
            case defaultdict():
                return _joined([self.digest(value.default_factory), self._as_first_seen(value)])
            case list() | set() | frozenset() | dict() | deque() | MappingProxyType() | SimpleNamespace():
                return self._as_first_seen(value)
        if _is_the_users(type(value)):
            return self._as_first_seen(value)
        name = getattr(value, "__name__", None) if callable(value) else None
        functions = filter(_is_a_function, _attributes(value).values())
        return _joined([self._all([type(value), name, *functions]), self._as_first_seen(value)])

    def _parts_of_function(self, function: FunctionType) -> Iterator[object]:
        closure = {}
        for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # it has no value yet
                closure[name] = cell.cell_contents
        code = _read(function.__code__)
        if _is_installed(function.__code__.co_filename):
            yield from (function.__globals__.get("__name__"), function.__code__.co_qualname)
            kept = [value for name, value in closure.items() if name not in code.assigned]
            yield from (value for value in kept if callable(value) or isinstance(value, _PLAIN))
            yield from getattr(function, "registry", {}).values()  # the cases of a `singledispatch`
            return
        yield from (code.digest, function.__defaults__, *(function.__kwdefaults__ or {}).items())
        yield from _in_hints(function.__annotations__.values(), function.__globals__)
        used = {name: function.__globals__.get(name) for name in code.globals} | closure
        for name, value in used.items():
            if name not in code.assigned:
                yield value
                yield from _members(value, code.names)
        for module in code.imported:
            yield from _sources(module, code.names, None)
            yield from _sources(module, code.names, [os.path.dirname(function.__code__.co_filename)])  # if relative

    def _as_first_seen(self, value: object) -> bytes:
        seen = _FIRST_SEEN.get(id(value)) or (value, self._contents(value))
        with _MUTEX:
            _FIRST_SEEN.pop(id(value), None)
            _FIRST_SEEN[id(value)] = seen
            if len(_FIRST_SEEN) > _MOST_REMEMBERED:
                del _FIRST_SEEN[next(iter(_FIRST_SEEN))]
        return seen[1]

    def _contents(self, value: object) -> bytes:
        """Texts and plain containers inside it are part of it, and are not remembered by themselves."""
        match value:
            case str() | bytes():
                return _of_plain(value)
            case dict() | MappingProxyType():
                return _joined([b"dict", *map(self._inner, value.keys()), *map(self._inner, value.values())])
            case set() | frozenset():
                return _joined([b"set", *sorted(map(self._inner, value))])
            case list() | tuple() | deque():
                return _joined([b"list", *map(self._inner, value)])
        is_own = _is_the_users(type(value)) or isinstance(value, SimpleNamespace)
        return self._contents(_attributes(value) if is_own else _settings(value))

    def _inner(self, value: object) -> bytes:
        return self._contents(value) if type(value) in _PARTS else self.digest(value)


@lru_cache(maxsize=1024)
def _read(code: CodeType) -> _Code:
    inner = [_read(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    constants = [_constant(constant) for constant in code.co_consts if not isinstance(constant, CodeType)]
    shape = code.co_names, code.co_varnames[: code.co_argcount + code.co_kwonlyargcount], constants
    instructions = list(get_instructions(code))

    def operands(*operations: str) -> list[str]:
        return [each.argval for each in instructions if each.opname in operations]

    return _Code(
        _joined([code.co_code, code.co_exceptiontable, ascii(shape).encode(), *(each.digest for each in inner)]),
        (*code.co_names, *(name for each in inner for name in each.names)),
        (*operands("LOAD_GLOBAL", "LOAD_NAME"), *(name for each in inner for name in each.globals)),
        frozenset(operands("STORE_GLOBAL", "STORE_DEREF")).union(*(each.assigned for each in inner)),
        (*operands("IMPORT_NAME"), *(name for each in inner for name in each.imported)),
    )


def _constant(value: object) -> str:
    """A set's order differs from process to process."""
    return ascii(sorted(map(ascii, value)) if isinstance(value, frozenset) else value)


def _members(value: object, names: tuple[str, ...], within: tuple[object, ...] = ()) -> Iterator[object]:
    """What some code can reach through a module of the user's, as in `prices.rates.today`."""
    if isinstance(value, ModuleType) and _is_the_users_module(value) and value not in within:
        for member in (vars(value)[name] for name in names if name in vars(value)):
            yield member
            yield from _members(member, names, (*within, value))


def _parts_of_class(kind: type) -> Iterator[object]:
    yield kind.__qualname__
    if _is_the_users(kind):
        yield from kind.__bases__
        for name, member in vars(kind).items():
            if not name.startswith("__") or isinstance(member, FunctionType):
                yield name, member
        for name, field in vars(kind).get("__pydantic_fields__", {}).items():  # it takes defaults out of the class
            yield name, field.default, field.default_factory, *_in_hints([field.annotation, *field.metadata], {})


def _in_hints(hints: Iterable[object], scope: Mapping[str, object]) -> Iterator[object]:
    """The classes and validators that some hints name. They make the objects that a function is given."""
    for hint in hints:
        if isinstance(hint, str):
            yield from _in_hints([scope[name] for name in re.findall(r"\w+", hint) if name in scope], {})
        elif parts := get_args(hint):
            yield from _in_hints(parts, scope)
        else:
            yield hint


def _attributes(value: object) -> Mapping[str, object]:
    slots = [name for kind in type(value).__mro__ for name in vars(kind).get("__slots__", ()) if name[:2] != "__"]
    return {name: getattr(value, name, None) for name in slots} | dict(getattr(value, "__dict__", {}))


def _settings(value: object) -> Mapping[str, object]:
    """The rest of an installed object is its own business."""
    if any(hasattr(type(value), method) for method in _OF_A_RESOURCE):
        return {}
    return {name: item for name, item in _attributes(value).items() if name[0] != "_" and isinstance(item, _PLAIN)}


def _is_a_function(value: object) -> bool:
    return isinstance(value, FunctionType | MethodType | partial) or (callable(value) and _is_the_users(type(value)))


def _sources(module: str, names: tuple[str, ...], path: list[str] | None) -> Iterator[bytes]:
    """For an import inside a function, which may not have happened yet. Some of `names` may be modules within it."""
    for part in filter(None, module.split(".")):
        spec = PathFinder.find_spec(part, path)
        if spec is None or (spec.origin and _is_installed(spec.origin)):
            return
        if spec.origin:
            yield _of_file(spec.origin)
        path = list(spec.submodule_search_locations or ())
    for name in names if path else ():
        yield from _sources(name, (), path)


def _is_the_users(kind: type) -> bool:
    module = sys.modules.get(kind.__module__)
    return module is None or _is_the_users_module(module)


def _is_the_users_module(module: ModuleType) -> bool:
    file = vars(module).get("__file__")
    return not _is_installed(file) if file else module.__name__.partition(".")[0] not in sys.stdlib_module_names


@lru_cache(maxsize=1024)
def _is_installed(file: str) -> bool:
    parts = PurePath(file).parts
    return "site-packages" in parts or "dist-packages" in parts or file.startswith(_installed_folders())


@cache
def _installed_folders() -> tuple[str, ...]:
    """Python's own library, and lampi wherever it is."""
    ours = [Path(__file__).parents[2] / package for package in ("lampi", "runtime", "cek", "calculus")]
    return "<frozen ", *(f"{folder}{os.sep}" for folder in (sysconfig.get_path("stdlib"), *ours))


def _of_plain(value: object) -> bytes:
    return _joined([ascii(value).encode()])


def _of_file(path: str) -> bytes:
    return _joined([Path(path).read_bytes()])


def _joined(parts: Iterable[bytes]) -> bytes:
    digest = blake2b(digest_size=16)
    for part in parts:
        digest.update(len(part).to_bytes(8) + part)
    return digest.digest()
