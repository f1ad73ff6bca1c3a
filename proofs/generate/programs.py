"""A Hypothesis strategy for whole programs that are well typed by construction, and that always end."""

import re
from collections.abc import Callable, Sequence
from typing import Any

from attrs import frozen
from hypothesis import strategies as st

from calculus.attachments import File
from calculus.program import Program, link
from calculus.source import Source
from calculus.syntax.hoisting import with_their_types
from calculus.syntax.parser import parse
from calculus.syntax.printer import show_program
from proofs.generate.author import Author
from proofs.generate.vocabulary import DECLARATIONS, NUMBER, NUMBERS, SAFE, TEXT, Features, Scope, Sharing

EVERYTHING = Features()

_MEMO = File.from_bytes(b"memo " * 400, "memo")
"""What any `file` stands for."""


@frozen(eq=False, repr=False)
class Sample:
    """A generated program. It prints as its source."""

    program: Program
    sharing: Sharing

    @property
    def source(self) -> str:
        return show_program(with_their_types(self.program.declarations))

    def __repr__(self) -> str:
        return self.source

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        """Hypothesis would list the fields."""
        printer.text(repr(self))


def _main(author: Author, size: int) -> str:
    return f"let main = {author.term(author.pick([NUMBER, NUMBER, TEXT, NUMBERS]), Scope(), size)}"


@st.composite
def programs(
    draw: st.DrawFn,
    size: int = 14,
    sharing: Sequence[Sharing] = SAFE,
    features: Features = EVERYTHING,
    write: Callable[[Author, int], str] = _main,
) -> Sample:
    """Programs with a `main` that takes no input. `write` may give other definitions in its place."""
    author = Author(draw, draw(st.sampled_from(sharing)), features)
    text = write(author, draw(st.sampled_from([size // 4, size // 2, size, size, size, size])))
    used = set(re.findall(r"\w+", text))
    for name, line in reversed(DECLARATIONS.items()):  # each may use those before it
        used |= set(re.findall(r"\w+", line)) if name in used else set()
    lines = dict.fromkeys(line for name, line in DECLARATIONS.items() if name in used)
    source = Source("generated.lampi", "\n".join([*lines, text]))
    return Sample(link(parse(source), source, fetch=lambda path, _: _MEMO), author.sharing)
