"""Printing for people, in the commands and the REPL."""

import click

from calculus.diagnostics import printable
from runtime.keys import mask


def say(text: str, err: bool = False) -> None:
    """Print for people. Nothing in the text can act on the terminal, and a remark (`err`) shows no key."""
    click.echo(printable(mask(text) if err else text), err=err)
