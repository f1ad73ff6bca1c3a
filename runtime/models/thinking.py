"""Thinking that a server leaves in the text of a reply, between tags. It is never part of the answer.

Blocks that open the reply count, and so does a later `<think>` block that starts a line outside code. So an answer may
speak of such a tag. Some chat templates write the opening tag themselves, and the reply then holds only the closing
one. Until that comes, thinking looks like an answer. Where it is expected, the listener is told nothing until then.

A tag stays in the answer if the model's provider sends thinking apart from the text, or if the request names the tag.
That is asked only once a tag has come, so other replies pay nothing for it.
"""

import re
from collections.abc import Callable

from runtime.models.calls import Call
from runtime.models.endpoints import Endpoint

_NAMES = ("think", "thinking", "thought", "reasoning", "seed:think", "mm:think")
_TAGS = {
    **{f"<{spelt}>": f"</{spelt}>" for name in _NAMES for spelt in (name, name.capitalize(), name.upper())},
    "[THINK]": "[/THINK]",
    "◁think▷": "◁/think▷",
    "<|begin_of_thought|>": "<|end_of_thought|>",
    "<|START_THINKING|>": "<|END_THINKING|>",
    "<|channel>thought": "<channel|>",
    "<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
    "<|start|>assistant<|channel|>analysis<|message|>": "<|channel|>final<|message|>",
}
_LONE_CLOSING = re.compile(r"</(?:\w+:)?think(?:ing)?>|\[/THINK\]|◁/think▷")
_MENTION = re.compile(r"(?:[`'\"(]|[^.!?] )\Z")  # what comes before a tag that is quoted, or a word of a sentence
_CODE_OR_BLOCK = re.compile(r"```.*?(?:```|\Z)|^(<think>)(.*?)(?:(</think>)\s*|\Z)", re.DOTALL | re.MULTILINE)
_TAIL = 32  # characters, which any closing tag fits in
_OPENED_BY_TEMPLATE = re.compile(r"\br1\b|qwq|think|qwen3\.[5-9]|minimax-m|glm-(4\.[7-9]|[5-9])", re.IGNORECASE)
_OF_OPENAI = re.compile(r"(^|[/.:])((chat)?gpt-\d|o\d(-|$))")  # `gpt-oss` is an open model

Listener = Callable[[str, str], object]
"""Told of each piece as it comes, with its kind: `text` or `thinking`."""


def template_may_open(model: str) -> bool:
    """Whether the model's name suggests a chat template that writes the opening tag."""
    return bool(_OPENED_BY_TEMPLATE.search(model))


def sends_thinking_apart(endpoint: Endpoint) -> bool:
    """Gemini does not in OpenAI's format, where it writes a `<thought>` block. A local model may have any name."""
    if endpoint.runs_it_itself:
        return False
    if "gemini" in endpoint.model:
        return endpoint.provider in ("gemini", "vertex", "openrouter")
    return endpoint.is_claude or bool(_OF_OPENAI.search(endpoint.model))


def _names(call: Call, tags: tuple[str, ...]) -> bool:
    """Whether the instructions or the user's messages hold one of the tags. What a tool brought in asks for nothing."""
    texts = [call.system, *(said["text"] for said in call.messages if said["role"] == "user")]
    return any(tag.lower() in text for text in map(str.lower, texts) for tag in tags)


