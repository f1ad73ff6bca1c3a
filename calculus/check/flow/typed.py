"""The description of any value of a type: an answer, a tool's result, or an input."""

from math import inf

from calculus.check.flow import values as v
from calculus.check.flow.amounts import Amount, least, plus, times
from calculus.check.flow.values import UNKNOWN, Value
from calculus.media import PICTURE
from calculus.source import NOWHERE, Span
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, ends, expansion, holds_a_file, holds_itself, is_alias, is_number

CHARACTER = 6
"""The most tokens that one character takes, when quoted."""
OTHER_FIELDS = ".."
"""A field that marks a record which may have more than its type names."""


def described(signature: s.Signature, size: Amount, call: Span = NOWHERE) -> Value:
    """Any value of a type that takes so many tokens, and a picture for each file. `call` is where it comes from."""
    match signature:
        case s.Named("Text"):
            return v.text(size)
        case s.Named("File"):
            return v.text(plus(size, PICTURE))
        case s.Variable():
            return v.data(size)
        case s.Named("Number" | "Int" as name):
            return v.number(whole=name == "Int")
        case s.Named("Bool"):
            return v.BOOL
        case s.OneOf(options):
            return v.one_of(options, v.Mark(options, call))
        case s.TupleOf(items):
            return v.tuple_of([described(item, size, call) for item in items])
        case s.ListOf() | s.Instance(s.MAP):
            return _collection(signature, 0, inf, size, call)
        case s.RecordOf(fields, is_open):
            named = {name: described(item, size, call) for name, item in fields}
            return v.record({OTHER_FIELDS: v.text(size), **named} if is_open else named)
        case s.Ranged(item):
            low, high = ends(signature)
            if is_number(item):
                return v.number(low, high, whole=item == s.INT)
            if item == s.TEXT:
                return v.text(least(size, times(high, CHARACTER)))
            return _collection(item, low, high, size, call)
        case s.Described(item):
            return described(item, size, call)
        case s.AnyOf():
            return described(s.ANY_JSON, size)
        case s.Instance(datatype):
            if is_alias(signature) and not holds_itself(datatype):
                return described(expansion(signature), size, call)
            if holds_a_file(signature) and not holds_itself(datatype):
                held = {one: [described(item, size, call)] if item else [] for one, item in cases(signature).items()}
                ways = [v.variant(constructor, *parts) for constructor, parts in held.items()]
                return v.make(v.Kind.UNION, parts=ways) if len(ways) > 1 else ways[0]
            size = inf if holds_a_file(signature) else size
            return v.data(size, type=(signature, call))  # `lattice.opened` unfolds it as far as the program looks
    return UNKNOWN


def _collection(signature: s.Signature, fewest: float, most: float, size: Amount, call: Span) -> Value:
    """A map is described as the list of its entries, which takes a few more brackets."""
    if isinstance(signature, s.ListOf):
        item = described(signature.item, size, call)
    else:
        assert isinstance(signature, s.Instance)
        item = v.tuple_of([v.text(size), described(signature.arguments[0], size, call)])
        size = times(size, 2)
    size = inf if holds_a_file(signature) else size
    return v.several(item, fewest, most, least(size, v.several(item, 0, most).size))
