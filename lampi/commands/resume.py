"""`lampi resume`"""

import os
from typing import Any, NoReturn, cast

import click

from calculus.diagnostics import LampiError, error
from calculus.files import read_source
from calculus.source import Source
from lampi.commands.batch import write_lines
from lampi.commands.cluster import cluster_options
from lampi.commands.common import TEXT, read_json, reporting
from lampi.commands.reports import BLANK, limit_options, report, watching
from lampi.files import rebuild
from lampi.running import runs
from lampi.running.batches import Batch
from lampi.running.interrupts import blocking, on_termination
from lampi.running.options import ResumeOptions
from lampi.temporal.cluster import Temporal, home_of
from lampi.terminal import reserve_output, say
from runtime.journal import batches, store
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
    """Go on with a run or a batch, repeating no recorded call. RUN is an id, or `last`."""
    reserve_output()
    with reporting(as_json, **BLANK):
        given |= {"decline": decline, "only": only or None}
        given |= {
            name: _json(name, text) for name, text in [("assume", assume), ("answer", answer)] if text is not None
        }
        if batch := batches.find(run):
            _resume_batch(batch, cluster, quiet, cast(ResumeOptions, {**given, "approve": approve or None}))
        cluster = cluster or home_of(store.header_of(store.find(run)))
        with watching(quiet or as_json or cluster is not None, simulated=False) as watchers:
            options = cast(ResumeOptions, {**given, **watchers})  # click's options have these names
            if approve:
                options["approve"] = True
            if cluster:
                result = blocking(cluster.resuming(run, options))
            else:
                reopened = runs.reopen(run, options, rebuild)
                _note_edits(reopened)
                with on_termination(reopened.interrupt):
                    result = runs.finish(reopened)
    report(result, as_json)


def _resume_batch(id: str, cluster: Temporal | None, quiet: bool, given: ResumeOptions) -> NoReturn:
    header = batches.plan_of(id).header
    if cluster and not header.temporal:
        raise error("config", f"the batch {id} lives on this machine", hint="leave --temporal out")
    write_lines(Batch.reopen(id, given, rebuild, None), cluster or home_of(header), quiet)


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
