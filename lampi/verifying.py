"""Exploring a program from Python, and running it along a saved story."""

from os import PathLike
from typing import Any

from cek.machine import Machine
from lampi.api import Runnable, program_of
from lampi.running.result import Result
from proofs import explore
from proofs.explore.stories import Story
from runtime.driver import Ending
from runtime.options import Options


def verify(source: Runnable, input: str | None = None, **options: Any) -> explore.Verdict:
    """Explore every schedule and every answer. docs/verifying.md has the options."""
    return explore.verify(program_of(source), input=input, **options)


def follow(source: Runnable, story: Story | str | PathLike[str]) -> Result:
    """Run a program along a story. The story has every answer, so no model or tool is called."""
    program, story = program_of(source), story if isinstance(story, Story) else Story.load(story)
    machine = Machine(program.term(story.input))
    for _ in story.play(machine):
        pass
    outcome = machine.outcome
    assert outcome
    ending, options = Ending(outcome.status, outcome.value, outcome.error), Options(input=story.input, simulate=True)
    return Result.of(ending, machine.store(), machine.cost, None, program, options)
