"""Where inputs come from: a terminal, or lines from a pipe."""

import sys
from collections.abc import Iterable

from lampi.repl.shell import Shell
from lampi.repl.syntax import in_open_text, unfinished
from lampi.terminal import say


def at_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()


def converse(shell: Shell, echo: bool = False) -> int:
    """Until the input ends. Gives the exit status, which from a pipe is 1 if any input ended in an error."""
    try:
        if at_terminal():
            from lampi.repl.terminal import interact

            interact(shell)
            return 0
        _follow(shell, sys.stdin, echo)
        return int(shell.screen.errors > 0)
    finally:
        shell.close()


def _follow(shell: Shell, lines: Iterable[str], echo: bool) -> None:
    """An input that breaks off goes on over indented lines, and over any others until it is whole."""
    held: list[str] = []

    def submit() -> None:
        text = "\n".join(held)
        held.clear()
        if text.strip() and not shell.finished:
            if echo:
                say(shell.prompt + text.replace("\n", "\n" + ".." + " " * (len(shell.prompt) - 2)))
            shell.handle(text)
            if shell.world.interrupted:  # whoever pressed Ctrl-C wants none of the inputs that follow
                raise KeyboardInterrupt

    for number, line in enumerate(lines):
        line = line.rstrip("\r\n").removeprefix("" if number else "\ufeff")
        if held and not line[:1].isspace():
            text = "\n".join(held)
            if not in_open_text(text) and (not line or line.startswith(":") or not unfinished(text)):
                submit()
        held.append(line)
        if len(held) == 1 and (shell.stepper or not unfinished(line)):
            submit()
        if shell.finished:
            return
    submit()
