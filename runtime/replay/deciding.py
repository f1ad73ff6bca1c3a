"""What a person says when they resume a run, and which of its waiting calls that settles."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

from calculus.data import Data
from calculus.diagnostics import error
from cek.requests import Use
from runtime.journal.history import History
from runtime.journal.records import Assume, Decided
from runtime.policy.tools import misfit
from runtime.replay.follower import Follower

Verb: TypeAlias = Literal["approve", "decline", "assume", "answer"]


class Ruling(NamedTuple):
    verb: Verb
    result: Data = None
    """What is assumed, or answered."""
    only: Collection[str] = ()
    """The ids of the calls that it is for. With none, it is for every waiting call that it suits."""

    def within(self, run: str) -> "Ruling":
        """A batch names each call after its run."""
        return self._replace(only=[call.removeprefix(f"{run}:") for call in self.only])

    def suits(self, use: Use) -> bool:
        return self.verb == "decline" or (self.verb == "answer") == use.tool.human

    def on(self, waiting: Sequence[Use]) -> list[Decided]:
        """Raises LampiError, and so decides nothing, unless all of it is right."""
        calls = self._named(waiting) if self.only else self._suited(waiting)
        if self.verb in ("approve", "decline"):
            return [Decided(use.id, self.verb == "approve") for use in calls]
        if len(calls) > 1 and not self.only:
            hint = f"name one with `--only ID` (in Python, `only=`): {_listed(calls)}"
            raise error("config", f"{len(calls)} calls wait for a decision, and one result cannot serve all", hint=hint)
        for use in calls:
            if problem := misfit(use.tool, self.result):
                message = f"that cannot be the result of `{use.tool.name}`: {problem}"
                raise error("config", message, use.span, "nothing was changed, and the call still waits")
        return [Decided(use.id, Assume(self.result)) for use in calls]

    def _suited(self, waiting: Sequence[Use]) -> list[Use]:
        if not waiting:
            raise error("config", "no call of this run waits for a decision", hint="resume it without one")
        calls = [use for use in waiting if self.suits(use)]
        if not calls:
            raise error("config", _unsuited(waiting[0]))
        return calls

    def _named(self, waiting: Sequence[Use]) -> list[Use]:
        by_id = {use.id: use for use in waiting}
        for id in self.only:
            if id not in by_id:
                hint = f"those that wait are {_listed(waiting)}" if waiting else "no call of this run waits"
                raise error("config", f"no waiting call has the id `{id}`", hint=hint)
            if not self.suits(by_id[id]):
                raise error("config", _unsuited(by_id[id]))
        return [use for use in waiting if use.id in self.only]


def waiting_calls(follower: Follower, history: History) -> list[Use]:
    """Those that a run stopped at. The follower has come to the end of the record, and may have yet to reach them."""
    if history.end and not history.asked <= follower.out.keys():
        follower.run_to(history.end.steps)
    return [request for request in follower.out.values() if isinstance(request, Use) and request.id in history.asked]


def _unsuited(use: Use) -> str:
    if use.tool.human:
        return f"the call of `{use.tool.name}` is a question for a person: answer it, or decline it"
    return f"the call of `{use.tool.name}` is no question for a person: approve it, decline it, or assume its result"


def _listed(calls: Sequence[Use], most: int = 10) -> str:
    return ", ".join(f"{use.id} (`{use.tool.name}`)" for use in calls[:most]) + ", …" * (len(calls) > most)
