"""Effects as annotations write them."""

from collections.abc import Iterator

from calculus.syntax import signatures as s
from calculus.syntax.datatypes import parts_of


def effects_in(signature: s.Signature | None) -> Iterator[tuple[s.Effect, ...]]:
    """Each `! {…}` of a signature. Those in a variant's declaration are its constructors' affair."""
    for part in parts_of(signature) if signature else ():
        if isinstance(part, s.Arrow) and part.effects is not None:
            yield part.effects


def has_effects(signature: s.Signature | None) -> bool:
    return next(effects_in(signature), None) is not None
