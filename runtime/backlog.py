"""The requests that are wanted and have no running routine: those yet to start, and those that could not go on."""

from collections import deque
from collections.abc import Iterable
from functools import partial

from attrs import define, evolve, field

from calculus.diagnostics import Diagnostic, LampiError
from cek.requests import Ask, Request, Use
from runtime.ending import Ending
from runtime.questions import Unanswered


@define(eq=False)
class Backlog:
    queued: deque[Request] = field(factory=deque)
    """The machine has issued them, and their routines are yet to start. Some may have been withdrawn since."""
    blocked: dict[str, LampiError] = field(factory=dict)
    """Their routines raised LampiError, as for want of money or an approval. So the run is about to stop."""
    _held: list[Request] = field(factory=list)  # they must not start while anything is blocked
    _unstarted: set[str] = field(factory=set)  # the ids in `queued` and `_held` that have not been withdrawn
    _refused: dict[str, LampiError] = field(factory=dict)  # like `blocked`, but they ran ahead, and may yet be undone

    def add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.queued.append(request)
            self._unstarted.add(request.id)

    def take(self) -> Request | None:
        """The next in the queue, or None if that was withdrawn."""
        request = self.queued.popleft()
        if request.id not in self._unstarted:
            return None
        self._unstarted.remove(request.id)
        return request

    def hold(self, request: Request) -> None:
        self._held.append(request)
        self._unstarted.add(request.id)

    def refuse(self, request: Ask | Use, problem: LampiError) -> None:
        """It blocks the run once all that it ran ahead of is confirmed."""
        self._refused[request.id] = problem
        request.lead.calls.when_over(partial(self._block, request))

    def _block(self, request: Ask | Use) -> None:
        if request.id in self._refused and not request.lead.calls.is_undone:
            self.blocked[request.id] = self._refused.pop(request.id)

    def withdraw(self, ids: list[str]) -> None:
        self._unstarted.difference_update(ids)
        for id in ids if self._refused else ():
            self._refused.pop(id, None)

    def unblock(self, ids: list[str]) -> None:
        """If the program no longer wants any call that the run was to stop for, the run goes on."""
        for id in ids:
            self.blocked.pop(id, None)
        if not self.blocked:
            self.queued += self._held
            self._held.clear()

    def ending(self) -> Ending:
        """Of a run whose machine has not ended."""
        causes = list(self.blocked.values())
        if not causes:
            return Ending("stopped", error=Diagnostic("interrupted", "the run was interrupted"))
        if asked := [cause for cause in causes if isinstance(cause, Unanswered)]:
            pending = tuple(cause.question for cause in asked)
            error = evolve(asked[0].diagnostic, message="\n".join(map(str, pending)))
            return Ending("stopped", error=error, pending=pending)
        error = causes[0].diagnostic
        return Ending("stopped" if error.kind in ("budget", "disk") else "rejected", error=error)
