"""Fitting Python functions and type hints to the signatures that tools need."""

import json
from collections.abc import Callable
from inspect import Parameter, isawaitable, signature
from typing import Any

from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax.type_names import read_type
from runtime.tools.hints import describe
from runtime.tools.python import KEY

Function = Callable[..., Any]
UNIT = s.TupleOf(())


def signature_of(hint: Any) -> s.Signature:
    """The type that a Python type hint stands for. A text is read as a lampi type."""
    if isinstance(hint, s.Signature):
        return hint
    if isinstance(hint, str):
        return read_type(hint)

    def giving() -> None: ...

    giving.__annotations__["return"] = hint
    return described(giving)[1]


def described(function: Function) -> tuple[s.Signature, s.Signature, str]:
    try:
        return describe(function)
    except (TypeError, ValueError, NameError) as problem:
        raise error("config", str(problem)) from None


def parameters(function: Function) -> list[Parameter]:
    """Those that a call must fill by position, or else the first that it may."""
    try:
        found = signature(function, eval_str=True).parameters.values()
    except NameError:
        found = signature(function).parameters.values()
    except ValueError:  # some builtins do not say
        return [Parameter("input", Parameter.POSITIONAL_ONLY)]
    positional = [each for each in found if each.kind <= each.VAR_POSITIONAL and each.name != KEY]
    required = [each for each in positional if each.default is each.empty and each.kind != each.VAR_POSITIONAL]
    return required or positional[:1]


def result_hint(function: Function) -> Any:
    """`Parameter.empty` if the function does not say."""
    try:
        return signature(function, eval_str=True).return_annotation
    except (ValueError, NameError):
        return Parameter.empty


def leading(function: Function, finish: Function) -> Function:
    """A function that passes on as many of its arguments as `function` takes, and applies `finish` to the result."""
    count = len(parameters(function))

    async def awaited(pending: Any) -> Any:
        return finish(await pending)

    def call(*arguments: Any) -> Any:
        result = function(*arguments[:count])
        return awaited(result) if isawaitable(result) else finish(result)

    return call


def through_json(function: Function) -> Function:
    """A function of the JSON list of its arguments. That is how a tool takes values of any type."""
    return lambda text: function(*json.loads(text))
