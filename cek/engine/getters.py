"""Evaluating in place. A getter takes an environment to the value of a term that calls no function.

What a form means is said in `forms`. A getter that knows one form does the usual case, and leaves it the rest.
"""

from collections.abc import Callable, Sequence
from typing import TypeAlias

from calculus import limits
from calculus.source import Span
from calculus.syntax import terms as t
from cek.engine.frames import Env
from cek.values.kinds import Failure, Value, Wait, expect, quickly
from cek.values.operators import BITS

Getter: TypeAlias = Callable[[Env], Value]
Meaning: TypeAlias = Callable[..., Value]


def getter(term: t.Term, function: Meaning, parts: Sequence[Getter]) -> Getter:
    """For a term whose value is a pure function of those of its parts."""
    match term:
        case t.Tuple():
            return _tuple(parts)
        case t.Record(fields):
            return _record([name for name, _ in fields], parts)
        case t.With(_, fields):
            return _with([name for name, _ in fields], parts, _placed(function, term.span))
        case t.Field(_, name):
            return _field(name, parts[0], _placed(function, term.span))
        case t.Format(texts):
            return _format(texts, parts, _placed(function, term.span))
    return _applied(function, parts, term.span)


def either(span: Span, test: Getter, then: Getter, orelse: Getter) -> Getter:
    truth = _placed(expect, span)

    def get(env: Env) -> Value:
        value = test(env)
        return then(env) if value is True or (value is not False and truth(value, bool)) else orelse(env)

    return get


def on_integers(quick: Meaning, function: Meaning, left: Getter, right: Getter | int, span: Span) -> Getter:
    """`right` may be a constant, if the result cannot be much longer than the operands."""
    general = _placed(function, span)

    def with_constant(env: Env) -> Value:
        a = left(env)
        return quick(a, right) if type(a) is int else general(a, right)

    if isinstance(right, int):
        return with_constant

    def get(env: Env) -> Value:
        a, b = left(env), right(env)
        if type(a) is int and type(b) is int and (found := quick(a, b)).bit_length() <= BITS:
            return found
        return general(a, b)

    return get


def _placed(function: Meaning, span: Span) -> Meaning:
    def call(*values: Value) -> Value:
        try:
            return function(*values)
        except Failure as failure:
            raise failure.at(span) from None

    return call


def _applied(function: Meaning, parts: Sequence[Getter], span: Span) -> Getter:
    general, quick = _placed(function, span), quickly(function)
    if len(parts) not in (1, 2):
        get_all = _tuple(parts)
        return lambda env: general(*get_all(env))
    first, second = parts[0], parts[-1]

    def one(env: Env) -> Value:
        a = first(env)
        try:
            return quick(a)
        except (Failure, Wait):
            return general(a)

    def two(env: Env) -> Value:
        a, b = first(env), second(env)
        try:
            return quick(a, b)
        except (Failure, Wait):
            return general(a, b)

    return one if len(parts) == 1 else two


def _tuple(parts: Sequence[Getter]) -> Getter:
    match parts:
        case [a]:
            return lambda env: (a(env),)
        case a, b:
            return lambda env: (a(env), b(env))
        case a, b, c:
            return lambda env: (a(env), b(env), c(env))
        case a, b, c, d:
            return lambda env: (a(env), b(env), c(env), d(env))
    return lambda env: tuple([get(env) for get in parts])


def _record(names: Sequence[str], parts: Sequence[Getter]) -> Getter:
    fields = list(zip(names, parts, strict=True))

    def get(env: Env) -> Value:
        record = {}
        for name, get_field in fields:
            record[name] = get_field(env)
        return record

    return get


def _with(names: Sequence[str], parts: Sequence[Getter], general: Meaning) -> Getter:
    get_record, get_changes = parts[0], _record(names, parts[1:])

    def get(env: Env) -> Value:
        record, changes = get_record(env), get_changes(env)
        if type(record) is dict and len(changed := record | changes) == len(record):
            return changed
        return general(record, *changes.values())

    return get


def _field(name: str, get_record: Getter, general: Meaning) -> Getter:
    def get(env: Env) -> Value:
        record = get_record(env)
        return record[name] if type(record) is dict and name in record else general(record)

    return get


def _format(texts: Sequence[str], parts: Sequence[Getter], general: Meaning) -> Getter:
    template, fixed = "%s".join([text.replace("%", "%%") for text in texts]), sum(map(len, texts))
    get_all = _tuple(parts)

    def get(env: Env) -> Value:
        values, size = get_all(env), fixed
        for value in values:
            if type(value) is not str:
                return general(*values)
            size += len(value)
        return template % values if size <= limits.TEXT_CHARACTERS else general(*values)

    return get
