"""One example of a property: drawn arguments, and a drawn model and tools, on which a program is run several times."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from random import Random
from typing import Any

from attrs import define, field
from hypothesis import assume
from hypothesis import strategies as st

from calculus.data import as_json, literal
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from cek.engine.servers import assumed_listing
from cek.requests import Answer, Ask, Completion, Fault, ToolUse, Use, message
from cek.values.data import to_json
from cek.values.decoding import parameters
from proofs.calls import BAD_ARGUMENTS, NO_SUCH_TOOL, failure_kinds, is_free_text
from proofs.generate.functions import provided, show_drawn
from proofs.runs import Ending, Run, play
from proofs.search import Refuted

PASSED_ON = Ending("failed", "call", "the failure of a call is passed on", "{}")
_OUTAGE = "a drawn failure"
_FRESH = 40  # answers of one type that are drawn for one example
_RETRIES = 20  # after which a request that has always failed in a run is answered
_SHOWN, _TOLD = 200, 50  # characters of an answer, and lines of a counterexample


@define
class Example:
    """Within it, a request that is answered always has the same answer."""

    data: st.DataObject
    strategies: Callable[[s.Signature], st.SearchStrategy[Any]]
    identity: Callable[[Ask | Use], Hashable]
    max_steps: int
    by_place: bool
    """Whether a request may fail at one place in a run and not at another. Two programs have no places in common."""
    spare_faults: int = 0
    """How many more calls may fail."""
    answers: dict[Hashable, Answer] = field(factory=dict)
    faults: dict[Hashable, Fault | None] = field(factory=dict)
    failed: Counter[Hashable] = field(factory=Counter)
    """How often each request has failed in this run."""
    told: list[str] = field(factory=list)
    drawn: dict[s.Signature, list[object]] = field(factory=dict)
    random: Random = field(factory=lambda: Random(0))

    def value(self, signature: s.Signature) -> Any:
        """Hypothesis gives up on an example with thousands of draws, so a long run uses its answers again."""
        earlier = self.drawn.setdefault(signature, [])
        if len(earlier) >= _FRESH:
            return self.random.choice(earlier)
        earlier.append(self.data.draw(self.strategies(signature)))
        return earlier[-1]

    def argument(self, name: str, signature: s.Signature) -> t.Term:
        value = literal(self.value(signature))
        self.told.append(f"{name} = {_shown(value)}")
        return value

    def runs(self, term: t.Term) -> Iterator[Run]:
        """On the leftmost schedule, the rightmost, and one that is drawn."""
        for seed in (0, 1, self.data.draw(st.integers(2, 2**32))):
            self.failed.clear()
            run = play(provided(term), self._complete, seed, max_steps=self.max_steps)
            assume(run.ending.status != "stopped")
            yield run

    def refuted(self, problem: str) -> Refuted:
        more = [f"… and {len(self.told) - _TOLD:,} more answers"] if len(self.told) > _TOLD else []
        return Refuted("\n".join([*self.told[:_TOLD], *more, problem]))

    def _complete(self, request: Ask | Use) -> Completion:
        asked = self.identity(request)
        attempt = (request.id, asked) if self.by_place else asked
        if attempt not in self.faults:
            self.faults[attempt] = self._fault(request)
        if (fault := self.faults[attempt]) and self.failed[attempt] < _RETRIES:
            self.failed[attempt] += 1
            return fault
        if asked not in self.answers:
            self.answers[asked] = self._result(request) if isinstance(request, Use) else self._reply(request)
        return self.answers[asked]

    def _fault(self, request: Ask | Use) -> Fault | None:
        if not self.spare_faults or len(self.faults) >= _FRESH or not self.data.draw(st.booleans()):
            return None
        self.spare_faults -= 1
        kind = self.data.draw(
            st.sampled_from(failure_kinds(request.tool if isinstance(request, Use) else request.agent))
        )
        self._tell(request, f"fails with `{kind}`")
        return Fault(kind, _OUTAGE)

    def _result(self, request: Use) -> Answer:
        if request.tool.lists:
            return assumed_listing(request.tool)
        return self._answer(request, self.value(request.tool.result))

    def _reply(self, request: Ask) -> Answer:
        uses: list[ToolUse] = []
        while request.may_use_tools and len(uses) < 3 and (use := self._use(request, len(uses))):
            self._tell(request, f"calls {use['name']} with {use['arguments'][:_SHOWN]}")
            uses.append(use)
        if uses:
            return Answer(message=message("assistant", "", uses))
        value = self.value(request.answer or s.TEXT)
        return self._answer(request, f"{value}a" if is_free_text(request.agent) and not value.strip() else value)

    def _use(self, request: Ask, earlier: int) -> ToolUse | None:
        """The next call of a turn, if there is one more. Now and then the model slips."""
        tools = {tool.name: tool for tool in request.agent.tools}
        name = self.value(s.OneOf(("",) * (1 + 3 * earlier * len(tools)) + tuple(tools)))
        if not name:
            return None
        slip = self.value(s.OneOf(("",) * 6 + (BAD_ARGUMENTS, NO_SUCH_TOOL)))
        arguments = slip if slip == BAD_ARGUMENTS else to_json(as_json(self.value(parameters(tools[name]))))
        id = f"use{len(request.messages)}.{earlier}"
        return ToolUse(id=id, name=slip if slip == NO_SUCH_TOOL else name, arguments=arguments)

    def _answer(self, request: Ask | Use, value: object) -> Answer:
        self._tell(request, f"answers {_shown(literal(value))}")
        return Answer(as_json(value))

    def _tell(self, request: Ask | Use, what: str) -> None:
        if isinstance(request, Use):
            name, subject = request.tool.name, request.argument
        else:
            name, subject = request.agent.name, request.messages[-1]["text"] if request.messages else ""
        self.told.append(f"{name} {show_drawn(literal(subject), _SHOWN)} {what}")


def ending_of(run: Run) -> Ending:
    """All the ways of passing a call's failure on are one: to leave it, to quote it, or to `fail` after it."""
    ending = run.ending
    if ending.status != "failed" or not any(isinstance(one, Fault) for one in run.completions):
        return ending
    return PASSED_ON if _OUTAGE in ending.message or ending.result == "fail" else ending


def _shown(value: t.Term) -> str:
    if isinstance(value, t.Lit) and isinstance(value.value, str) and len(value.value) > _SHOWN // 4:
        return f"{show_drawn(value, _SHOWN)} ({len(value.value):,} characters)"
    return show_drawn(value, 10 * _SHOWN)
