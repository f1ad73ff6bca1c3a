"""Fitting a Python function to a tool: how it takes the tool's argument, and how its result becomes data."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from inspect import Parameter as Kind
from typing import Any

from calculus.data import Data
from cek.values.decoding import Mismatch
from runtime.tools.handing import Takers, hand_on
from runtime.tools.parameters import KEY, Parameter, Reading, read
from runtime.tools.python import Function, plain
from runtime.tools.python_types import PythonType, type_of
from runtime.tools.target import Shape


class Lent(partial[Any]):
    gives: PythonType
    takes: PythonType | None


def lend(function: Function, gives: PythonType, takes: PythonType | None = None) -> Function:
    """A function whose tool has the signature of these types. `takes` is one that was stated apart from its hints."""
    lent = Lent(function)
    lent.gives, lent.takes = gives, takes
    return lent


def adapt(found: Function, shape: Shape, takers: Takers) -> tuple[Function, bool]:
    """A function of one argument, and whether it also wants the key. Raises TypeError if the two cannot fit.

    A record is spread over keyword parameters and a tuple over positional ones, where that fits. `takers` may get its
    result, unless it was lent with a type that sees to that.
    """
    if shape == "answer":
        return partial(_verdict, type_of(found)), False
    reading = read(found)
    key_is_a_field = isinstance(shape, list) and KEY in shape
    wants_key = not key_is_a_field and any(parameter.name == KEY for parameter in reading.parameters)
    call = _fitted(reading, shape, wants_key)
    if isinstance(found, Lent):
        call = _checking(found.takes, call) if found.takes else call
        return finishing(call, lambda result: found.gives.written(_valid(found.gives, result))), wants_key
    if (gives := reading.result.type) and gives.has_rules:
        return finishing(call, partial(_handed_on, gives, takers)), wants_key
    return call, wants_key


def with_key(function: Function, pair: tuple[Data, str]) -> object:
    argument, key = pair
    return function(argument, **{KEY: key})


def finishing(function: Function, finish: Callable[[Any], object]) -> Function:
    """A function that applies `finish` to another's result, once that has been awaited if need be."""

    async def awaited(pending: Awaitable[object]) -> object:
        return finish(await pending)

    def call(*arguments: object, **key: object) -> object:
        result = function(*arguments, **key)
        return awaited(result) if hasattr(result, "__await__") else finish(result)

    return call


def _fitted(reading: Reading, shape: Shape, wants_key: bool) -> Function:
    parameters = [parameter for parameter in reading.parameters if not (wants_key and parameter.name == KEY)]
    if isinstance(shape, list):
        if bound := reading.bound.intersection(shape):
            raise TypeError(f"`partial` has bound `{min(bound)}`, so the tool's signature must leave it out")
        if (named := _by_name(parameters, shape)) is not None:
            return lambda record, **key: reading([], _spread(named, record) | key)
    if isinstance(shape, int) and (placed := _by_position(parameters, shape)) is not None:
        return lambda items, **key: reading(
            [parameter.load(data) for parameter, data in zip(placed, items or (), strict=True)], key
        )
    if only := _by_position(parameters, 1):
        if len(reading.parameters) == 1 and only[0].takes_data and not isinstance(shape, list):
            return reading.function
        return lambda argument, **key: reading([only[0].load(_filled(argument, shape))], key)
    names = ", ".join(parameter.name for parameter in parameters)
    raise TypeError(f"the function takes ({names}), and the tool's signature gives it {_in_words(shape)}")


def _spread(named: dict[str, Parameter], record: dict[str, Data]) -> dict[str, object]:
    return {
        name: parameter.default() if parameter.default and name not in record else parameter.load(record.get(name))
        for name, parameter in named.items()
    }


def _filled(argument: Data, shape: Shape) -> Data:
    """A record that is taken whole has `None` in the fields that a model left out."""
    return dict.fromkeys(shape) | argument if isinstance(shape, list) and isinstance(argument, dict) else argument


def _by_name(parameters: list[Parameter], names: list[str]) -> dict[str, Parameter] | None:
    """The parameter that each field goes to, if they fit."""
    named = {parameter.name: parameter for parameter in parameters if not parameter.is_rest}
    for rest in parameters:
        if rest.kind == Kind.VAR_KEYWORD:
            named = dict.fromkeys(names, rest) | named
    needed = {parameter.name for parameter in parameters if not (parameter.default or parameter.is_rest)}
    return {name: named[name] for name in names} if needed <= set(names) <= named.keys() else None


def _by_position(parameters: list[Parameter], count: int) -> list[Parameter] | None:
    """The parameter that each of so many arguments goes to, if they fit."""
    placed = [parameter for parameter in parameters if parameter.kind <= Kind.VAR_POSITIONAL][:count]
    if placed and placed[-1].is_rest:
        placed += placed[-1:] * (count - len(placed))
    unfilled = [one for one in parameters if not (one.default or one.is_rest or one in placed)]
    return placed if len(placed) == count and not unfilled else None


def _in_words(shape: Shape) -> str:
    if isinstance(shape, list):
        return ", ".join(shape)
    return "one argument" if shape is None else f"{shape} arguments"


def _checking(takes: PythonType, function: Function) -> Function:
    def call(argument: Data, **key: object) -> object:
        takes.load(argument, null_is_default=True)
        return function(argument, **key)

    return call


def _valid(gives: PythonType, result: object) -> object:
    try:
        return gives.validated(result)
    except Mismatch as problem:
        raise ValueError(f"bad result: {problem}") from problem.__cause__


def _handed_on(gives: PythonType, takers: Takers, result: object) -> Data:
    valid = _valid(gives, result)
    hand_on(gives, valid, takers)
    return plain(valid)  # a person's signature has no aliases


def _verdict(answer: PythonType, data: Data) -> Data:
    """What is wrong with an answer, or else its data with the defaults and changes that the validators made.

    Whoever needs the object validates that data again. If this would give another, the data stays as it was.
    """
    try:
        value = answer.load(data)
    except Mismatch as problem:
        return {"broken": str(problem)}
    with suppress(ValueError, TypeError):
        written = answer.written(value)
        if written == data or answer.load(written) == value:
            return {"answer": written}
    return {"answer": data}
