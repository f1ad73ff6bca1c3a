"""`lampi runs`"""

from datetime import UTC, datetime

import click

from lampi.commands.common import finish, json_option, reporting
from lampi.costs import cost_to_json, money
from lampi.terminal import say
from runtime.journal import store
from runtime.journal.database import home


@click.command("runs")
@click.option("--delete", metavar="RUN", multiple=True, help="Delete a run, with all that it recorded.")
@click.option("--delete-older-than", "days", type=click.FloatRange(0), metavar="DAYS", help="Delete the old runs.")
@click.option("--all", "everything", is_flag=True, help="List every run, not only the newest 20.")
@json_option
def command(delete: tuple[str, ...], days: float | None, everything: bool, as_json: bool) -> None:
    """List the recorded runs, newest last, or delete some."""
    with reporting(as_json):
        ids = store.run_ids()
        if delete or days is not None:
            chosen = [store.find(name) for name in delete]
            if days is not None:
                old = [id for id in ids if (datetime.now(UTC) - _started(id)).total_seconds() >= days * 86400]
                chosen += [id for id in old if store.summary(id).status != "running"]
            chosen = list(dict.fromkeys(chosen))
            store.delete(*chosen)
            if not as_json:
                for id in chosen:
                    say(f"deleted {id}")
            finish("ok", {"status": "ok", "deleted": chosen} if as_json else None)
        runs = [store.summary(id) for id in (ids if everything or as_json else ids[-20:])]
    if as_json:
        listed = [
            {"run": run.id, "status": run.status, "program": run.program, "simulated": run.simulated}
            | {"started": _started(run.id).isoformat(), "cost": cost_to_json(run.cost)}
            for run in runs
        ]
        finish("ok", {"status": "ok", "runs": listed})
    if not runs:
        return say(f"no runs are recorded in {home()}")
    say(f"{'run':24}  {'status':8}  {'calls':>6}  {'spent':>11}  program")
    for run in runs:
        spent = "simulated" if run.simulated else money(run.cost.usd)
        say(f"{run.id}  {run.status:8}  {run.cost.calls:6,}  {spent:>11}  {run.program}")
    if len(ids) > len(runs):
        say(f"{len(ids) - len(runs):,} older runs are shown with --all", err=True)


def _started(id: str) -> datetime:
    return datetime.strptime(id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)
