"""`lampi source`"""

import click

from calculus.diagnostics import printable
from calculus.files import read_source
from calculus.syntax.formatter import formatted
from calculus.syntax.printer import show_program
from lampi.commands.common import reporting
from lampi.running.sources import is_team
from lampi.terminal import say

_FLAGS = {"engine": "--engine", "budget": "--budget", "max_steps": "--max-steps"}


@click.command()
@click.argument("file")
def command(file: str) -> None:
    """Print a YAML team as lampi source, or a lampi file as `lampi fmt` would leave it."""
    with reporting(as_json=False):
        source = read_source(file)
        if not is_team(source.name):
            return say(_escaped(formatted(source)).rstrip("\n"))
        from calculus.program import link
        from lampi.teams.loader import translate

        declarations, options = translate(source)
        link(declarations, source)
        if options:
            say(f"# Run with {' '.join(f'{_FLAGS[name]} {value}' for name, value in options.items())}")
        say(show_program(declarations).rstrip("\n"))


def _escaped(text: str) -> str:
    """What a terminal would obey is spelt as lampi spells it, so that the texts stay the same."""
    return text.translate({ord(char): f"\\u{ord(char):04x}" for char in set(text) if printable(char) != char})
