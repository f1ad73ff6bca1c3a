"""Opening the runs of the local journal."""

from collections.abc import Callable
from typing import TypeAlias

from calculus.diagnostics import error
from calculus.program import Program
from runtime.journal.header import Header, StoredProgram
from runtime.journal.history import History
from runtime.replay.recording import Recording
from runtime.replay.recounting import recount

Rebuild: TypeAlias = Callable[[StoredProgram], Program]
"""Makes a recorded program again. It is passed in, because only the layers above can read a YAML team."""


def find(run: object) -> str:
    """The id that a name stands for."""
    from runtime.journal import batches, store

    if not isinstance(run, str):
        hint = "a result's `run` is None if it was not recorded; pass `journal=True` to record a simulation"
        raise error("config", f"a run is named by its id or `last`, not by a `{type(run).__name__}`", hint=hint)
    if not store.exists(run) and run != "last" and (batch := batches.find(run)):
        raise error("config", f"{batch} is a batch, and not one run", hint=f"`lampi runs {batch}` lists its runs")
    return store.find(run)


def open_recording(run: str | None, rebuild: Rebuild, with_keys: bool = False) -> Recording:
    from runtime.journal import store

    id = find(run)
    header, history, *_ = store.read(id, with_keys)
    return recording_of(id, header, history, rebuild)


def recording_of(id: str, header: Header, history: History, rebuild: Rebuild) -> Recording:
    from runtime.journal import store

    def forked_from() -> Recording | None:
        return open_recording(header.fork, rebuild, with_keys=True) if store.exists(header.fork or "") else None

    program = rebuild(header.program)
    options = recount(program, header.options(history.changes), history)
    released_fork = header.fork and history.released
    family = store.family_of(id, header)
    earlier = forked_from if released_fork else None
    return Recording(id, program, options, history, header.folder, family, earlier, header.given)
