"""What a Python function says of itself: its name, its parameters with their hints and defaults, and its result."""

import inspect
import sys
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Annotated, Any, get_type_hints

from attrs import frozen

from calculus.data import Data
from cek.values.decoding import Mismatch, fits
from runtime.tools.python import Function
from runtime.tools.python_types import PythonType, checked, keeps_data, type_of

KEY = "idempotency_key"
"""A function with this parameter gets a text that is the same whenever the same call is tried again."""
_NO_HINT = inspect.Parameter.empty


@frozen
class Hint:
    type: PythonType | None = None
    """None if there is no hint, or it cannot be read."""
    problem: str = ""
    """Why it cannot."""

    @property
    def allows_none(self) -> bool:
        try:
            return self.type is not None and fits(self.type.signature, None)
        except TypeError:
            return False


@frozen
class Parameter:
    name: str
    kind: inspect._ParameterKind
    hint: Hint = Hint()
    default: Callable[[], object] | None = None
    usual: object = None
    """The default, unless each call makes its own."""
    has_field: bool = False
    """Whether the default is in a pydantic `Field`, where Python would not find it."""

    @property
    def is_rest(self) -> bool:
        return self.kind in (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)

    @property
    def takes_data(self) -> bool:
        """Whether `load` gives back whatever it is given."""
        return self.default is None and (self.hint.type is None or keeps_data(self.hint.type))

    def load(self, data: Data) -> object:
        """For a tool's argument. A `null` stands for the default, unless the hint allows None."""
        if data is None and self.default and not self.hint.allows_none:
            return self.default()
        return self._converted(data, _load_argument)

    def load_whole(self, data: Data) -> object:
        """For a step's input, which lacks nothing, and may be of any type."""
        return self._converted(data, checked)

    def _converted(self, data: Data, convert: Callable[[PythonType, Data], object]) -> object:
        try:
            return convert(self.hint.type, data) if self.hint.type else data
        except Mismatch as problem:
            raise ValueError(f"bad argument `{self.name}`: {problem}") from problem.__cause__


def _load_argument(kind: PythonType, data: Data) -> object:
    return kind.load(data, null_is_default=True)


@frozen
class Reading:
    function: partial[Any]
    """As a `partial`, in which `versions` finds any kind of callable."""
    parameters: Sequence[Parameter]
    """Without those that `partial` has bound."""
    bound: frozenset[str]
    """The names that it has bound. Python would let a call bind them again."""
    result: Hint

    def __call__(self, positional: list[object], named: dict[str, object]) -> Any:
        """`named` may hold parameters that can only be given by position."""
        for parameter in self.parameters[len(positional) :]:
            by_position = parameter.kind == inspect.Parameter.POSITIONAL_ONLY
            if parameter.name not in named and parameter.default and (by_position or parameter.has_field):
                named[parameter.name] = parameter.default()
            if by_position:
                positional.append(named.pop(parameter.name))
        return self.function(*positional, **named)


def read(function: Function) -> Reading:
    """It runs the user's code, so it must not be called under `limits.deep`."""
    *outer, innermost = _layers(function)
    partials = [layer for layer in outer if isinstance(layer, partial)]
    try:
        whole = inspect.signature(_undisguised(function))
    except ValueError:
        anything = Parameter(
            "input", inspect.Parameter.VAR_POSITIONAL, Hint(problem="this builtin does not describe it")
        )
        return Reading(partial(function), [anything], frozenset(), Hint())
    module = sys.modules.get(getattr(innermost, "__module__", ""))
    scope = getattr(innermost, "__globals__", vars(module) if module else {})
    bound = frozenset(name for layer in partials for name in layer.keywords)
    parameters = [_parameter(found, scope) for name, found in whole.parameters.items() if name not in bound]
    result = _NO_HINT if isinstance(innermost, type) else whole.return_annotation  # which would be that of `__init__`
    return Reading(partial(function), parameters, bound, _hint(result, scope))


def name_of(function: Function) -> str:
    names = (getattr(layer, "__name__", "") for layer in _layers(function))
    return next(filter(None, names), "function").strip("<>")


def summary_of(function: Function) -> str:
    """Its docstring."""
    own = (layer for layer in _layers(function) if not isinstance(layer, partial) or "__doc__" in vars(layer))
    return inspect.getdoc(next(own)) or ""


def _layers(function: Function) -> Iterator[Function]:
    """A function, and then each that it wraps."""
    while True:
        yield function
        inner = function.func if isinstance(function, partial) else inspect.unwrap(function, stop=_is_partial)
        if inner is function:
            return
        function = inner


def _is_partial(function: Function) -> bool:
    return isinstance(function, partial)


def _undisguised(function: Function) -> Function:
    """After `update_wrapper`, a `partial` would seem to take the arguments that it has bound."""
    if isinstance(function, partial):
        return partial(_undisguised(function.func), *function.args, **function.keywords)
    return function


def _parameter(found: inspect.Parameter, scope: dict[str, Any]) -> Parameter:
    default, fields = found.default, sys.modules.get("pydantic.fields")
    if not (fields and isinstance(default, fields.FieldInfo)):
        hint = _hint(found.annotation, scope)
        if default is found.empty:
            return Parameter(found.name, found.kind, hint)
        return Parameter(found.name, found.kind, hint, lambda: default, default)
    from runtime.tools.pydantic_types import annotations_of

    hint = _hint(found.annotation, scope, annotations_of(default))
    make = None if default.is_required() else partial(default.get_default, call_default_factory=True)
    return Parameter(found.name, found.kind, hint, make, default.default, has_field=True)


def _hint(written: object, scope: dict[str, Any], annotations: tuple[object, ...] = ()) -> Hint:
    """Each is read alone, so a name that exists only for a type checker spoils no other."""
    if written is _NO_HINT:
        return Hint()
    try:
        if not isinstance(written, type):
            holder = SimpleNamespace(__annotations__={"hint": written})
            written = get_type_hints(holder, scope, include_extras=True)["hint"]
        return Hint(type_of(Annotated[written, *annotations] if annotations else written))
    except (NameError, AttributeError, SyntaxError, TypeError) as problem:
        return Hint(problem=str(problem))
