"""Looking inside signatures, and unfolding the declared types that they name.

A signature is a finite tree, even for a type that holds itself: an `Instance` is a leaf that points to its `Datatype`.
`cases` unfolds one by a single level. Loading refuses a type whose arguments grow as it unfolds, so whoever keeps
unfolding meets only finitely many different instances.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import ceil, floor, inf
from typing import TypeGuard, assert_never

from calculus.syntax import signatures as s
from calculus.syntax.walk import rewrite


def inside(signature: s.Signature) -> Sequence[s.Signature]:
    """The signatures that are written directly inside one."""
    match signature:
        case s.Variable() | s.OneOf():
            return ()
        case s.Named(_, parts) | s.Instance(_, parts) | s.TupleOf(parts) | s.AnyOf(parts):
            return parts
        case s.ListOf(item) | s.ChanOf(item) | s.CellOf(item) | s.Ranged(item) | s.Described(item):
            return (item,)
        case s.RecordOf(fields):
            return [item for _, item in fields]
        case s.Arrow(argument, result):
            return argument, result
    assert_never(signature)


def parts_of(*signatures: s.Signature) -> Iterator[s.Signature]:
    """Some signatures and all that is written inside them, in source order."""
    todo = list(reversed(signatures))
    while todo:
        part = todo.pop()
        yield part
        todo += reversed(inside(part))


def bodies(datatype: s.Datatype) -> list[s.Signature]:
    """The signatures in a type's declaration."""
    if datatype.body:
        return [datatype.body]
    return [constructor.holds for constructor in datatype.constructors if constructor.holds]


def datatypes_in(*signatures: s.Signature) -> dict[s.Datatype, None]:
    """Those that some signatures name, and that their declarations name in turn."""
    found: dict[s.Datatype, None] = {}
    todo = list(signatures)
    while todo:
        for part in parts_of(todo.pop()):
            if isinstance(part, s.Instance) and part.datatype not in found:
                found[part.datatype] = None
                todo += bodies(part.datatype)
    return found


@lru_cache(maxsize=4096)
def holds_itself(datatype: s.Datatype) -> bool:
    return datatype in datatypes_in(*bodies(datatype))


def substituted(signature: s.Signature, values: Mapping[str, s.Signature]) -> s.Signature:
    def substitute(part: s.Node) -> s.Node:
        return values.get(part.name, part) if isinstance(part, s.Variable) else part

    return rewrite(signature, substitute) if values else signature


@lru_cache(maxsize=4096)
def cases(instance: s.Instance) -> Mapping[s.Constructor, s.Signature | None]:
    """What each constructor holds, with the instance's arguments in place of the parameters."""
    return {one: one.holds and _with_arguments(instance, one.holds) for one in instance.datatype.constructors}


@lru_cache(maxsize=4096)
def expansion(alias: s.Instance) -> s.Signature:
    """What an alias that holds itself stands for."""
    assert alias.datatype.body
    return _with_arguments(alias, alias.datatype.body)


def _with_arguments(instance: s.Instance, body: s.Signature) -> s.Signature:
    return substituted(body, dict(zip(instance.datatype.params, instance.arguments, strict=True)))


def is_alias(signature: s.Signature) -> TypeGuard[s.Instance]:
    return isinstance(signature, s.Instance) and signature.datatype.body is not None


def undescribed(signature: s.Signature) -> s.Signature:
    """Without the descriptions and aliases around it, which make no difference to its values."""
    while True:
        if isinstance(signature, s.Described):
            signature = signature.item
        elif is_alias(signature):
            signature = expansion(signature)
        else:
            return signature


def plain(signature: s.Signature) -> s.Signature:
    """`undescribed`, and without a range."""
    signature = undescribed(signature)
    return signature.item if isinstance(signature, s.Ranged) else signature


def is_optional(signature: s.Signature) -> bool:
    signature = undescribed(signature)
    return isinstance(signature, s.Instance) and signature.datatype is s.OPTIONAL


def is_open(signature: s.Signature) -> bool:
    """Whether it leaves a type, or some fields, unsaid."""
    return isinstance(signature, s.Variable) or (isinstance(signature, s.RecordOf) and signature.open)


def is_text(signature: s.Signature) -> bool:
    signature = plain(signature)
    return signature == s.TEXT or isinstance(signature, s.OneOf)


def is_number(signature: s.Signature) -> bool:
    return signature in (s.INT, s.NUMBER)


def is_data(signature: s.Signature) -> bool:
    return not any(isinstance(part, s.Arrow | s.CellOf | s.ChanOf) for part, _ in written_out(signature))


def ends(ranged: s.Ranged) -> tuple[float, float]:
    """The least and the most that a number or a length can be. Where those are whole, so are these."""
    low, high = ranged.low, ranged.high
    if ranged.item != s.NUMBER:
        low, high = low and ceil(low), high and floor(high)
    if low is None:
        low = -inf if is_number(ranged.item) else 0
    return low, inf if high is None else high


def unfolded(signature: s.Signature) -> Sequence[s.Signature]:
    """As `inside`, but it looks through an instance to the types of what its values hold."""
    if is_alias(signature):
        return [expansion(signature)]
    if isinstance(signature, s.Instance) and signature.datatype is not s.MAP:
        return [held for held in cases(signature).values() if held]
    return inside(signature)


def written_out(signature: s.Signature) -> Iterator[tuple[s.Signature, int]]:
    """Each part of a type, with its depth. A type that holds itself is unfolded once, and any other every time."""
    todo, seen = [(signature, 0)], set[s.Instance]()
    while todo:
        part, depth = todo.pop()
        yield part, depth
        if isinstance(part, s.Instance) and holds_itself(part.datatype):
            if part in seen:
                continue
            seen.add(part)
        todo += [(inner, depth + 1) for inner in reversed(unfolded(part))]


class Smallest:
    """The number of parts in the smallest value of a type, or of any type inside it. With no value it is `inf`."""

    def __init__(self, whole: s.Signature) -> None:
        instances = [part for part, _ in written_out(whole) if isinstance(part, s.Instance)]
        self._sizes = dict.fromkeys(reversed(instances), inf)
        shrinking = True
        while shrinking:  # each round finds the values that are one constructor deeper
            shrinking = False
            for instance, known in self._sizes.items():
                held = [expansion(instance)] if is_alias(instance) else cases(instance).values()
                size = 1 + min(map(self.of, held), default=0)
                if size < known:
                    self._sizes[instance], shrinking = size, True

    def ways(self, instance: s.Instance) -> dict[s.Constructor, float]:
        """The constructors that can make a value, each with the size of the least that it must hold."""
        sizes = {constructor: self.of(held) for constructor, held in cases(instance).items()}
        return {constructor: size for constructor, size in sizes.items() if size < inf}

    def of(self, signature: s.Signature | None) -> float:
        match signature:
            case None:
                return 0
            case s.Instance():
                return self._sizes[signature]
            case s.TupleOf() | s.RecordOf() | s.CellOf():
                return 1 + sum([self.of(part) for part in inside(signature)])
            case s.Arrow(_, item) | s.Described(item):
                return 1 + self.of(item)
            case s.AnyOf(options):
                return 1 + min([self.of(option) for option in options])
            case s.Ranged(s.ListOf(item) | s.Instance(s.MAP, [item]), low) if low:
                return 1 + low * self.of(item)
            case s.Ranged(s.Named("Text"), low) if low:
                return low
        return 1


def holds_a_file(signature: s.Signature) -> bool:
    return any(part == s.FILE for part, _ in written_out(signature))
