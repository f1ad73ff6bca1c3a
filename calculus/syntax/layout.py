"""Decides where lines break. It knows nothing of terms: only texts, breaks and groups."""

from collections.abc import Iterable
from enum import Enum
from typing import NamedTuple, TypeAlias

_DEEPEST = 40
"""Indentation stops growing here, so that a deep term's text is linear in its size."""


class Break(NamedTuple):
    """A place for a new line. It is taken when its group is too wide for the line that it starts on."""

    indent: int = 0
    """Counted from the start of that line."""
    flat: str = " "
    reluctant: bool = False
    """Taken only if the text up to the next break is too wide as well."""


class Group(Enum):
    OPEN = 0
    CLOSE = 1


Piece: TypeAlias = str | Break | Group


def one_line(pieces: Iterable[Piece], limit: int | None = None) -> str:
    """Takes no break, and draws no more pieces than `limit` characters need."""
    texts, length = [], 0
    for piece in pieces:
        if not isinstance(piece, Group):
            texts.append(piece if isinstance(piece, str) else piece.flat)
            length += len(texts[-1])
            if limit is not None and length > limit:
                return "".join(texts)[: limit - 1] + "…" if limit > 0 else ""
    return "".join(texts)


def lay_out(pieces: Iterable[Piece], width: int) -> str:
    row = list(pieces)
    needs = _needs(row)
    texts: list[str] = []
    groups: list[int | None] = [0]  # the indentation of each open group, or None where it fits
    column = indent = 0
    for index, piece in enumerate(row):
        if isinstance(piece, str):
            texts.append(piece)
            column = len(piece) - piece.rindex("\n") - 1 if "\n" in piece else column + len(piece)
        elif isinstance(piece, Break):
            base = groups[-1]
            if base is None or (piece.reluctant and column + needs[index] <= width):
                texts.append(piece.flat)
                column += len(piece.flat)
            else:
                column = indent = min(base + piece.indent, _DEEPEST)
                texts.append("\n" + " " * indent)
        elif piece is Group.OPEN:
            groups.append(None if column + needs[index] <= width else indent)
        else:
            groups.pop()
    return "".join(texts)


def _needs(row: list[Piece]) -> dict[int, int]:
    """For each group and each break, its width on one line along with what follows up to the next break."""
    needs: dict[int, int] = {}
    ends: list[int] = []
    position = next_break = 0  # both counted back from the end
    for index in reversed(range(len(row))):
        piece = row[index]
        if isinstance(piece, str):
            position += len(piece)
        elif isinstance(piece, Break):
            position += len(piece.flat)
            needs[index], next_break = position - next_break, position
        elif piece is Group.CLOSE:
            ends.append(next_break)
        else:
            needs[index] = position - ends.pop()
    return needs
