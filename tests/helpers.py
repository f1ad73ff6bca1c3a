"""Ways to run a program that several areas' tests share."""

import json

from click.testing import CliRunner

from lampi.cli import main
from runtime.journal.database import FILE, database, home


def command(*arguments):
    """The exit status and standard output of the `lampi` command."""
    done = CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)
    return done.exit_code, done.stdout


def report(*arguments):
    status, output = command(*arguments, "--json")
    return status, json.loads(output)


def size_of_journal():
    database().compact()
    return (home() / FILE).stat().st_size
