"""`lampi fmt`"""

import os
import shutil
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from calculus.diagnostics import LampiError, error, printable
from calculus.files import read_source
from calculus.syntax.formatter import formatted
from lampi.commands.common import finish, reporting
from lampi.running.sources import is_team
from lampi.terminal import say


@click.command("fmt")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--check", is_flag=True, help="Change nothing. List the files that would change, and exit with 1 if any.")
def command(paths: tuple[str, ...], check: bool) -> None:
    """Format lampi files in place. A folder stands for the .lampi files in it, and - for standard input."""
    refused = differs = False
    with reporting(as_json=False):
        for path in _files(paths):
            try:
                differs |= _format(path, check)
            except LampiError as problem:
                say(problem.diagnostic.render(), err=True)
                refused = True
    finish("rejected" if refused else "unformatted" if check and differs else "ok")


def _files(paths: Sequence[str]) -> Iterator[str]:
    """Hidden folders and virtual environments hold other people's code, so they are passed over."""
    for path in paths:
        if path == "-" or not os.path.isdir(path):
            yield path
            continue
        for folder, inner, names in os.walk(path):
            inner[:] = sorted(
                name for name in inner if name[0] != "." and not Path(folder, name, "pyvenv.cfg").exists()
            )
            yield from (os.path.join(folder, name) for name in sorted(names) if name.endswith(".lampi"))


def _format(path: str, check: bool) -> bool:
    """Whether the file was not yet formatted."""
    if is_team(path) or path.endswith(".py"):
        raise error("config", f"{path} is not lampi source", hint="`lampi source` prints a YAML team as lampi")
    source = read_source(0 if path == "-" else path)
    text = formatted(source)
    if path == "-" and not check:
        sys.stdout.write(printable(text) if sys.stdout.isatty() else text)
    elif text != source.text:
        if not check:
            _replace(path, text)
        say(f"{'would format' if check else 'formatted'} {source.name}")
    return text != source.text


def _replace(path: str, text: str) -> None:
    """The old file stays whole until the new one is on the disk. Links, permissions and line ends are kept."""
    target = Path(path).resolve()
    try:
        with target.open("r+b") as old:  # fails if it is read-only
            newline = "\r\n" if old.readline().endswith(b"\r\n") else "\n"
        with TemporaryDirectory(prefix=".lampi-fmt-", dir=target.parent) as folder:
            draft = Path(folder, target.name)
            with draft.open("w", encoding="utf-8", newline=newline) as new:
                new.write(text)
                new.flush()
                os.fsync(new.fileno())
            shutil.copymode(target, draft)
            draft.replace(target)
    except OSError as problem:
        raise error("config", f"cannot write {path}: {problem.strerror}", hint="it is left as it was") from None
