"""The lampi types that a Python function's annotations stand for."""

from collections.abc import Sequence
from inspect import getdoc, signature
from typing import Annotated, Any, Literal, get_args, get_origin, get_type_hints, is_typeddict

from calculus.syntax import signatures as s
from runtime.tools.python import KEY, Function


def describe(function: Function) -> tuple[s.Signature, s.Signature, str]:
    """A tool's argument, result and description, from a function's annotations and docstring.

    One parameter is the argument itself, several are a record, and none is `()`. With no annotation it is a text.
    Raises TypeError for an annotation that no lampi type matches.
    """
    whole = signature(function, eval_str=True)
    fields = tuple(
        (name, _signature(str if found.annotation is found.empty else found.annotation))
        for name, found in whole.parameters.items()
        if name != KEY and found.kind not in (found.VAR_POSITIONAL, found.VAR_KEYWORD)
    )
    argument: s.Signature = s.TupleOf(())
    if fields:
        argument = s.RecordOf(fields) if len(fields) > 1 else fields[0][1]
    result = _signature(str if whole.return_annotation is whole.empty else whole.return_annotation, giving=True)
    return argument, result, getdoc(function) or ""


def _signature(hint: Any, giving: bool = False) -> s.Signature:
    """Classes can stand for records only in a result, since an argument arrives as a dict."""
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
