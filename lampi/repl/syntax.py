"""What the prompt must know of source that may be half written: its colours, and whether there is more to come."""

import re
from collections.abc import Iterator

from calculus.diagnostics import LampiError
from calculus.syntax.parser import parse
from calculus.syntax.terms import KEYWORDS

COLOURS = {"keyword": "magenta", "text": "green", "number": "cyan", "comment": "bright_black", "hole": "yellow"}
_TOKEN = re.compile(
    r'(?P<text>f?"""(?:[^\\]|\\[\s\S])*?(?:"""|\Z)|f?"(?:[^"\\\n]|\\.)*"?)|(?P<comment>#.*)'
    r"|(?P<keyword>\A:[a-z]+|[\\λν]|Y_)|(?P<number>\d[\d_]*(?:\.\d+)?)|(?P<hole>□)|(?P<word>[\w'#]+)|[\s\S]"
)


def tokens(text: str) -> Iterator[tuple[str, str]]:
    """Each piece with its kind, which is one of `COLOURS` or empty."""
    for found in _TOKEN.finditer(text):
        kind = found.lastgroup or ""
        yield ("keyword" if found[0] in KEYWORDS else "") if kind == "word" else kind, found[0]


def in_open_text(text: str) -> bool:
    kind, last = [("", ""), *tokens(text)][-1]
    last = last.removeprefix("f")
    return kind == "text" and last.startswith('"""') and not (len(last) >= 6 and last.endswith('"""'))


def unfinished(text: str) -> bool:
    """Whether the source in an input, which may follow a command, breaks off."""
    source = re.sub(r"\A\s*:(?:(?:l|load|save|live|h|help)\b[\s\S]*|\w*(?:\s+--\w+)*)", "", text)
    try:
        parse(source)
    except LampiError as problem:
        return in_open_text(source) or problem.diagnostic.message.endswith("but found the end of the input")
    return False
