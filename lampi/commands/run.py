"""`lampi run`"""

import os
import sys
from typing import TYPE_CHECKING, Any, NoReturn, cast

import click

from calculus.diagnostics import error
from calculus.files import read_source
from calculus.program import Program
from lampi import api
from lampi.commands.cluster import cluster_options
from lampi.commands.common import (
    TEXT,
    attach_option,
    attached,
    finish,
    input_json_option,
    input_of,
    read_json,
    reporting,
)
from lampi.commands.doubts import warn_of_slips
from lampi.commands.reports import BLANK, limit_options, report, watching
from lampi.files import rebuild
from lampi.running import runs
from lampi.running.interrupts import blocking, on_termination
from lampi.running.options import RunOptions, chosen_options
from lampi.terminal import reserve_output, say
from runtime.models.endpoints import DEFAULT_MODEL
from runtime.options import ENGINES

if TYPE_CHECKING:
    from lampi.temporal.cluster import Temporal


@click.command("run")
@click.argument("file")
@click.argument("text", metavar="[INPUT]", type=TEXT, required=False)
@input_json_option
@attach_option
@click.option("--input-file", metavar="FILE", help="Read the input from a file, or from standard input with -.")
@click.option("--inputs", metavar="FILE", help="Run a batch: a CSV, JSON or JSON Lines file, or - for standard input.")
@click.option("--simulate", is_flag=True, help="Call no model, and no tool that may change the world.")
@click.option("--real-tools/--no-real-tools", default=None, help="With --simulate: run those tools all the same.")
@click.option("--answers", metavar="FILE", help='With --simulate: JSON such as {"judge": ["revise", "accept"]}.')
@click.option("--seed", type=int, metavar="N", help="Vary the schedule, and simulated typed answers.")
@click.option("--model", metavar="NAME", help=f"For agents that name none.  [default: {DEFAULT_MODEL}]")
@click.option("--engine", type=click.Choice(ENGINES), help="[default: cek]")
@click.option("--untyped", is_flag=True, help="Skip the static checks.")
@click.option("--overlap/--no-overlap", default=True, help="Start independent calls together, as by default, or not.")
@click.option("--fork", metavar="RUN", help="Reuse that run's or batch's answers for the calls that have not changed.")
@click.option("--journal/--no-journal", default=True, help="Record the run, as by default, or not.")
@click.option("--story", metavar="FILE", help="Follow a story that `lampi verify` saved. No model or tool is called.")
@click.option("--detach", is_flag=True, help="With --temporal: print the run's id, and do not wait for it.")
@limit_options
@cluster_options
def command(
    file: str,
    text: str | None,
    input_json: str | None,
    attach: tuple[str, ...],
    input_file: str | None,
    inputs: str | None,
    answers: str | None,
    story: str | None,
    cluster: "Temporal | None",
    detach: bool,
    quiet: bool,
    as_json: bool,
    **given: Any,
) -> None:
    """Check a program, then run it."""
    options = cast(RunOptions, given)  # click's options have these names
    reserve_output()
    with reporting(as_json, **BLANK):
        input = input_of(text, input_json)
        if detach and (cluster is None or inputs is not None):
            hint = "a batch needs its client, which shares out the budget" if cluster else ""
            raise error("config", "--detach is for a single run with --temporal", hint=hint)
        if story is not None and (cluster or inputs is not None):
            raise error("config", "a story is one run, on this machine", hint="leave --temporal and --inputs out")
        if inputs is not None:
            from lampi.commands.batch import run_batch

            if input is not None or input_file is not None or attach:
                raise error("config", "give one input or --inputs, not both")
            program = _load(file, text)
            _name_the_fork(program, options, cluster)
            run_batch(program, inputs, cluster, quiet, options | {"answers": _script(answers)})
        if story is not None:
            from lampi.verifying import follow

            if input is not None or input_file is not None or attach:
                raise error("config", "a story has its own input", hint="leave INPUT out")
            report(follow(api.load(file), story), as_json)
        if input_file is not None:
            if input is not None:
                raise error("config", "give an input or --input-file, not both")
            input = read_source(sys.stdin.fileno() if input_file == "-" else input_file).text
        simulated, program = given["simulate"], _load(file, text)
        input = attached(program, input, attach, given["untyped"])
        _name_the_fork(program, options, cluster)
        if cluster:
            _run_on(cluster, program, input, options | {"answers": _script(answers)}, detach, quiet, as_json)
        with watching(quiet or as_json or simulated, simulated) as watchers:
            run = runs.start(program, input, {**options, **watchers, "answers": _script(answers)}, rebuild)
            with on_termination(run.interrupt):
                result = runs.finish(run)
        simulator = run.policy.simulator
        for name in run.options.answers or ():
            if simulator and not simulator.asked[name]:
                say(f"note: the script has answers for `{name}`, but nothing of that name was simulated", err=True)
    report(result, as_json)


def _run_on(
    cluster: "Temporal", program: Program, input: object, options: RunOptions, detach: bool, quiet: bool, as_json: bool
) -> NoReturn:
    def tell(run: str) -> None:
        if not (quiet or as_json):
            say(f"started run {run}; `lampi resume {run} --temporal {cluster.address}` waits for it", err=True)

    if detach:
        run = cluster.start(program, input, **options)
        tell(run)
        if not as_json:
            say(run)
        finish("ok", {"status": "running", **BLANK, "error": None, "run": run} if as_json else None)
    with watching(quiet=True, simulated=False) as watchers:
        result = blocking(cluster.running(program, input, {**options, **watchers}, tell))
    report(result, as_json)


def _name_the_fork(program: Program, options: RunOptions, cluster: "Temporal | None") -> None:
    """Put the id in place of `last`, and say which it is, since it may not be the one that the user has in mind."""
    if options.get("fork") != "last" or cluster:
        return
    from lampi.running.forks import forked, header_of

    id = options["fork"] = forked("last", chosen_options(program, options).simulate)
    earlier, own = header_of(id), program.sources[0].name
    same = os.path.realpath(os.path.join(earlier.folder, earlier.program.name)) == os.path.realpath(own)
    say(f"forking {id}" if same else f"note: forking {id}, which ran {earlier.program.name} and not {own}", err=True)


def _load(file: str, text: str | None) -> Program:
    """It warns of likely slips, before anything is spent."""
    program = api.load(file)
    warn_of_slips(program, text)
    return program


def _script(path: str | None) -> Any:
    if path is None:
        return None
    source = read_source(path)
    if not source.text.strip():
        raise error("config", f"{path} is empty", hint='a script of answers is JSON: {"judge": ["no", "yes"]}')
    return read_json(source, "the script of answers")