class Speech:
    """Gathers the pieces of a reply, and sorts them into the answer and the thinking."""

    def __init__(
        self,
        listener: Listener | None = None,
        may_be_open: bool = False,
        call: Call | None = None,
        is_whole: bool = False,
    ) -> None:
        """`is_whole` says that the provider sends thinking apart from the text."""
        self.was_open = False
        """Whether the reply turned out to begin inside a block."""
        self._listener, self._call, self._is_whole = listener, call, is_whole
        self._pieces: dict[str, list[str]] = {"text": [], "thinking": []}
        self._held = ""  # it may be the start of a tag
        self._closing: str | None = None  # the tag that ends the open block
        self._has_thought = self._answering = False
        self._in_doubt = may_be_open  # the pieces of text so far may be thinking, and the listener has not had them
        self._tail = ""  # of those

    @property
    def is_heard(self) -> bool:
        return self._listener is not None

    def think(self, piece: str) -> None:
        """For thinking that the provider has set apart."""
        if piece:
            self._end_doubt()
            self._has_thought = True
            self._add("thinking", piece)

    def say(self, piece: str) -> None:
        if self._answering:
            self._add("text", piece)
        else:
            self._held += piece
            while self._inside_block(self._closing) if self._closing else self._between_blocks():
                pass
        if self._in_doubt:
            recent = self._tail + piece
            self._tail = recent[-_TAIL:]
            if _lone_closing(recent, len(recent) - len(piece)):
                self._close_what_was_open()
                self._end_doubt()

    def finish(self) -> tuple[str, str]:
        """The answer and the thinking."""
        self._close_what_was_open()
        self._add("thinking" if self._closing else "text", self._held)
        self._end_doubt()
        text, later = "".join(self._pieces["text"]), ""
        if "<think>" in text and not self._keeps("<think>", "</think>"):
            text, later = _without_blocks(text)
        return text, ("".join(self._pieces["thinking"]) + later).strip()

    def _keeps(self, *tags: str) -> bool:
        """Whether these tags, and what they enclose, are part of the answer."""
        return self._is_whole or (self._call is not None and _names(self._call, tags))

    def _close_what_was_open(self) -> None:
        """If the text so far has a closing tag and no opening one, what came before it was thinking."""
        text = "".join(self._pieces["text"])
        if self._has_thought or not (closing := _lone_closing(text)):
            return
        before, opening = text[: closing.start()], closing[0].replace("/", "")
        if opening in before or before.count("```") % 2 or self._keeps(opening, closing[0]):
            return
        if not self._in_doubt:  # it has been told it all
            self._listener = None
        self._pieces["text"], self._answering, self.was_open = [], False, True
        self._end_doubt()
        self._has_thought = True
        self._add("thinking", before)
        self.say(text[closing.end() :])

    def _end_doubt(self) -> None:
        if self._in_doubt:
            self._in_doubt = False
            text, self._pieces["text"] = "".join(self._pieces["text"]), []
            self._add("text", text)

    def _between_blocks(self) -> bool:
        """Gives whether a block has opened."""
        start = self._held.lstrip()
        for opening, closing in _TAGS.items():
            if start.startswith(opening):
                is_typed = self._call and self._call.schema is not None  # then no block before the JSON is the answer
                is_its_own = opening == "<think>" and not (self._is_whole or self._has_thought)  # whatever was asked
                if not (is_typed or is_its_own) and self._keeps(opening, closing):
                    break
                self._held, self._closing = start.removeprefix(opening), closing
                self._has_thought, self._in_doubt = True, False
                return True
            if opening.startswith(start):
                return False
        self._add("text", _after_thinking(self._held) if self._has_thought else self._held)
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
            if self._listener and not self._in_doubt:
                self._listener(kind, piece)


def _lone_closing(text: str, after: int = 0) -> re.Match[str] | None:
    """The first closing tag that ends after a place, and is not merely spoken of."""
    for tag in _LONE_CLOSING.finditer(text):
        if tag.end() > after and not _MENTION.search(text[max(tag.start() - 2, 0) : tag.start()]):
            return tag
    return None


def _after_thinking(text: str) -> str:
    """Without the gap that parts it from the thinking. An indent is kept."""
    return re.sub(r"\A(\s*\n| (?! ))", "", text)


def _without_blocks(text: str) -> tuple[str, str]:
    """An answer, and the thinking that came in the middle of it."""
    thoughts = []

    def take(found: re.Match[str]) -> str:
        opening, thought, closing = found.groups()
        if not (opening and closing):
            return found[0]
        thoughts.append(thought)
        return ""

    return _CODE_OR_BLOCK.sub(take, text), "".join(thoughts)


def set_apart(text: str, call: Call | None = None) -> tuple[str, str]:
    """The answer and the thinking in a whole reply."""
    if not any(mark in text for mark in "<[◁"):
        return text, ""
    speech = Speech(call=call)
    speech.say(text)
    return speech.finish()
