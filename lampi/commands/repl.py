"""`lampi repl`"""

import sys
from importlib.metadata import version
from typing import Any

import click

from calculus.diagnostics import error
from lampi.commands.common import price_option, reporting


@click.command("repl")
@click.argument("file", required=False)
@click.option("--story", metavar="PATH", help="Step through a counterexample that `lampi verify` saved for FILE.")
@click.option("--live", is_flag=True, help="Call real models from the start, as after `:live`.")
@click.option("--real-tools", is_flag=True, help="Let tools change the world while agents are simulated.")
@click.option("--model", metavar="NAME", help="For agents that name none, once live.")
@click.option("--budget", metavar="USD", help="The most that the whole session may spend.  [default: 5]")
@click.option("--base-url", metavar="URL", help="The server for agents that name none.")
@click.option("--trust", metavar="URL", multiple=True, help="Let the program send your key to this server.")
@price_option("Dollars for a million tokens, where no price is known.")
@click.option("--max-steps", type=click.IntRange(min=1), metavar="N", help="Pause an input after so many steps.")
@click.option("--echo", is_flag=True, help="Print each input that comes from a pipe, to make a transcript.")
def command(file: str | None, story: str | None, live: bool, echo: bool, **given: Any) -> None:
    """Evaluate, question and step through programs, at a prompt or from a pipe."""
    from lampi.files import open_file
    from lampi.repl.reading import at_terminal, converse
    from lampi.repl.shell import Shell
    from runtime.options import Options

    with reporting(False):
        options = Options(simulate=not live, **{name: value for name, value in given.items() if value is not None})
        shell = Shell(options, at_terminal(), own_budget=given["budget"] is not None)
        if at_terminal():
            mode = "live" if live else "simulated until :live"
            shell.screen.note(f"lampi {version('lampi')}. Agents are {mode}. :help lists the commands.")
        if story:
            from lampi.viewer.recorded import timeline_of_story
            from proofs.explore.stories import Story

            if not file:
                raise error("config", "a story needs its program", hint="lampi repl FILE --story PATH")
            shell.file = file  # not loaded, since a counterexample must call nothing
            shell.visit(timeline_of_story(open_file(file).program, Story.load(story)))
            shell.handle(":step")
        elif file:
            shell.handle(f':load "{file}"')
            if shell.screen.errors and not at_terminal():
                sys.exit(2)
        sys.exit(converse(shell, echo))
