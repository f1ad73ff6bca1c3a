"""Stand-ins for the agents and tools of generated programs, and the runs that the laws compare."""

from decimal import Decimal
from random import Random
from typing import Any

from attrs import define, evolve, field
from hypothesis import assume, reject
from hypothesis import strategies as st

from calculus.builtins import MAX_TOKENS
from calculus.data import literal
from calculus.reduction.processes import Configuration, Steps, endings, release, successors
from calculus.reduction.values import failure, is_failure, show, unquote
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import cases
from calculus.syntax.parser import parse_term
from calculus.syntax.walk import call
from cek.requests import FREE, Answer, Ask, Completion, Cost, Fault, ToolUse, Use, message
from cek.values.data import canonical_json, to_json
from cek.values.samples import sample as made_up
from proofs.generate.programs import Sample
from proofs.runs import Ending, Run, play
from proofs.search import require

RATES = Decimal("0.000001"), Decimal("0.000005")
"""Dollars for one input and one output token."""
SEEDS = st.integers(0, 2**16)
_STEPS, _SPECIFICATION_STEPS = 30_000, 3_000
_ROUGHLY = {"timeout": "\\_ f. f ()", "pmap_limit": "\\_. pmap", "choose": "\\_ options _. at 0 options"}


@define
class World:
    """An answer depends only on the seed, the callee and its argument."""

    seed: int
    faults: bool = False
    """Whether some calls fail."""
    remembers: bool = False
    """Whether what a tool answers also depends on the calls that have changed the world."""
    changes: list[object] = field(factory=list, init=False)

    def __call__(self, request: Ask | Use) -> Completion:
        if isinstance(request, Use):
            subject = show(request.argument) + (repr(self.changes) if self.remembers else "")
            self.changes += [] if request.tool.readonly else [request.argument]
            return self.reply(request.tool.name, subject, request.tool.result)
        agent, subject = request.agent, "\n".join(said["text"] for said in request.messages)
        random = Random(f"{self.seed} {subject}")
        calls = random.choice([1, 1 + agent.retries]) if request.answer else 1
        tokens = calls * random.choice([1, agent.max_tokens or MAX_TOKENS])
        attached = sum(len(file.data) for said in request.messages for file in said.get("files", ()))
        read = calls * (len(request.system + subject) + attached)  # a token for each character, which is the worst case
        cost = Cost(calls, read, tokens, read * RATES[0] + tokens * RATES[1], 0.5)
        if request.may_use_tools and random.random() < 0.8:
            tool, number = random.choice(agent.tools), random.randrange(3)
            arguments = to_json({"input": str(number) if tool.argument == s.TEXT else number})
            count = random.choice([1, 1, 3])
            uses = [ToolUse(id=f"use{index}", name=tool.name, arguments=arguments) for index in range(count)]
            return Answer(None, cost, message("assistant", "", uses))
        return self.reply(agent.name, subject, request.answer, cost)

    def reply(self, name: str, subject: str, signature: s.Signature | None, cost: Cost = FREE) -> Completion:
        random = Random(f"{self.seed} {name} {subject}")
        if self.faults and random.random() < 0.25:
            return Fault(f"down{random.randrange(100)}", f"{name} is down", cost)
        if isinstance(signature, s.OneOf):
            return Answer(random.choice(signature.options), cost)
        if isinstance(signature, s.Instance | s.RecordOf):
            return Answer(made_up(signature, random.randrange), cost)
        return Answer(random.choice([True, False] if signature == s.BOOL else ["a", "b", "ab", "bcd"]), cost)

    def by_substitution(self, callee: t.Term, arguments: list[t.Term]) -> t.Term:
        """The same answers, as the specification asks for them. For `Features.extras`, only the types are right."""
        if isinstance(callee, t.Var):
            return call(parse_term(_ROUGHLY[callee.name]), *arguments)
        assert isinstance(callee, t.Agent | t.Tool)
        if callee.name == "gauge" and unquote(arguments[0])["n"] not in range(5):
            return failure("tool")
        signature = callee.answer if isinstance(callee, t.Agent) else callee.result
        reply = self.reply(callee.name, show(unquote(arguments[0])), signature)
        return failure(reply.kind, reply.message) if isinstance(reply, Fault) else _term(signature, reply.value)


def _term(signature: s.Signature | None, data: Any) -> t.Term:
    """The term for an answer, read without the machine's help."""
    match signature:
        case s.Instance(s.OPTIONAL, [item]):
            return t.Construct(s.NONE) if data is None else t.Construct(s.SOME, _term(item, data))
        case s.RecordOf(fields):
            return t.Record(tuple((name, _term(item, data[name])) for name, item in fields))
        case s.Instance():
            name, held = (data, None) if isinstance(data, str) else next(iter(data.items()))
            [(constructor, holds)] = [case for case in cases(signature).items() if case[0].name == name]
            return t.Construct(constructor, _term(holds, held) if holds else None)
        case s.TupleOf(items):
            return t.Tuple(tuple(map(_term, items, data)))
    return literal(data)


WORLDS = st.builds(World, st.integers(0, 99), st.booleans())


def run(
    sample: Sample, world: World, seed: int = 0, text: str = "main", engine: str = "cek", overlap: bool = False
) -> Run:
    """Evaluate an expression in a generated program's scope, in a world that nothing has changed yet."""
    return play(sample.program.around(parse_term(text)), evolve(world), seed, engine, overlap, _STEPS)


def require_same(sample: Sample, world: World, endings: dict[str, Ending]) -> None:
    """The keys say how each ending came about. The example is skipped if a run was too long."""
    assume(all(ending.status != "stopped" for ending in endings.values()))
    require(len(set(endings.values())) == 1, lambda: story(sample, world, endings))


def story(sample: Sample, world: World, endings: dict[str, Ending] | None = None) -> str:
    calls = any(word in sample.source for word in ("agent ", "tool "))
    lines = [f"# answers from seed {world.seed}{', and some calls fail' * world.faults}"] if calls else []
    return sample.source + "\n".join([*lines, *[f"# {how} {ending}" for how, ending in (endings or {}).items()]])


def without_message(ending: Ending) -> Ending:
    """The specification has the kinds of failures, but not the machine's wording."""
    return evolve(ending, message="")


def specified(sample: Sample, world: World, step: Steps = successors) -> set[Ending]:
    """Every ending that the specification reaches by such steps. The example is skipped if it has too many."""
    try:
        reached = endings(sample.program.term(), world.by_substitution, _SPECIFICATION_STEPS, step)
    except TimeoutError:
        reject()
    return {_ending(last) for last in reached if not release(last)}


def _ending(last: Configuration) -> Ending:
    store = canonical_json({name: unquote(value) for name, value in last.store.items()})
    if isinstance(last.term, t.App) and is_failure(last.term):
        return Ending("failed", unquote(last.term.argument)["kind"], "", store)
    return (
        Ending("ok", canonical_json(unquote(last.term)), "", store)
        if last.finished
        else Ending("deadlock", "", "", store)
    )
