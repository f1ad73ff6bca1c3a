"""The `lampi` command. Each subcommand is a module of `lampi.commands`, imported only when it is called."""

import io
import sys
from importlib import import_module

import click

COMMANDS = (
    "run", "check", "verify", "test", "laws", "normalize", "repl", "trace", "resume", "replay", "runs", "source",
    "worker",
)  # fmt: skip


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        return import_module(f"lampi.commands.{cmd_name}").command if cmd_name in COMMANDS else None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="lampi")
def main() -> None:
    """Check, run and explore multi-agent programs."""
    for stream in (sys.stdin, sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
