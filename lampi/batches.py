"""Running one program over many inputs from Python."""

from collections.abc import Iterable
from functools import partial
from typing import Unpack

from lampi.files import Runnable, program_of, rebuild
from lampi.running.batches import Batch, Listener
from lampi.running.interrupts import blocking, gently
from lampi.running.options import RunOptions
from lampi.running.result import Result


def batch(
    source: Runnable, inputs: Iterable[object], *, on_result: Listener | None = None, **options: Unpack[RunOptions]
) -> list[Result]:
    """Run a program on each input, several at once, under one budget. The results are in the order of the inputs."""
    work = Batch.of(program_of(source), inputs, options, on_result)
    return blocking(partial(work.locally, rebuild), lambda stop, results: stop)


async def abatch(
    source: Runnable, inputs: Iterable[object], *, on_result: Listener | None = None, **options: Unpack[RunOptions]
) -> list[Result]:
    """`batch`, on the caller's event loop."""
    work = Batch.of(program_of(source), inputs, options, on_result)
    return await gently(partial(work.locally, rebuild))
