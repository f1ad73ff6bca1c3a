"""What each strict form does with the values of its operands. Both engines use this one table."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import assert_never

from calculus import core
from calculus.attachments import made_from
from calculus.syntax import terms as t
from cek.engine import agents
from cek.engine import operations as op
from cek.values.data import show
from cek.values.failures import expect, fields, stuck, whole
from cek.values.kinds import Action, Cell, Channel, Composition, Primitive, Unfolding, Value, Variant, lazily
from cek.values.lists import List
from cek.values.operators import BINARY, UNARY
from cek.values.primitives import field
from cek.values.sizes import fit_text


def meaning(form: core.Strict) -> Callable[..., Value | Action]:
    match form:
        case t.Shared(name):
            return lambda start: op.Allocate(Cell(start, name))
        case t.Send():
            return lambda channel, message: op.Send(expect(channel, Channel), message)
        case t.Replicate():
            return _replicate
    return pure_meaning(form)


def offers(term: core.Select) -> Callable[[Sequence[Value]], op.Receive]:
    """The operation that a `select` makes of its operands."""
    if not any(term.messages):
        return lambda values: op.Receive([expect(value, Channel) for value in values])

    def with_sends(values: Sequence[Value]) -> op.Select:
        channels, messages, operands = [], {}, iter(values)
        for arm, sends in enumerate(term.messages):
            channels.append(expect(next(operands), Channel))
            if sends:
                messages[arm] = next(operands)
        return op.Select(channels, messages)

    return with_sends


def _replicate(channel: Value, copy: Value) -> op.Replicate:
    listener = Composition(_ACCEPT, Primitive("copy", _go_on_as_copy, 2, (copy,)))
    return op.Replicate([op.Apply(listener, expect(channel, Channel))], _unit)


_ACCEPT = Primitive("accept", lambda channel: op.Accept([channel]), 1)


def _go_on_as_copy(copy: Value, received: tuple[int, Value] | None) -> op.Apply | None:
    if received is None:
        return None
    _, message = received
    return op.Apply(copy, message)


def _unit(_: list[Value]) -> None:
    return None


def pure_meaning(form: core.Pure) -> Callable[..., Value]:
    match form:
        case t.Binary(operator):
            return BINARY[operator]
        case t.Unary(operator):
            return UNARY[operator]
        case t.Fix():
            return partial(_fix, partial(Unfolding, span=form.span))
        case t.Tuple():
            return lambda *values: values
        case t.List():
            return lambda *values: List(list(values))
        case t.Record():
            labels = [label for label, _ in form.fields]
            return lambda *values: dict(zip(labels, values, strict=True))
        case t.With():
            return partial(lazily, _change, tuple(label for label, _ in form.fields))
        case t.Field(_, name):
            return partial(_project, name)
        case t.Construct(constructor, held):
            if constructor.holds and held is None:
                return partial(Primitive, constructor.name, partial(Variant, constructor), 1)
            return partial(Variant, constructor)
        case t.Format(texts):
            return partial(lazily, interpolate, texts)
        case t.Agent() | t.Tool():
            return partial(agents.declare, form)
    assert_never(form)


def _fix(unfolding: Callable[..., Unfolding], bound: Value) -> Value:
    """`Y_bound`, which waits for its function."""
    return Primitive("Y", unfolding, 2, (whole(bound, "the bound of `Y`", 0),))


def _project(label: str, record: Value) -> Value:
    if type(record) is dict and label in record:
        return record[label]
    return lazily(field, record, label)


def _change(labels: tuple[str, ...], record: Value, *values: Value) -> Value:
    old = fields(record)
    for label in labels:
        if label not in old:
            raise stuck(f"this record has no field `{label}`")
    return old | dict(zip(labels, values, strict=True))


def interpolate(texts: tuple[str, ...], *values: Value) -> str:
    pieces = [texts[0]]
    for value, text in zip(values, texts[1:], strict=True):
        pieces += show(value), text
    fit_text(sum(map(len, pieces)))
    return made_from("".join(pieces), pieces)
