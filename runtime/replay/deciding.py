"""What a person says when they resume a run, and which of its waiting calls that settles."""

from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple, TypeAlias

from calculus.data import Data
from calculus.diagnostics import error
from cek.requests import Use
from runtime.journal.history import History
from runtime.journal.records import Assume, Decided
from runtime.policy.tools import may_replace_a_change, misfit
from runtime.questions import Reason
from runtime.replay.follower import Follower

Verb: TypeAlias = Literal["approve", "decline", "assume", "answer"]


class Waiting(NamedTuple):
    """A call that a run stopped at."""

    use: Use
    reason: Reason


class Ruling(NamedTuple):
    verb: Verb
    result: Data = None
    """What is assumed, or answered."""
    only: Collection[str] = ()
    """The ids of the calls that it is for. With none, it is for every waiting call that it suits.

    But among calls that wait for different reasons, an approval is only for those that need no more than that. The
    person may not have seen that another would be a repeat.
    """

    def within(self, run: str) -> "Ruling":
        """A batch names each call after its run."""
        return self._replace(only=[call.removeprefix(f"{run}:") for call in self.only])

    def suits(self, use: Use) -> bool:
        return self.verb == "decline" or (self.verb == "answer") == use.tool.human

    def on(self, waiting: Sequence[Waiting]) -> list[Decided]:
        """Raises LampiError, and so decides nothing, unless all of it is right."""
        calls = self._named([use for use, _ in waiting]) if self.only else self._suited(waiting)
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

    def _suited(self, waiting: Sequence[Waiting]) -> list[Use]:
        if not waiting:
            raise error("config", "no call of this run waits for a decision", hint="resume it without one")
        calls = [use for use, _ in waiting if self.suits(use)]
        if not calls:
            raise error("config", _unsuited(waiting[0].use))
        if self.verb != "approve" or len({reason for _, reason in waiting}) == 1:
            return calls
        if plain := [use for use, reason in waiting if reason == "approval"]:
            return plain
        hint = f"to run one again, name it with `--only ID` (in Python, `only=`): {_listed(calls)}"
        raise error("config", "each waiting call is a question, or may repeat a change to the world", hint=hint)

    def _named(self, waiting: Sequence[Use]) -> list[Use]:
        by_id = {use.id: use for use in waiting}
        for id in self.only:
            if id not in by_id:
                hint = f"those that wait are {_listed(waiting)}" if waiting else "no call of this run waits"
                raise error("config", f"no waiting call has the id `{id}`", hint=hint)
            if not self.suits(by_id[id]):
                raise error("config", _unsuited(by_id[id]))
        return [use for use in waiting if use.id in self.only]


def waiting_calls(follower: Follower, history: History) -> list[Waiting]:
    """Those that a run stopped at. The follower has come to the end of the record, and may have yet to reach them."""
    if history.end and not history.asked <= follower.out.keys():
        follower.run_to(history.end.steps)
    asked = [request for request in follower.out.values() if isinstance(request, Use) and request.id in history.asked]
    return [Waiting(use, _reason(use, history)) for use in asked]


def _reason(use: Use, history: History) -> Reason:
    """That of the question which `ToolPolicy` put."""
    if use.tool.human:
        return "question"
    may_repeat = use.id in history.begun or history.warnings.get(use.id) or may_replace_a_change(use, history)
    return "approval" if use.tool.approval and not may_repeat else "unknown"


def _unsuited(use: Use) -> str:
    if use.tool.human:
        return f"the call of `{use.tool.name}` is a question for a person: answer it, or decline it"
    return f"the call of `{use.tool.name}` is no question for a person: approve it, decline it, or assume its result"


def _listed(calls: Sequence[Use], most: int = 10) -> str:
    return ", ".join(f"{use.id} (`{use.tool.name}`)" for use in calls[:most]) + ", …" * (len(calls) > most)
