"""Which run or batch the option `fork` stands for.

A simulation has paid for nothing and, as a rule, changed nothing. A real run that forked it would look safe, and yet
repeat all that the real run before it did.
"""

from calculus.diagnostics import error
from lampi.running.recordings import find
from runtime.journal import batches, store
from runtime.journal.header import Header
from runtime.replay.recording import Recording


def forked(fork: str | Recording, simulate: bool) -> str:
    """Its id. `simulate` is that of the new run or batch."""
    if isinstance(fork, Recording):
        id = fork.id
    elif fork == "last" and not simulate:
        return _last_real()
    else:
        id = batches.find(str(fork)) or find(fork)
    if not simulate and _is_only_simulated(id):
        hint = "fork the real run, which `lampi runs` lists; if there was none, leave the fork out"
        raise error("config", f"{id} is a simulation, so a real run that forked it would do everything anew", hint=hint)
    return id


def header_of(id: str) -> Header:
    return batches.plan_of(id).header if batches.exists(id) else store.header_of(id)


def _last_real() -> str:
    """A run of a batch stands for the whole batch."""
    owners, ids = batches.owners(), sorted([*batches.batch_ids(), *store.run_ids()], reverse=True)
    for id in dict.fromkeys(owners.get(id, id) for id in ids):
        if not header_of(id).simulated:
            return id
    if not ids:
        return find("last")
    raise error("config", "there is no real run to fork, only simulations", hint="leave the fork out")


def _is_only_simulated(id: str) -> bool:
    """One that has run real tools may have changed the world, and a fork is the way not to do so again."""
    is_batch = batches.exists(id)
    if not ((is_batch or store.exists(id)) and header_of(id).simulated):
        return False
    runs = store.runs_of(id).values() if is_batch else [id]
    return not any(store.read(run).history.begun for run in runs)
