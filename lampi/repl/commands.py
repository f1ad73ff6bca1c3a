"""A table of commands, from which their help and their completions come too."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from calculus.diagnostics import did_you_mean, error

F = TypeVar("F", bound=Callable[[Any, str], None])


class Command(NamedTuple):
    names: list[str]
    argument: str
    run: Callable[[Any, str], None]


class Commands:
    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.all: list[Command] = []

    def __call__(self, names: str, argument: str = "") -> Callable[[F], F]:
        """Register a method under its full name and any short ones. Its docstring is its help."""

        def register(method: F) -> F:
            self.all.append(Command(names.split(), argument, method))
            return method

        return register

    def get(self, name: str) -> Command | None:
        return next((command for command in self.all if name in command.names), None)

    def run(self, owner: object, name: str, argument: str) -> None:
        command = self.get(name)
        if command is None:
            near = did_you_mean(self.prefix + name, [self.prefix + known.names[0] for known in self.all])
            hint = near or f"`{self.prefix}help` lists them" + "; `print EXPR` shows a value" * (not self.prefix)
            raise error("config", f"there is no command `{self.prefix}{name}`", hint=hint)
        if (argument and not command.argument) or (not argument and command.argument[:1].isupper()):
            raise error("config", f"write `{f'{self.prefix}{command.names[0]} {command.argument}'.strip()}`")
        command.run(owner, argument)

    def rows(self) -> Iterator[tuple[str, str]]:
        for names, argument, run in self.all:
            yield f"{', '.join(self.prefix + name for name in names)} {argument}", run.__doc__ or ""


def split(text: str) -> tuple[str, str]:
    """The first word, and the rest."""
    word, rest = [*text.split(None, 1), "", ""][:2]
    return word, rest.strip()


def whole_number(text: str) -> int:
    digits = text.replace(",", "").replace("_", "")
    if not (digits.isascii() and digits.isdigit() and len(digits) < 19):
        raise error("config", f"expected a whole number, but found `{text}`")
    return int(digits)
