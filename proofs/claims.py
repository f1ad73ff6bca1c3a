"""Property tests of a user's program. Hypothesis draws its inputs, the answers to its calls, and its schedules."""

import json
from collections.abc import Callable, Iterator, Sequence
from functools import cache, lru_cache, partial
from random import Random
from typing import Any

from attrs import define, evolve, field, frozen
from hypothesis import assume
from hypothesis import strategies as st

from calculus.check import admit, argument_types
from calculus.data import as_json, literal
from calculus.diagnostics import LampiError, error
from calculus.program import Program
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import datatypes_in
from calculus.syntax.hoisting import with_their_types
from calculus.syntax.printer import show_pattern, show_program, show_signature, show_term
from calculus.syntax.walk import call, curry, rewrite, subterms
from cek.engine.servers import assumed_listing
from cek.requests import Answer, Ask, ToolUse, Use, message
from cek.values.data import canonical_json, to_json
from cek.values.decoding import parameters
from proofs.generate.values import values
from proofs.runs import MAX_STEPS, Run, play
from proofs.search import Evidence, Refuted, search

EXAMPLES = 100
_FAULTS = ("assert", "conflict", "type")
"""The failures that no program means to end in."""
_FRESH = 40  # answers of one type that are drawn for one example
_SHOWN, _TOLD = 200, 50  # characters of an answer, and lines of a counterexample


@frozen
class Effort:
    examples: int = EXAMPLES
    seed: int = 0
    max_steps: int = MAX_STEPS


@frozen
class Finding:
    """What came of testing `main` or one claim."""

    name: str
    evidence: Evidence

    @property
    def verdict(self) -> str:
        """An example is skipped when a run meets a limit."""
        if self.evidence.counterexample is not None:
            return "failed"
        return "incomplete" if self.evidence.skipped or not self.evidence.examples else "ok"


@define
class _Example:
    """One draw. Within it, the same request always has the same answer."""

    data: st.DataObject
    strategies: Callable[[s.Signature], st.SearchStrategy[Any]]
    max_steps: int
    answers: dict[object, Answer] = field(factory=dict)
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
        self.told.append(f"{name} = {show_term(value)}")
        return value

    def answer(self, request: Ask | Use) -> Answer:
        key = _identity(request)
        if key not in self.answers:
            self.answers[key] = self.use(request) if isinstance(request, Use) else self.ask(request)
        return self.answers[key]

    def use(self, request: Use) -> Answer:
        if request.tool.lists:
            return assumed_listing(request.tool)
        return self.reply(request.tool.name, request.argument, request.tool.result)

    def ask(self, request: Ask) -> Answer:
        agent, subject = request.agent, request.messages[-1]["text"] if request.messages else ""
        tools = {"": None} | {tool.name: tool for tool in agent.tools}
        tool = tools[self.value(s.OneOf(tuple(tools)))] if request.may_use_tools else None
        if tool is None:
            return self.reply(agent.name, subject, request.answer or s.TEXT)
        arguments = to_json(as_json(self.value(parameters(tool))))
        self.told.append(f"{agent.name} {_brief(subject)} calls {tool.name} with {arguments}")
        use = ToolUse(id=f"use{len(request.messages)}", name=tool.name, arguments=arguments)
        return Answer(message=message("assistant", "", [use]))

    def reply(self, name: str, subject: object, signature: s.Signature) -> Answer:
        value = self.value(signature)
        self.told.append(f"{name} {_brief(subject)} answers {_brief(value)}")
        return Answer(as_json(value))

    def runs(self, term: t.Term) -> Iterator[Run]:
        """On the leftmost schedule, the rightmost, and one that is drawn."""
        for seed in (0, 1, self.data.draw(st.integers(2, 2**32))):
            run = play(term, self.answer, seed, max_steps=self.max_steps)
            assume(run.ending.status != "stopped")
            yield run

    def refuted(self, problem: str) -> Refuted:
        more = [f"… and {len(self.told) - _TOLD:,} more answers"] if len(self.told) > _TOLD else []
        return Refuted("\n".join([*self.told[:_TOLD], *more, problem]))


def _identity(request: Ask | Use) -> object:
    if isinstance(request, Use):
        return request.tool.name, canonical_json(request.argument), _spelt(request.tool.result)
    agent, tools = request.agent, tuple(tool.name for tool in request.agent.tools)
    messages = json.dumps(list(request.messages), sort_keys=True)
    answer = request.answer and _spelt(request.answer)
    return agent.name, agent.system, agent.model, tools, request.may_use_tools, answer, messages


@lru_cache(maxsize=256)
def _spelt(signature: s.Signature) -> str:
    """Two programs never share a datatype, but they may declare it alike."""
    return show_program(with_their_types([t.Alias("_", signature)]))


