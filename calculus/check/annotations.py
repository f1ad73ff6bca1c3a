"""Effects as annotations write them."""

from collections.abc import Iterator

from calculus.syntax import signatures as s
from calculus.syntax.datatypes import parts_of


def annotated_parts(signature: s.Signature) -> Iterator[s.Signature]:
    """Its parts, and those of its aliases. The effects in a variant's declaration are its constructors' affair."""
    todo, seen = [signature], set()
    while todo:
        for part in parts_of(todo.pop()):
            yield part
            if isinstance(part, s.Instance) and part.datatype.body and part.datatype not in seen:
                seen.add(part.datatype)
                todo.append(part.datatype.body)


def effects_in(signature: s.Signature | None) -> Iterator[tuple[s.Effect, ...]]:
    """Each `! {…}` of a signature."""
    for part in annotated_parts(signature) if signature else ():
        if isinstance(part, s.Arrow) and part.effects is not None:
            yield part.effects


def has_effects(signature: s.Signature | None) -> bool:
    return next(effects_in(signature), None) is not None
