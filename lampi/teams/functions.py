"""Python's types and functions, as the builders need them.

Reading a hint runs the user's code. So each builder reads its own before a draft begins, and keeps what it found.
"""

import json
import sys
from collections.abc import Callable, Hashable, Iterator, Sequence
from copy import copy
from enum import Enum
from functools import cache, cached_property, partial, reduce
from inspect import Parameter as Kind
from itertools import count
from typing import Any, cast

from attrs import evolve, frozen

from calculus.data import Data
from calculus.diagnostics import error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import holds_a_file, is_optional, undescribed, written_out
from calculus.syntax.type_names import read_type
from lampi.teams.draft import Draft
from runtime.tools import json_types
from runtime.tools.adapting import finishing, lend
from runtime.tools.handing import Remade, Takers, takers_in, written_as_it_is
from runtime.tools.parameters import KEY, Hint, Parameter, read
from runtime.tools.python import Function, plain
from runtime.tools.python_types import AsData, PythonType, type_of

UNIT = s.TupleOf(())


@frozen
class Stated(AsData):
    """A type that was written in lampi."""

    signature: s.Signature


class _Anything(AsData):
    signature = s.ANY_JSON

    def written(self, value: object) -> Data:
        return written_as_it_is(value)


ANYTHING: PythonType = _Anything()
"""What a function with no hint gives."""


def type_for(hint: Any) -> PythonType:
    """The type that a Python type hint stands for. A text is read as a lampi type."""
    if isinstance(hint, str | s.Signature):
        return Stated(read_type(hint) if isinstance(hint, str) else hint)
    try:
        found = type_of(hint)
        _ = found.signature
    except TypeError as problem:
        raise error("config", str(problem)) from None
    return found


def import_name(hint: Any) -> str | None:
    """`module:Class`, if that finds the very class."""
    module, path = getattr(hint, "__module__", ""), getattr(hint, "__qualname__", "")
    found = reduce(lambda holder, name: getattr(holder, name, None), path.split("."), sys.modules.get(module))
    return f"{module}:{path}" if found is hint else None


class Typed:
    """A function with its hints read. All the user's code that this takes runs here, or when a run calls it."""

    def __init__(self, function: Function) -> None:
        self.reading = read(function)
        self.function = self.reading.function
        """Where `versions` finds it."""
        own = [parameter for parameter in self.reading.parameters if parameter.name != KEY]
        self._wants_key = len(own) < len(self.reading.parameters)
        self._fields = {one.name: _field(one) for one in own if one.hint.problem or not one.is_rest}
        required = [parameter for parameter in own if not (parameter.default or parameter.is_rest)]
        self.inputs = required or [parameter for parameter in own if parameter.kind <= Kind.VAR_POSITIONAL][:1]
        """The parameters that a step fills: those that it must, or else the first that it may."""
        self.takes = [_signature(parameter.hint) for parameter in self.inputs]
        """Their types, where they have one."""

    @property
    def record(self) -> s.Signature:
        """The parameters by name, as a model gives them."""
        for name, found in self._fields.items():
            if isinstance(found, str):
                raise error("config", f"the parameter `{name}`: {found}")
        return s.RecordOf(tuple(cast(dict[str, s.Signature], self._fields).items())) if self._fields else UNIT

    @property
    def gives(self) -> PythonType:
        result = self.reading.result
        return result.type if result.type and _signature(result) else ANYTHING

    @cached_property
    def exactly(self) -> s.Signature | None:
        """The type of a step's input, unless values of other types would do too. A file cannot pass as a text."""
        if not self.takes or None in self.takes:
            return None
        whole = _tupled(cast(list[s.Signature], self.takes))
        return whole if holds_a_file(whole) or not any(_is_wide(part) for part, _ in written_out(whole)) else None

    def at_least(self, surely: bool) -> list[s.Signature]:
        """For each input, a type that asks no more than its hint, or nothing if the input's is not known `surely`."""
        variables = (s.Variable(f"a{number}") for number in count(1))
        return [_loosened(undescribed(one), variables) if one and surely else next(variables) for one in self.takes]

    def __call__(self, inputs: Sequence[Data], **key: object) -> Any:
        """With as many of the inputs as it takes."""
        positional: list[object] = []
        named: dict[str, object] = {}
        for parameter, data in zip(self.inputs, inputs, strict=False):
            if parameter.kind == Kind.KEYWORD_ONLY:
                named[parameter.name] = parameter.load_whole(data)
            else:
                positional.append(parameter.load_whole(data))
        return self.reading(positional, named | key)

    def remaking(self, given: PythonType | None) -> "Typed | None":
        """A copy for an input that another function gave with this type, if that makes a difference."""
        if not (given and given.fragile and len(self.inputs) == 1 and self.inputs[0].hint.type is given):
            return None
        remaking = copy(self)
        remaking.inputs = [evolve(self.inputs[0], hint=Hint(Remade(given)))]
        return remaking

    def spreads(self, given: PythonType | None) -> bool:
        """Whether an input of this type fills the parameters by name."""
        return len(self.inputs) > 1 and given is not None and isinstance(undescribed(given.signature), s.RecordOf)

    def whole(self, gives: PythonType) -> Function:
        """For a tool that takes `exactly`."""
        return self._lent(lambda input: [input] if len(self.inputs) == 1 else input, gives)

    def listed(self, gives: PythonType) -> Function:
        """For a tool that is called through `listing`."""
        return self._lent(json.loads, gives)

    def _lent(self, inputs_in: Callable[[Any], Sequence[Data]], gives: PythonType) -> Function:
        if self._wants_key:
            return lend(lambda _input, idempotency_key: self(inputs_in(_input), **{KEY: idempotency_key}), gives)
        return lend(lambda _input: self(inputs_in(_input)), gives)