def _moved(argument: t.Term, ours: s.Signature, theirs: s.Signature) -> t.Term:
    """A value of one program's type as a value of another's, which is declared alike."""
    twins = dict(zip(datatypes_in(ours), datatypes_in(theirs), strict=True))

    def move(part: s.Node) -> s.Node:
        if not isinstance(part, t.Construct) or not part.constructor.datatype.constructors:
            return part
        return evolve(part, constructor=twins[part.constructor.datatype].constructors[part.constructor.index])

    return rewrite(argument, move)


def _brief(data: object) -> str:
    return show_term(literal(data), _SHOWN)


def _words(*programs: Program) -> list[str]:
    """The short texts of programs. Their tests on free text are likely to look for these."""
    declarations = [found for program in programs for found in program.declarations if not found.span.source.library]
    terms = [
        term for found in declarations for term in subterms(found.body if isinstance(found, t.Claim) else found.value)
    ]
    settings = {id(value) for term in terms if isinstance(term, t.Agent | t.Tool) for _, value in term.fields}
    constants = [term.param if isinstance(term, t.Lam) else term for term in terms if id(term) not in settings]
    texts = [found.value for found in constants if isinstance(found, t.Lit) and isinstance(found.value, str)]
    return sorted({text for text in texts if 0 < len(text) <= 40})


def _test(name: str, prop: Callable[[_Example], None], words: Sequence[str], effort: Effort) -> Finding:
    strategies = cache(partial(values, words=words))
    found = search(lambda data: prop(_Example(data, strategies, effort.max_steps)), effort.examples, effort.seed)
    return Finding(name, found)


def _applied(program: Program, function: t.Term, arguments: Sequence[t.Term], claim: t.Claim | None = None) -> t.Term:
    """The arguments stand outside the program, where none of its definitions can hide a builtin from them."""
    names = [f"@{index}" for index in range(len(arguments))]
    body = program.around(call(function, *map(t.Var, names)), claim)
    return call(curry(map(t.Name, names), body), *arguments)


def _main(program: Program, arguments: Sequence[t.Term]) -> t.Term:
    return _applied(program, t.Var("main", span=program.main.pattern.span), arguments)


def _explained(run: Run) -> str:
    return f"the run {run.ending}" if run.error is None else run.error.render(run.error.kind)


def try_main(program: Program, effort: Effort) -> Finding:
    """`main` has one outcome for the same answers, never deadlocks, and fails no assertion."""
    try:
        admit(program)
    except LampiError as problem:
        if problem.diagnostic.kind != "conflict":
            raise
        return Finding("main", Evidence(0, 0, str(problem)))
    types = argument_types(program)

    def prop(example: _Example) -> None:
        first = None
        for run in example.runs(_main(program, [example.argument("input", signature) for signature in types])):
            first = first or run
            if run.ending.status == "deadlock" or (run.ending.status == "failed" and run.ending.result in _FAULTS):
                raise example.refuted(_explained(run))
            if run.ending != first.ending:
                raise example.refuted(f"one schedule {first.ending}\nanother {run.ending}")

    return _test("main", prop, _words(program), effort)


def try_claim(program: Program, claim: t.Claim, effort: Effort) -> Finding:
    """The claim is true on every schedule."""
    names = [show_pattern(one.pattern if isinstance(one, t.TypedPattern) else one) for one in claim.params]
    params = list(zip(names, argument_types(program, claim), strict=True))

    def prop(example: _Example) -> None:
        arguments = [example.argument(name, signature) for name, signature in params]
        for run in example.runs(_applied(program, curry(claim.params, claim.body), arguments, claim)):
            if run.value is not True:
                raise example.refuted(_explained(run) if run.error else f"the claim at {claim.span} is false")

    return _test(claim.name, prop, _words(program), effort)


def try_all(program: Program, effort: Effort) -> Iterator[Finding]:
    """`main`, then each claim. A file with claims needs no `main`."""
    has_main = any(binding.pattern == t.Name("main") for binding in program.bindings)
    tests = [partial(try_claim, program, claim) for claim in program.claims]
    for test in [partial(try_main, program), *tests] if has_main or not tests else tests:
        yield test(effort)


def try_equivalence(left: Program, right: Program, effort: Effort) -> Finding:
    """Two programs have the same outcome for the same input and answers, on every schedule."""
    admit(left)
    admit(right)
    types = argument_types(left)
    others = argument_types(right)
    if list(map(_spelt, types)) != list(map(_spelt, others)):
        one, other = ("".join(map(show_signature, found)) or "no input" for found in (types, others))
        raise error("type", f"one program takes {one}, and the other {other}", right.main.pattern.span)

    def prop(example: _Example) -> None:
        arguments = [example.argument("input", signature) for signature in types]
        firsts = list(example.runs(_main(left, arguments)))
        seconds = list(example.runs(_main(right, list(map(_moved, arguments, types, others)))))
        for first, second in [(first, second) for first in firsts for second in seconds]:
            if first.ending != second.ending:
                raise example.refuted(f"the first {first.ending}\nthe second {second.ending}")

    return _test("equivalence", prop, _words(left, right), effort)
