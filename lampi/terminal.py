"""Printing for people, in the commands and the REPL."""

import os
import sys
from contextlib import redirect_stdout
from typing import TextIO

import click

from calculus.diagnostics import printable
from runtime.keys import mask

_OUTPUT = "lampi.output"


def reserve_output() -> None:
    """Keep standard output for the command's own result. Whatever else is written there goes to standard error.

    That holds for the programs that tools start too. It lasts as long as the process, since a tool may outlive its run.
    """
    context, own = click.get_current_context(), sys.stdout
    if own is sys.__stdout__ and own and sys.stderr:
        own = context.with_resource(os.fdopen(os.dup(own.fileno()), "w", encoding=own.encoding, errors=own.errors))
        os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    context.meta[_OUTPUT] = own
    context.with_resource(redirect_stdout(sys.stderr))


def output() -> TextIO:
    """Where a command's result goes."""
    context = click.get_current_context(silent=True)
    reserved: TextIO | None = context.meta.get(_OUTPUT) if context else None
    return reserved or sys.stdout


def say(text: str, err: bool = False) -> None:
    """Print for people. Nothing in the text can act on the terminal, and a remark (`err`) shows no key."""
    click.echo(printable(mask(text) if err else text), None if err else output(), err=err)
