"""Reading the user's text files."""

from itertools import islice
from os import PathLike
from pathlib import Path

from calculus import limits
from calculus.diagnostics import did_you_mean, error
from calculus.source import NOWHERE, Source, Span


def read_source(path: str | PathLike[str] | int, wanted_at: Span = NOWHERE) -> Source:
    """A user's text file of any kind. A byte-order mark and the style of line ends make no difference."""
    name = "standard input" if path == 0 else str(path)
    try:
        with open(path, encoding="utf-8-sig", closefd=not isinstance(path, int)) as file:
            text = file.read(limits.SOURCE_CHARACTERS + 1)
    except OSError as problem:
        hint = _near(Path(name)) if isinstance(problem, FileNotFoundError) else ""
        raise error("config", f"cannot read {name}: {problem.strerror}", wanted_at, hint) from None
    except UnicodeDecodeError:
        text = "\0"
    except UnicodeEncodeError:
        raise error("config", f"this locale cannot spell {name}", wanted_at, "set PYTHONUTF8=1") from None
    except ValueError as problem:
        raise error("config", f"cannot read {name}: {problem}", wanted_at) from None
    if "\0" in text:  # as in UTF-16
        raise error("config", f"{name} is not UTF-8 text", wanted_at, "save it again with the encoding UTF-8")
    if len(text) > limits.SOURCE_CHARACTERS:
        raise error("limit", f"{name} is longer than {limits.SOURCE_CHARACTERS:,} characters", wanted_at)
    return Source(name, text)


def _near(missing: Path) -> str:
    return did_you_mean(missing.name, [path.name for path in islice(missing.parent.glob("*.*"), 1000)])
