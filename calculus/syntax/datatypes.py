"""Looking inside signatures, and unfolding the declared types that they name.

A signature is a finite tree, even for a type that holds itself: an `Instance` is a leaf that points to its `Datatype`.
`cases` unfolds one by a single level. Loading refuses a type whose arguments grow as it unfolds, so whoever keeps
unfolding meets only finitely many different instances.
"""

from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from math import inf
from typing import assert_never

from calculus.syntax import signatures as s
from calculus.syntax.walk import rewrite


def inside(signature: s.Signature) -> Sequence[s.Signature]:
    """The signatures that are written directly inside one."""
    match signature:
        case s.Variable() | s.OneOf():
            return ()
        case s.Named(_, parts) | s.Instance(_, parts) | s.TupleOf(parts):
            return parts
        case s.ListOf(item) | s.ChanOf(item) | s.CellOf(item):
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
    datatype = instance.datatype
    values = dict(zip(datatype.params, instance.arguments, strict=True))
    return {one: one.holds and substituted(one.holds, values) for one in datatype.constructors}


def unfolded(signature: s.Signature) -> Sequence[s.Signature]:
    """As `inside`, but it looks through an instance to the types of what its values hold."""
    if isinstance(signature, s.Instance):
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
                size = 1 + min(self.of(held) for held in cases(instance).values())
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
            case s.Arrow(_, result):
                return 1 + self.of(result)
        return 1
