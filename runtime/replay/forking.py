"""A fork: the answers of an earlier run, for the calls of an edited program that ask exactly the same.

Each answer is used once. After a tool has changed the world anew, no tool's earlier result is believed.
"""

from attrs import evolve

from cek.requests import FREE, Answer, Ask, Completion, Request, Timer, Use
from runtime.journal.history import costing
from runtime.journal.records import is_worth_retrying
from runtime.options import Options
from runtime.replay.fingerprint import fingerprint
from runtime.replay.follower import Follower
from runtime.replay.recording import Recording


class Reuse:
    def __init__(self, earlier: Recording, options: Options) -> None:
        """`options` are those of the new run."""
        self._options = options
        self._answers: dict[bytes, dict[str, Completion]] = {}  # by fingerprint, and then by the id in the earlier run
        self._unknown: set[bytes] = set()  # the tool calls that it began and did not finish
        self._world_changed = False
        self._learn_from(earlier)

    def recall(self, request: Request) -> Completion | None:
        if isinstance(request, Timer) or (isinstance(request, Use) and self._world_changed):
            return None
        if answers := self._answers.get(fingerprint(request, self._options)):
            return answers.pop(request.id if request.id in answers else next(iter(answers)))
        if _changes_world(request):
            self._world_changed = True
        return None

    def left_unknown(self, use: Use) -> bool:
        return bool(self._unknown) and fingerprint(use, self._options) in self._unknown

    def _learn_from(self, earlier: Recording) -> None:
        history = earlier.history
        follower = Follower(evolve(earlier.options, max_steps=None).machine(earlier.program), history)
        ended_well = history.end is not None and history.end.status == "ok"
        failed: list[Request] = []
        for request, completion, _ in follower.exchanges():
            if is_worth_retrying(completion):
                failed.append(request)
            if not isinstance(request, Timer) and _is_reusable(request, completion, ended_well):
                answers = self._answers.setdefault(fingerprint(request, earlier.options), {})
                answers[request.id] = costing(completion, FREE)
        if not ended_well:
            for request in [*failed, *follower.out.values()]:
                if isinstance(request, Use) and request.id in history.begun:
                    self._unknown.add(fingerprint(request, earlier.options))


def _is_reusable(request: Ask | Use, completion: Completion, ended_well: bool) -> bool:
    """A failure that the run got over is a tool's result too. Trying again would repeat every later effect."""
    if isinstance(completion, Answer):
        return True
    return ended_well and _changes_world(request) and is_worth_retrying(completion)


def _changes_world(request: Request) -> bool:
    return isinstance(request, Use) and not request.tool.readonly
