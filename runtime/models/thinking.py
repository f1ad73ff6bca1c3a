"""Thinking that a server leaves in the text of a reply, between tags. It is never part of the answer.

Only blocks that open the reply count, so an answer may speak of such a tag. Some chat templates write the opening tag
themselves, and the reply then holds only the closing one.
"""

import re
from collections.abc import Callable

_TAGS = {
    **{f"<{name}>": f"</{name}>" for name in ("think", "thinking", "thought", "reasoning", "seed:think")},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_LONE_CLOSING = re.compile(r"(?<![ `'\"(])</think>")

Listener = Callable[[str, str], object]
"""Told of each piece as it comes, with its kind: `text` or `thinking`."""


class Speech:
    """Gathers the pieces of a reply, and sorts them into the answer and the thinking."""

    def __init__(self, listener: Listener | None = None) -> None:
        self._listener = listener
        self._pieces: dict[str, list[str]] = {"text": [], "thinking": []}
        self._held = ""  # it may be the start of a tag
        self._closing: str | None = None  # the tag that ends the open block
        self._had_block = self._answering = False

    def think(self, piece: str) -> None:
        """For thinking that the provider has set apart."""
        self._add("thinking", piece)

    def say(self, piece: str) -> None:
        if self._answering:
            return self._add("text", piece)
        self._held += piece
        while self._inside_block(self._closing) if self._closing else self._between_blocks():
            pass

    def finish(self) -> tuple[str, str]:
        """The answer and the thinking."""
        self._add("thinking" if self._closing else "text", self._held)
        text, thinking = "".join(self._pieces["text"]), "".join(self._pieces["thinking"])
        if "</think>" in text and not self._had_block and (closing := _LONE_CLOSING.search(text)):
            before = text[: closing.start()]
            if "<think>" not in before and before.count("```") % 2 == 0:
                text, thinking = text[closing.end() :].lstrip(), thinking + before
        return text, thinking.strip()

    def _between_blocks(self) -> bool:
        """Gives whether a block has opened."""
        start = self._held.lstrip()
        for opening, closing in _TAGS.items():
            if start.startswith(opening):
                self._held, self._closing, self._had_block = start.removeprefix(opening), closing, True
                return True
            if opening.startswith(start):
                return False
        self._add("text", start if self._had_block else self._held)
        self._held, self._answering = "", True
        return False

    def _inside_block(self, closing: str) -> bool:
        """Gives whether the block has closed."""
        thought, closed, rest = self._held.partition(closing)
        if closed:
            self._held, self._closing = rest, None
        else:
            thought, self._held = thought[: -len(closing)], thought[-len(closing) :]
        self._add("thinking", thought)
        return bool(closed)

    def _add(self, kind: str, piece: str) -> None:
        if piece:
            self._pieces[kind].append(piece)
            if self._listener:
                self._listener(kind, piece)


def set_apart(text: str) -> tuple[str, str]:
    """The answer and the thinking in a whole reply."""
    if not any(mark in text for mark in "<[◁"):
        return text, ""
    speech = Speech()
    speech.say(text)
    return speech.finish()
