"""`lampi resume`"""

import os
from typing import Any, cast

import click

from calculus.diagnostics import LampiError
from calculus.files import read_source
from calculus.source import Source
from lampi.commands.cluster import cluster_options
from lampi.commands.common import TEXT, read_json, reporting
from lampi.commands.reports import BLANK, limit_options, report, watching
from lampi.files import rebuild
from lampi.running import runs
from lampi.running.interrupts import blocking
from lampi.running.options import ResumeOptions
from lampi.temporal.cluster import Temporal, home_of
from lampi.terminal import reserve_output, say
from runtime.runs import Run


@click.command("resume")
@click.argument("run", default="last")
@click.option("--approve", is_flag=True, help="Run the tool calls that the run stopped at.")
@click.option("--decline", is_flag=True, help="Let them fail instead.")
@click.option(
    "--assume", type=TEXT, metavar="RESULT", help="Take this JSON as the result of the call that it stopped at."
)
@click.option("--answer", type=TEXT, metavar="JSON", help="The answer to the question that it stopped at.")
@click.option("--only", metavar="ID", multiple=True, help="Decide only this waiting call. It can be repeated.")
@limit_options
@cluster_options
def command(
    run: str,
    approve: bool,
    decline: bool,
    assume: str | None,
    answer: str | None,
    only: tuple[str, ...],
    cluster: Temporal | None,
    quiet: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Go on with a run, repeating no recorded call. RUN is an id, or `last`."""
    reserve_output()
    with reporting(as_json, **BLANK):
        given |= {"decline": decline, "only": only or None}
        given |= {
            name: _json(name, text) for name, text in [("assume", assume), ("answer", answer)] if text is not None
        }
        cluster = cluster or home_of(run)
        with watching(quiet or as_json or cluster is not None, simulated=False) as watchers:
            options = cast(ResumeOptions, {**given, **watchers})  # click's options have these names
            if approve:
                options["approve"] = True
            if cluster:
                result = blocking(cluster.resuming(run, options))
            else:
                reopened = runs.reopen(run, options, rebuild)
                _note_edits(reopened)
                result = runs.finish(reopened)
    report(result, as_json)


def _json(option: str, text: str) -> object:
    hint = """write a text as '"sent"', and `()` as null"""
    return read_json(Source(f"--{option}", text), f"what follows --{option}", hint)


def _note_edits(run: Run) -> None:
    for source in run.program.sources:
        try:
            edited = read_source(os.path.join(run.folder, source.name)).text != source.text
        except LampiError:
            continue
        if edited:
            say(f"note: {source.name} has changed; this is still the program that the run began with", err=True)
            say(f"      to go on with the new one, add `--fork {run.id}` to `lampi run`", err=True)
