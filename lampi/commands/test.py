"""`lampi test`"""

from textwrap import indent

import click

from lampi.commands.common import finish, json_option, reporting
from lampi.files import open_file
from lampi.terminal import say


@click.command()
@click.argument("file")
@click.option("--examples", type=click.IntRange(min=1), default=100, show_default=True, help="For each property.")
@click.option("--seed", type=int, default=0, show_default=True, help="Another seed draws other examples.")
@click.option("--max-steps", type=click.IntRange(min=1), default=1_000_000, show_default=True, help="For each run.")
@click.option("--untyped", is_flag=True, help="Skip the static checks.")
@json_option
def command(file: str, examples: int, seed: int, max_steps: int, untyped: bool, as_json: bool) -> None:
    """Property-test a program and its claims. No model or tool is called."""
    from proofs.claims import Effort, try_all
    from proofs.search import keep_caches_away
    from runtime.policy.fingerprint import identity

    keep_caches_away()
    findings = []
    with reporting(as_json, tests=[]):
        for finding in try_all(open_file(file).program, Effort(identity, examples, seed, max_steps, untyped)):
            findings.append(finding)
            if not as_json:
                evidence = finding.evidence
                stopped = f"; {evidence.skipped} more met a limit" if evidence.skipped else ""
                if evidence.counterexample is None:
                    say(f"{finding.verdict:<10} {finding.name} ({evidence.examples} examples{stopped})")
                else:
                    say(f"{finding.verdict:<10} {finding.name}\n{indent(evidence.counterexample, '    ')}")
    verdicts = [finding.verdict for finding in findings]
    status = next(word for word in ("failed", "incomplete", "ok") if word in verdicts)
    tests = [{"name": found.name, "status": found.verdict, **found.evidence.to_json()} for found in findings]
    finish(status, {"status": status, "tests": tests, "error": None} if as_json else None)
