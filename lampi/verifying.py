"""Exploring a program from Python, and running it along a saved story."""

from os import PathLike
from typing import Unpack

from cek.machine import Machine
from lampi.files import Runnable, program_of
from lampi.running.options import VerifyOptions, as_data
from lampi.running.result import Result
from proofs import explore
from proofs.explore.stories import Story
from runtime.ending import Ending
from runtime.options import Options


def verify(source: Runnable, input: object = None, **options: Unpack[VerifyOptions]) -> explore.Verdict:
    """Explore every schedule and every answer. docs/verifying.md has the options."""
    return explore.verify(program_of(source), input=as_data(input, "the input"), **options)


def follow(source: Runnable, story: Story | str | PathLike[str]) -> Result:
    """Run a program along a story. The story has every answer, so no model or tool is called."""
    program = program_of(source)
    story = story if isinstance(story, Story) else Story.load(story)
    machine = Machine(story.term(program), library=program.library)
    for _ in story.play(machine):
        pass
    assert machine.outcome
    options = Options(input=story.input, simulate=True)
    ending = Ending.of(machine.outcome)
    return Result.of(ending, machine.store(), machine.cost, None, program, options, machine.take_notes())
