"""`lampi normalize`"""

import click

from calculus.diagnostics import LampiError, error
from calculus.files import read_source
from calculus.reduction.beta import STRATEGIES, Strategy, beta_steps
from calculus.reduction.graph import reduction_graph
from calculus.reduction.normalizer import MAX_STEPS, NormalForm, normalize, out_of_steps, pure_term
from calculus.syntax.printer import show_term
from calculus.syntax.terms import Term
from lampi.commands.common import finish, json_option, reporting
from lampi.repl.saving import graph_file, save_graph
from lampi.running.sources import is_team
from lampi.terminal import say

_MAX_SUBSTITUTIONS = 1_000


@click.command()
@click.argument("file")
@click.option("--strategy", type=click.Choice(STRATEGIES), help="Reduce by substitution, in this order.")
@click.option("--trace", is_flag=True, help="Reduce by substitution, and print every step.")
@click.option(
    "--max-steps",
    type=click.IntRange(min=0),
    help=f"Give up after this many steps.  [default: {MAX_STEPS:,}, or {_MAX_SUBSTITUTIONS:,} by substitution]",
)
@click.option("--dot", metavar="FILE.dot", help="Also draw the term's reduction graph, for Graphviz.")
@json_option
def command(
    file: str, strategy: Strategy | None, trace: bool, max_steps: int | None, dot: str | None, as_json: bool
) -> None:
    """Print the β-normal form of a pure term."""
    with reporting(as_json, normal_form=None, steps=None):
        source = read_source(file)
        if is_team(source.name):
            raise error("config", f"{file} is a team of agents, and only a pure term has a normal form")
        term = pure_term(source)
        if dot:  # first, since a term with no normal form has a graph too
            from lampi.repl.graphs import of_reductions

            say(save_graph(graph_file(dot), of_reductions(reduction_graph(term, strategy or "normal"))), err=True)
        try:
            if strategy or trace:
                limit = _MAX_SUBSTITUTIONS if max_steps is None else max_steps
                result = _by_substitution(term, strategy or "normal", limit, trace and not as_json)
            else:
                result = normalize(term, MAX_STEPS if max_steps is None else max_steps)
        except LampiError as problem:
            if problem.diagnostic.kind not in ("steps", "limit"):
                raise
            if not as_json:
                say(problem.diagnostic.render("stopped"), err=True)
            report = {"status": "stopped", "normal_form": None, "steps": None, "error": problem.diagnostic.to_json()}
            finish("stopped", report if as_json else None)
        if as_json:
            finish("ok", {"status": "ok", "normal_form": str(result), "steps": result.steps, "error": None})
        if not trace:
            say(str(result))


def _by_substitution(term: Term, strategy: Strategy, max_steps: int, trace: bool) -> NormalForm:
    if trace:
        say(f"     {show_term(term)}")
    steps = 0
    for steps, step in enumerate(beta_steps(term, strategy), start=1):
        if steps > max_steps:
            raise out_of_steps(max_steps)
        term = step.term
        if trace:
            say(f"→{step.rule:<3} {show_term(term)}")
    return NormalForm(term, steps)
