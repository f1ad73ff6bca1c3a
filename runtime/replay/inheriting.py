"""What a fork takes over from the run that it is made from: every result that the run had, or had itself inherited.

A journal holds completions and not requests, so the record is followed to learn what each was an answer to. That covers
the answers which the program never got, because they ran ahead of a failure or a resume went back to before them. The
fork writes all of it into its own record, and from then on needs nothing of the earlier run.
"""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import chain

from attrs import evolve

from calculus.diagnostics import LampiError
from cek.requests import FREE, Answer, Ask, Fault, Request, Timer, Use
from runtime.identity import name_of
from runtime.journal import records as r
from runtime.journal.families import ANYTHING, Claims
from runtime.journal.history import History, costing
from runtime.policy.fingerprint import change_of, fingerprint, key_of
from runtime.replay.follower import Follower
from runtime.replay.recording import Recording

_FURTHER = 10_000_000  # steps to go on for after the last completion, in search of a request that the record names


def inherit(earlier: Recording) -> list[r.Inherited]:
    """Also makes sure that its family knows of each change to the world that it began."""
    history = earlier.history
    calls = _Calls(earlier)
    inherit_late(earlier)
    Claims(earlier.family).add(calls.changes())
    results = {each.origin: each for each in history.inherited if not (history.diverged and each.of_a_tool)}
    for own in calls.results():
        origin = history.matched.get(own.origin.request, own.origin)
        results[origin] = evolve(own, origin=origin)
    return list(results.values())


def claim_for(family: str, run: Recording) -> None:
    """Make another family than its own know of the changes that a run began, or took over."""
    Claims(family).add(_Calls(run).changes(with_matched=True))


def inherit_late(fork: Recording) -> list[r.Record]:
    """For a fork made by lampi 0.1.0, which recorded neither what it inherited nor what it used of that.

    Gives the records that it lacks, and adds them to its history.
    """
    history = fork.history
    if fork.forked_from is None or history.inherited:
        return []
    earlier = fork.forked_from()
    if earlier is None:
        Claims(fork.family).add([(r.Change(ANYTHING, "", None, None), r.Origin(fork.family, ""))])
        return []
    inherited = inherit(earlier)
    unused: defaultdict[str, deque[r.Origin]] = defaultdict(deque)
    for each in inherited:
        unused[each.call].append(each.origin)
    own = [each for each in _Calls(fork).results() if each.origin.request not in history.begun]
    matched = [r.Matched(each.origin.request, unused[each.call].popleft()) for each in own if unused[each.call]]
    history.inherited = inherited
    history.matched |= {each.id: each.origin for each in matched}
    history.diverged = bool(history.begun)
    return [*inherited, *matched, *[r.Diverged()] * history.diverged]


class _Calls:
    """The requests of a recorded run."""

    def __init__(self, recording: Recording) -> None:
        self._recording, self._history = recording, recording.history
        self._requests: defaultdict[str, list[Ask | Use]] = defaultdict(list)  # by id; those of the last way first
        self._got_over: set[str] = set()  # the ids of the failures that the program caught, and did not raise again
        self._follow_the_run()
        for dones in reversed(self._history.abandoned):
            if any(self._request_of(done) is None for done in dones):
                with suppress(LampiError):
                    self._follower(History(dones=dones)).to_the_end()

    def results(self) -> Iterator[r.Inherited]:
        """One for each request. A spare that was given later counts from when it arrived."""
        recording, found = self._recording, set()
        as_written: list[tuple[r.Completed, Mapping[str, str]]]  # a fork validates them anew
        as_written = [(unchecked, {}) for unchecked in self._history.unchecked.values()]
        for completed, versions in chain(as_written, self._history.completions):
            request = self._request_of(completed)
            if request is None or request.id in recording.given or not self._is_a_result(request, completed):
                continue
            call = fingerprint(request, recording.options)
            if (request.id, call) not in found:
                found.add((request.id, call))
                yield r.Inherited(
                    r.Origin(recording.id, request.id),
                    call,
                    costing(completed.completion, FREE),
                    of_a_tool=isinstance(request, Use),
                    version=versions.get(key_of(request.tool)) if isinstance(request, Use) else None,
                    notes=self._history.notes_about.get(name_of(request), []),
                )

    def changes(self, with_matched: bool = False) -> Iterator[tuple[r.Change, r.Origin]]:
        """Those that it began, and no earlier run had. `with_matched` adds those that one had."""
        recording, history = self._recording, self._history
        for id, requests in self._requests.items():
            use = requests[0]
            if not isinstance(use, Use) or not recording.options.changes_the_world(use.tool):
                continue
            origin = history.matched.get(id)
            is_its_own = origin is None and (id in history.begun or use.tool.idempotent)
            if is_its_own or (origin and with_matched):
                yield change_of(use, history.versions.get(key_of(use.tool))), origin or r.Origin(recording.id, id)

    def _follow_the_run(self) -> None:
        history = self._history
        follower = self._follower(history)
        machine = follower.machine
        caught = {
            request.id: completion.message
            for request, completion, _ in follower.exchanges()
            if isinstance(completion, Fault) and machine.catches(request.id)
        }
        unseen = (history.begun | history.spares.keys() | history.unchecked.keys()) - self._requests.keys()
        furthest = machine.steps + _FURTHER
        while machine.busy and machine.steps < furthest and unseen - self._requests.keys():
            follower.run_to(machine.steps + 1)
        if history.end and history.end.status == "failed":
            follower.run_to(None)
        error = machine.outcome.error if machine.outcome else None
        self._got_over = {id for id, message in caught.items() if not (error and message == error.message)}

    def _follower(self, history: History) -> Follower:
        recording = self._recording
        return Follower(evolve(recording.options, max_steps=None).machine(recording.program), history, self._note)

    def _note(self, request: Request) -> None:
        if not isinstance(request, Timer):
            self._requests[request.id].append(request)

    def _request_of(self, completed: r.Completed) -> Ask | Use | None:
        return next(filter(completed.answers, self._requests.get(completed.id, ())), None)

    def _is_a_result(self, request: Ask | Use, completed: r.Completed) -> bool:
        """A failed change that the program got over is one too. To try it again would take the fork another way."""
        completion = completed.completion
        if isinstance(completion, Answer):
            return True
        changes = isinstance(request, Use) and self._recording.options.changes_the_world(request.tool)
        return changes and completion.kind == "tool" and request.id in self._got_over
