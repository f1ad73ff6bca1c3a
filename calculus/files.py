"""Reading the user's text files."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from os import PathLike
from pathlib import Path

from calculus import limits
from calculus.diagnostics import did_you_mean, error
from calculus.source import NOWHERE, Source, Span


def read_source(path: str | PathLike[str] | int, wanted_at: Span = NOWHERE) -> Source:
    """A user's text file of any kind. A byte-order mark and the style of line ends make no difference."""
    name = "standard input" if path == 0 else str(path)
    with opening(name, wanted_at), open(path, encoding="utf-8-sig", closefd=not isinstance(path, int)) as file:
        try:
            text = file.read(limits.SOURCE_CHARACTERS + 1)
        except UnicodeDecodeError:
            text = "\0"
    if "\0" in text:  # as in UTF-16
        raise error("config", f"{name} is not UTF-8 text", wanted_at, "save it again with the encoding UTF-8")
    if len(text) > limits.SOURCE_CHARACTERS:
        raise error("limit", f"{name} is longer than {limits.SOURCE_CHARACTERS:,} characters", wanted_at)
    return Source(name, text)


@contextmanager
def opening(name: str, wanted_at: Span) -> Iterator[None]:
    """Explains why a file could not be opened or read."""
    try:
        yield
    except OSError as problem:
        hint = _near(Path(name)) if isinstance(problem, FileNotFoundError) else ""
        raise error("config", f"cannot read {name}: {problem.strerror}", wanted_at, hint) from None
    except UnicodeEncodeError:
        raise error("config", f"this locale cannot spell {name}", wanted_at, "set PYTHONUTF8=1") from None
    except ValueError as problem:
        raise error("config", f"cannot read {name}: {problem}", wanted_at) from None


def _near(missing: Path) -> str:
    return did_you_mean(missing.name, [path.name for path in islice(missing.parent.glob("*.*"), 1000)])
