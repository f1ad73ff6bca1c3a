"""Runs of lampi 0.1.0, whose machine counted steps differently.

A completion that arrived while the machine was computing is placed by the count of steps at that time. Today's machine
takes more steps for the same work, by a factor that depends on the program, so those counts are only a guide. Mostly
the place does not matter. It does where the computation was in a race with the completion, or wrote to a cell until a
`timeout` cut it off.

So the counts are scaled, and the record is followed under several scales. One that makes the program ask something else
than was recorded is ruled out, and the likeliest of the rest is taken. If the record leaves open which of two results
was the real one, the run gets a note.
"""

from collections.abc import Iterator
from typing import NamedTuple

from attrs import evolve

from calculus.diagnostics import LampiError
from calculus.program import Program
from calculus.syntax import terms as t
from calculus.syntax.walk import subterms
from cek.machine import SLICE
from runtime.journal.history import History, Released
from runtime.journal.records import Done, mark
from runtime.options import Options
from runtime.replay.follower import Follower

_MOST = 8
"""Today's steps that are allowed for each step of 0.1.0."""
_OTHER_SCALES = (2, 3, 1.5, 4, 6, 0.5, 0)
_IN_DOUBT = (
    "lampi 0.1.0 recorded this run, in which a long computation raced with something else. This version counts steps"
    " differently, so it cannot tell exactly how far the computation had got, and the result may differ from the first"
)


class _Trial(NamedTuple):
    """How the record went under one scale."""

    scale: float
    steps: int
    result: object


def recount(program: Program, options: Options, history: History) -> Options:
    """Put the counts of 0.1.0 in a history into today's steps. Gives the options, with `max_steps` in those too."""
    released = history.released
    if released is None:
        return options
    record = _Record(program, evolve(options, max_steps=None), history, released)
    record.place_completions()
    end = released.end
    if options.max_steps is not None and options.max_steps == released.max_steps:
        met_it = end is not None and end.error_kind == "steps"
        limit = max(options.max_steps, record.steps_to_follow()) if met_it else options.max_steps * _MOST
        options = evolve(options, max_steps=limit)
    if end and end.error_kind in ("budget", "approval", "config"):
        end.steps *= _MOST  # enough to reach the call that it stopped at
    return options


class _Record:
    def __init__(self, program: Program, options: Options, history: History, released: Released) -> None:
        self._program, self._options, self._history, self._released = program, options, history, released
        self._counts = [(done, done.steps) for done in released.dones if done.steps is not None]
        self._steps = max([released.end.steps if released.end else 0, *(steps for _, steps in self._counts)])
        """As far as 0.1.0 is known to have counted."""

    def place_completions(self) -> None:
        in_doubt = self._steps >= SLICE and self._is_racy()  # even the turns of two computations go by the count
        if self._counts:
            likeliest = next(filter(None, self._trials()), None)
            in_doubt = in_doubt or likeliest is None or self._others_differ_from(likeliest)
            self._scale(likeliest.scale if likeliest else 1)
            if likeliest is None:  # the program now asks something else, so answers are given by their places alone
                for done in self._from_the_first_count():
                    done.mark = None
        if in_doubt:
            self._history.notes.append(_IN_DOUBT)

    def steps_to_follow(self) -> int:
        follower = Follower(self._options.machine(self._program), History(dones=self._released.dones))
        return max((follower.machine.steps + 1 for _ in follower.exchanges()), default=0)

    def _trials(self) -> Iterator[_Trial | None]:
        """The likeliest first. If 0.1.0 ran the program to its end, the two totals give the scale."""
        as_recorded, end = self._try(1), self._released.end
        if as_recorded and end and end.status == "ok":
            yield self._try(as_recorded.steps / self._steps)
        yield as_recorded
        yield from map(self._try, _OTHER_SCALES)

    def _others_differ_from(self, trial: _Trial) -> bool:
        """The latest place is often ruled out only because the computation would have ended by then."""
        earliest = self._try(0)
        if earliest is None or earliest.result != trial.result:
            return True
        latest = self._try(_MOST)
        return latest is not None and latest.result != trial.result

    def _try(self, scale: float) -> _Trial | None:
        """None if the record rules the scale out."""
        self._scale(scale)
        machine, end = self._options.machine(self._program), self._history.end
        follower = Follower(machine, self._history)
        try:
            follower.to_the_end()
        except LampiError:
            return None
        outcome_expected = end is not None and end.status in ("ok", "failed", "deadlock")
        follower.run_to(machine.steps + self._steps * _MOST if outcome_expected else machine.steps)
        outcome = machine.outcome
        if end and outcome_expected and (outcome is None or outcome.status != end.status):
            return None
        asked = {id: mark(request) for id, request in follower.out.items()}
        return _Trial(scale, machine.steps, (outcome.value if outcome else asked, machine.store()))

    def _scale(self, scale: float) -> None:
        """The machine pauses only after whole slices, so a count goes to the nearest."""
        for done, steps in self._counts:
            done.steps = max(0, steps + round(steps * (scale - 1) / SLICE) * SLICE)

    def _from_the_first_count(self) -> list[Done]:
        dones = self._released.dones
        return dones[next((index for index, done in enumerate(dones) if done.steps is not None), 0) :]

    def _is_racy(self) -> bool:
        whole = self._program.around(self._options.main(self._program))
        return any(isinstance(term, t.Racy) for term in subterms(whole))
