"""`lampi laws`"""

from textwrap import indent

import click

from calculus.diagnostics import did_you_mean, error
from lampi.commands.common import finish, json_option, reporting
from lampi.terminal import say


@click.command()
@click.argument("names", nargs=-1)
@click.option("--examples", type=click.IntRange(min=1), default=100, show_default=True, help="For each law.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed draws other examples.")
@click.option("--shrink/--no-shrink", default=True, help="Whether to make counterexamples small.")
@click.option("--census", is_flag=True, help="Only report how much of each feature the generated programs use.")
@json_option
def command(names: tuple[str, ...], examples: int, seed: int, shrink: bool, census: bool, as_json: bool) -> None:
    """Property-test the calculus itself: every law, or those named."""
    from lampi.laws import LAWS
    from proofs.search import keep_caches_away

    keep_caches_away()
    results = []
    with reporting(as_json, laws=[]):
        if census:
            _census(examples, seed, as_json)
        for name in names:
            if name not in LAWS:
                hint = did_you_mean(name, LAWS) or f"the laws are {', '.join(LAWS)}"
                raise error("config", f"there is no law `{name}`", hint=hint)
        for law in (LAWS[name] for name in names or LAWS):
            evidence = law.test(examples, seed, shrink)
            verdict = law.verdict(evidence)
            results.append({"name": law.name, "statement": law.statement, "verdict": verdict, **evidence.to_json()})
            if not as_json:
                tried = f" ({evidence.examples} examples)" if evidence.counterexample is None else ""
                say(f"{verdict:<9} {law.name}{tried}: {law.statement}")
                if evidence.counterexample is not None:
                    say(f"\n{indent(evidence.counterexample.rstrip(), '    ')}\n")
    status = "ok" if all(result["verdict"] in ("holds", "refuted") for result in results) else "failed"
    finish(status, {"status": status, "laws": results, "error": None} if as_json else None)


def _census(examples: int, seed: int, as_json: bool) -> None:
    from proofs.laws.census import census

    shares = census(examples, seed)
    if not as_json:
        say("\n".join(f"{share:5.0%}  {feature}" for feature, share in shares.items()))
    finish("ok", {"status": "ok", "census": shares, "error": None} if as_json else None)
