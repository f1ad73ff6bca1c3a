"""Which run or batch the option `fork` stands for.

A simulation has paid for nothing and, as a rule, changed nothing. A real run that forked it would look safe, and yet
repeat all that the real run before it did. So `last` passes over it.
"""

from itertools import filterfalse

from lampi.running.recordings import find
from runtime.journal import batches, store
from runtime.journal.header import Header
from runtime.replay.recording import Recording


def forked(fork: str | Recording, simulate: bool) -> str:
    """Its id. `simulate` is that of the new run or batch."""
    if isinstance(fork, Recording):
        return fork.id
    if fork == "last" and not simulate and (id := _last_real()):
        return id
    return batches.find(str(fork)) or find(fork)


def header_of(id: str) -> Header:
    return batches.plan_of(id).header if batches.exists(id) else store.header_of(id)


def _last_real() -> str | None:
    """A run of a batch stands for the whole batch."""
    owners, ids = batches.owners(), sorted([*batches.batch_ids(), *store.run_ids()], reverse=True)
    return next(filterfalse(_is_only_simulated, dict.fromkeys(owners.get(id, id) for id in ids)), None)


def _is_only_simulated(id: str) -> bool:
    """One that has run real tools may have changed the world, and a fork is the way not to do so again."""
    if not header_of(id).simulated:
        return False
    runs = store.runs_of(id).values() if batches.exists(id) else [id]
    return not any(store.read(run).history.begun for run in runs)
