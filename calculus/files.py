"""Where source text comes from: the user's files, and the standard library."""

from os import PathLike
from pathlib import Path

from calculus import limits
from calculus.diagnostics import did_you_mean, error
from calculus.source import NOWHERE, Source, Span

STANDARD = "std/"
"""How the name of a standard module starts, as in `import "std/chat"`."""
_FOLDER = Path(__file__).with_name("std")


def read_source(path: str | PathLike[str], wanted_at: Span = NOWHERE) -> Source:
    """A user's text file of any kind. A byte-order mark and the style of line ends make no difference."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            text = file.read(limits.SOURCE_CHARACTERS + 1)
    except OSError as problem:
        raise error("config", f"cannot read {path}: {problem.strerror}", wanted_at) from None
    except UnicodeDecodeError:
        raise error("config", f"{path} is not UTF-8 text", wanted_at, "save it again with the encoding UTF-8") from None
    except ValueError as problem:
        raise error("config", f"cannot read {path}: {problem}", wanted_at) from None
    if len(text) > limits.SOURCE_CHARACTERS:
        raise error("limit", f"{path} is longer than {limits.SOURCE_CHARACTERS:,} characters", wanted_at)
    return Source(str(path), text)


def standard_source(name: str, wanted_at: Span = NOWHERE) -> Source:
    modules = {STANDARD + path.stem: path for path in _FOLDER.glob("*.lampi")}
    if name not in modules:
        raise error("scope", f"the standard library has no `{name}`", wanted_at, did_you_mean(name, modules))
    return Source(name, modules[name].read_text(encoding="utf-8"), library=True)
