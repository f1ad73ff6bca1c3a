"""A run among its family, which is a run with all its forks: what it may reuse, and what it must not repeat.

Every call that was really made has an `Origin`: the run and the request that made it. A request of this run may be
matched with one origin, and an origin with one request, so a program that makes the same call twice gets two answers.

An inherited result is reused for a request that asks exactly the same. That of a tool also needs the tool's function to
be unchanged, and the world to be as the earlier run saw it. So it is not reused once this run has made a change itself.

A change to the world that is not reused is claimed in the journal. If another run of the family has begun the same
change, the request is matched with that one instead, and the policy does not repeat it unasked.
"""

from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from itertools import chain

from calculus.diagnostics import LampiError
from cek.requests import FREE, Answer, Ask, Completion, Use
from cek.values.kinds import Tool
from runtime.journal import records as r
from runtime.journal import store
from runtime.journal.families import Claims
from runtime.journal.history import History, costing
from runtime.journal.log import Log
from runtime.options import Options
from runtime.policy.fingerprint import change_of, fingerprint, key_of
from runtime.policy.tools import Earlier


class Member:
    def __init__(
        self, run: str, family: str, options: Options, log: Log, history: History, version_of: Callable[[Tool], str]
    ) -> None:
        self._run, self._claims = run, Claims(family)
        self._options, self._log, self._history, self._version_of = options, log, history, version_of
        self._inherited = {each.origin: each for each in history.inherited}
        self._used = set(history.matched.values())
        self._unused: defaultdict[str, dict[r.Origin, r.Inherited]] = defaultdict(dict)  # by the call's fingerprint
        self._by_request: defaultdict[str, list[r.Origin]] = defaultdict(list)
        for origin, each in self._inherited.items():
            if origin not in self._used:
                self._unused[each.call][origin] = each
                self._by_request[origin.request].append(origin)
        self._versions: dict[str, str] = {}  # of the tools as they are now
        self._claimed: dict[str, bool] = {}  # by request: whether the claim is new since this run was taken up

    def recall(self, request: Ask | Use) -> Completion | None:
        if isinstance(request, Use):
            self._version(request.tool)
        if not self._unused or request.id in self._history.matched:
            return None
        if isinstance(request, Use) and (self._history.diverged or request.id in self._history.begun):
            return None
        alike = self._unused.get(fingerprint(request, self._options), {})
        in_its_place = [alike[origin] for origin in self._by_request.get(request.id, ()) if origin in alike]
        for each in chain(in_its_place, alike.values()):
            if isinstance(request, Ask) or self._is_of_this_version(each, request.tool):
                self._match(request, each.origin)
                self._pass_on_notes(each, request)
                return each.completion
        return None

    def earlier(self, use: Use) -> Earlier | None:
        origin = self._history.matched.get(use.id)
        if origin is None and use.id not in self._claimed:
            origin = self._claims.earlier(self._change(use), r.Origin(self._run, use.id), self._used)
        if origin is None:
            return None
        known = self._inherited.get(origin)
        if known and known.call == fingerprint(use, self._options) and self._is_of_this_version(known, use.tool):
            return Earlier(origin, True, known.completion)
        if known is None and self._claims.is_of_an_input:
            return self._as_recorded(origin, use)
        return Earlier(origin, known is not None, None)

    def claim(self, use: Use) -> None:
        if use.id in self._history.matched:
            return
        own = r.Origin(self._run, use.id)
        found = self._claims.claim(self._change(use), own, self._used)
        if found and found != own:
            self._match(use, found)
        else:
            self._claimed[use.id] = found is not None and use.id not in self._history.begun

    def give_up(self, use: Use) -> None:
        if self._claimed.pop(use.id, False):
            self._claims.give_up(self._change(use), r.Origin(self._run, use.id))

    def diverge(self) -> None:
        if self._inherited and not self._history.diverged:
            self._log.write(r.Diverged())
            self._history.diverged = True

    def _as_recorded(self, origin: r.Origin, use: Use) -> Earlier:
        """An edited row of a batch inherits nothing, so the result is read from the run that made the change."""
        with suppress(LampiError):  # it may be deleted or damaged
            for done, versions in reversed(store.read(origin.run, with_keys=True).history.completions):
                if done.id == origin.request and done.answers(use) and isinstance(done.completion, Answer):
                    is_unedited = versions.get(key_of(use.tool)) == self._version(use.tool)
                    return Earlier(origin, True, costing(done.completion, FREE) if is_unedited else None)
        return Earlier(origin, False, None)

    def _match(self, request: Ask | Use, origin: r.Origin) -> None:
        self._log.write(r.Matched(request.id, origin))
        self._history.matched[request.id] = origin
        self._used.add(origin)
        if known := self._inherited.get(origin):
            del self._unused[known.call][origin]

    def _change(self, use: Use) -> r.Change:
        return change_of(use, self._version(use.tool))

    def _version(self, tool: Tool) -> str:
        """It is recorded before the tool's first result, and again whenever a resume finds another."""
        key = key_of(tool)
        if key not in self._versions:
            has_no_code = tool.human or self._options.simulates(tool)
            version = self._versions[key] = "" if has_no_code else self._version_of(tool)
            if self._history.versions.get(key) != version:
                self._log.write(r.Version(key, version))
        return self._versions[key]

    def _is_of_this_version(self, result: r.Inherited, tool: Tool) -> bool:
        """Where no version was recorded, a function of the user's is run again if that does no harm."""
        if result.version is None:
            return not (tool.readonly and _is_the_users(tool))
        return result.version == self._version(tool)

    def _pass_on_notes(self, result: r.Inherited, request: Ask | Use) -> None:
        for note in result.notes:
            self._log.note(note, request)
        if isinstance(request, Use) and result.version is None and _is_the_users(request.tool):
            unsure = "the earlier run did not record its code, so an edit would not be noticed"
            self._log.note(f"a result of `{request.tool.name}` was reused, but {unsure}", request)


def _is_the_users(tool: Tool) -> bool:
    return tool.python is not None and not tool.span.source.library
