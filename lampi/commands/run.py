"""`lampi run`"""

import json
import sys
from typing import Any

import click

from calculus.diagnostics import error
from calculus.files import read_source
from calculus.source import Span
from cek.requests import Data
from lampi import api
from lampi.commands.common import TEXT, reporting, say
from lampi.display_run import BLANK, limit_options, report, watching
from runtime.endpoints import DEFAULT_MODEL
from runtime.options import ENGINES


@click.command("run")
@click.argument("file")
@click.argument("input", type=TEXT, required=False)
@click.option("--input-file", metavar="FILE", help="Read the input from a file, or from standard input with -.")
@click.option("--simulate", is_flag=True, help="Call no model. Tools still run.")
@click.option("--answers", metavar="FILE", help='With --simulate: JSON such as {"judge": ["revise", "accept"]}.')
@click.option("--seed", type=int, metavar="N", help="Vary the schedule, and simulated typed answers.")
@click.option("--model", metavar="NAME", help=f"For agents that name none.  [default: {DEFAULT_MODEL}]")
@click.option("--engine", type=click.Choice(ENGINES), help="[default: cek]")
@click.option("--untyped", is_flag=True, help="Skip the static checks.")
@click.option("--overlap/--no-overlap", default=True, help="Start independent calls together, as by default, or not.")
@click.option("--fork", metavar="RUN", help="Reuse that run's answers for the calls that have not changed.")
@click.option("--journal/--no-journal", default=True, help="Record the run, as by default, or not.")
@click.option("--story", metavar="FILE", help="Follow a story that `lampi verify` saved. No model or tool is called.")
@limit_options
def command(
    file: str,
    input: str | None,
    input_file: str | None,
    answers: str | None,
    story: str | None,
    quiet: bool,
    as_json: bool,
    **options: Any,
) -> None:
    """Check a program, then run it."""
    with reporting(as_json, **BLANK):
        if story is not None:
            from lampi.verifying import follow

            if input is not None or input_file is not None:
                raise error("config", "a story has its own input", hint="leave INPUT out")
            report(follow(api.load(file), story), as_json)
        if input_file is not None:
            if input is not None:
                raise error("config", "give INPUT or --input-file, not both")
            input = read_source(sys.stdin.fileno() if input_file == "-" else input_file).text  # type: ignore[arg-type]
        simulated = options["simulate"]
        with watching(quiet or as_json or simulated, simulated) as watchers:
            run = api.start(api.load(file), input, answers=_script(answers), **watchers, **options)
            result = api.finish(run)
        for name in run.options.answers or ():
            if run.simulator and not run.simulator.asked[name]:
                say(f"note: the script has answers for `{name}`, but no agent of that name was asked", err=True)
    report(result, as_json)


def _script(path: str | None) -> Data:
    if path is None:
        return None
    source = read_source(path)
    try:
        return json.loads(source.text)
    except json.JSONDecodeError as problem:
        place = Span(source, problem.pos, problem.pos + 1)
        raise error("config", f"the script of answers is not JSON: {problem.msg}", place) from None