@frozen
class ToolTypes:
    """What a `Tool` takes and gives. What it states comes before its function's hints."""

    function: Typed | None
    takes: PythonType | None
    gives: PythonType

    @staticmethod
    def of(function: object, takes: object, returns: object) -> "ToolTypes":
        typed = Typed(function) if callable(function) else None
        gives = type_for(returns) if returns else typed.gives if typed else Stated(s.TEXT)
        return ToolTypes(typed, type_for(takes) if takes else None, gives)

    @property
    def argument(self) -> s.Signature:
        """Where it is spread over the function's parameters."""
        return self.takes.signature if self.takes else self.function.record if self.function else s.TEXT

    def written(self, input: object) -> object:
        """An object with a form of its own in JSON, as data. Anything else is left as it is."""
        try:
            if self.function:
                Takers(partial(takers_in, self.function.function)).try_out(input)
            return type_of(type(input)).written(input) if hasattr(input, "model_dump") else input
        except (TypeError, ValueError) as problem:
            raise error("config", f"the input is refused: {problem}") from None


def listing(draft: Draft, tool: t.Term, takes: Sequence[s.Signature] = ()) -> t.Term:
    """A function that gives a tool the JSON list of its input, or of a tuple's items. That is how it takes any type."""
    span = draft.span
    names = [f"x'{number}" for number in range(len(takes))] if len(takes) > 1 else ["x"]
    patterns: list[t.Pattern] = [t.Name(name, span=span) for name in names]
    pattern = t.TuplePattern(tuple(patterns), span=span) if len(takes) > 1 else patterns[0]
    if not all(isinstance(signature, s.Variable) for signature in takes):
        pattern = t.TypedPattern(pattern, draft.placed(_tupled(takes)), span=span)
    inputs = tuple(map(draft.var, names))
    return t.Lam(pattern, draft.apply(tool, draft.use("show", inputs if len(inputs) > 1 else list(inputs))), span=span)


def admitting(draft: Draft, key: Hashable, name: str, takes: s.Signature, tool: t.Term) -> t.Term:
    """A tool as a step. An input whose type is not known is held to the tool's when it arrives."""
    if not draft.untyped or holds_a_file(takes):
        return tool
    same = through_json(lambda value: value)
    gate = draft.tool((key, "input"), f"input_of_{name}", s.TEXT, takes, python=same, readonly=True)
    return draft.then(listing(draft, gate), tool)


def through_json(function: Function) -> Function:
    """The other end of `listing`."""
    return lambda text: function(*json.loads(text))


def leading(function: Function, finish: Function) -> Function:
    """A function that passes on as many of its arguments as `function` takes, and applies `finish` to the result."""
    typed = cache(partial(Typed, function))  # it is first needed in the run
    return finishing(lambda *inputs: typed()(inputs), finish)


def _tupled(signatures: Sequence[s.Signature]) -> s.Signature:
    return signatures[0] if len(signatures) == 1 else s.TupleOf(tuple(signatures))


def _signature(hint: Hint) -> s.Signature | None:
    try:
        return hint.type.signature if hint.type else None
    except TypeError:
        return None


def _field(parameter: Parameter) -> s.Signature | str:
    """Its type for a model, or why it has none. With no hint it is a text, or of the type of its default."""
    hint, default = parameter.hint, parameter.usual
    if hint.problem:
        return hint.problem
    try:
        signature = (hint.type or type_of(type(default) if type(default) in (int, float, bool) else str)).signature
    except TypeError as problem:
        return str(problem)
    if not parameter.default:
        return signature
    shown = plain(default, lambda _: None) if isinstance(default, str | int | float | Enum) else None
    return json_types.described(json_types.optional(signature), json_types.default_in_words(shown))


def _is_wide(signature: s.Signature) -> bool:
    """Whether it also has the values of some other type, as `Text?` has those of `Text`."""
    return isinstance(signature, s.Instance | s.AnyOf)


def _loosened(signature: s.Signature, variables: Iterator[s.Variable]) -> s.Signature:
    if isinstance(signature, s.Described):
        return _loosened(signature.item, variables)
    match signature.item if isinstance(signature, s.Ranged) else signature:
        case s.RecordOf(fields):
            needed = [(name, _loosened(item, variables)) for name, item in fields if not is_optional(item)]
            return s.RecordOf(tuple(needed), open=True)
        case s.ListOf(item):
            return s.ListOf(_loosened(item, variables))
        case s.TupleOf(items):
            return s.TupleOf(tuple([_loosened(item, variables) for item in items]))
        case s.Named() | s.OneOf() as simple:
            return simple
    return next(variables)
