"""The requests that are wanted and have no running routine: those yet to start, and those that could not go on."""

from collections import OrderedDict
from collections.abc import Iterable
from functools import partial

from attrs import define, evolve, field

from calculus.diagnostics import Diagnostic, LampiError
from cek.requests import Ask, Request, Use
from runtime.ending import Ending
from runtime.questions import Unanswered


@define(eq=False)
class Backlog:
    queued: OrderedDict[str, Request] = field(factory=OrderedDict)
    """By id. The machine has issued them, and their routines are yet to start."""
    blocked: dict[str, LampiError] = field(factory=dict)
    """Their routines raised LampiError, as for want of money or an approval. So the run is about to stop."""
    _held: dict[str, Request] = field(factory=dict)  # they must not start while anything is blocked
    _refused: dict[str, LampiError] = field(factory=dict)  # like `blocked`, but they ran ahead, and may yet be undone

    def add(self, requests: Iterable[Request]) -> None:
        for request in requests:
            self.queued[request.id] = request

    def hold(self, request: Request) -> None:
        self._held[request.id] = request

    def refuse(self, request: Ask | Use, problem: LampiError) -> None:
        """It blocks the run once all that it ran ahead of is confirmed."""
        self._refused[request.id] = problem
        request.lead.calls.when_over(partial(self._block, request))

    def _block(self, request: Ask | Use) -> None:
        if request.id in self._refused and not request.lead.calls.is_undone:
            self.blocked[request.id] = self._refused.pop(request.id)

    def withdraw(self, ids: list[str]) -> None:
        for id in ids:
            self.queued.pop(id, None)
            self._held.pop(id, None)
            self._refused.pop(id, None)

    def unblock(self, ids: list[str]) -> None:
        """If the program no longer wants any call that the run was to stop for, the run goes on."""
        for id in ids:
            self.blocked.pop(id, None)
        if not self.blocked:
            self.queued.update(self._held)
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
