"""Every answer that a model or a tool could give, and both ways of every test on what stays unknown."""

from collections.abc import Hashable, Iterator
from functools import partial
from itertools import islice, product
from math import prod
from typing import Any, NamedTuple, cast

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import Smallest, cases, expansion, is_alias, undescribed
from cek.engine import agents
from cek.engine.operations import Ask, Use
from cek.engine.servers import assumed_listing
from cek.machine import Machine
from cek.requests import Answer, Completion, Fault, ToolUse, message
from cek.values.data import from_data, show
from cek.values.decoding import parameters, takes_a_record
from cek.values.failures import Failure, fields, items
from cek.values.kinds import PENDING, Tool, Value, Variant, Wait, lazily, so_far
from cek.values.lists import List
from cek.values.primitives import field
from cek.values.structure import unwrapped
from proofs.explore import witnesses
from proofs.explore.symbols import TESTS, Symbol, key

INPUT = "input'"
"""The name under which a program is given an unknown input."""
_LONGEST, _LISTS = 16, 1024
"""Every list is tried of a type that allows at most so many items, and so many lists."""
_MODEL_FAILURES = ("provider", "truncated", "refused")


class Entry(NamedTuple):
    """One decision of a run, on top of those before it."""

    before: "Entry | None"
    question: Hashable
    """What was decided about the world, so that two runs can be seen to have had the same answers. None for a move."""
    choice: Any
    step: Any = None
    """What a story needs to repeat it."""


def entries(last: Entry | None) -> list[Entry]:
    found = []
    while last:
        found.append(last)
        last = last.before
    return found[::-1]


def facts(last: Entry | None) -> list[witnesses.Fact]:
    return [(entry.question, entry.step) for entry in entries(last) if isinstance(entry.question, Symbol)]


class Answers:
    """Each method gives the ways in which a run may go on, as functions that take one of them."""

    def __init__(self, machine: Machine, table: dict[Hashable, Symbol]) -> None:
        self.machine = machine
        self.table = table
        self.errors: dict[Symbol, list[str]] = {}
        """The messages of the failures that were made up, each with the kinds that it may have."""
        self.last: Entry | None = None
        self.decisions = 0
        self.gaps: set[str] = set()
        """What was left unexplored."""
        self.injected = False
        self.questions: dict[Hashable, int] = {}

    def to_call(self, id: str) -> Iterator[Any]:
        operation = self.machine.calls[id].operation
        assert isinstance(operation, Ask | Use)
        if isinstance(operation, Ask):
            asked: Hashable = operation.agent.name, key(operation.agent.system), key(operation.subject)
        else:
            asked = operation.tool.name, key(operation.argument)
        question = self.questions.setdefault((id, asked), len(self.questions))
        completions = self._completions(id, operation, question, self.machine.catches(id))
        return (partial(self._complete, id, question, index, one) for index, one in enumerate(completions))

    def _complete(self, id: str, question: int, index: int, completion: Completion) -> None:
        self.last = Entry(self.last, question, index, (id, completion))
        if isinstance(completion, Answer) and completion.message:  # the explorer knows what it wrote as arguments
            tool, argument = cast(tuple[Tool, Value], completion.value)
            read = lazily(agents.read_arguments, tool, completion.message["uses"][0]["arguments"])
            if isinstance(read, Symbol):
                self.machine.learn(read, argument)
        self.machine.complete(id, completion)

    def _completions(self, id: str, operation: Ask | Use, question: int, caught: bool) -> Iterator[Completion]:
        if isinstance(operation, Use) and operation.tool.lists:
            yield Answer(cast(Data, from_data(assumed_listing(operation.tool).value)))
            return
        if isinstance(operation, Use):
            name, signature = operation.tool.name, operation.tool.result
            kinds = ["tool"] * (not operation.tool.human) + ["declined"] * operation.tool.needs_a_person
        else:
            name, signature = operation.agent.name, operation.agent.answer or s.TEXT
            kinds = [*_MODEL_FAILURES, "empty" if signature == s.TEXT else "invalid"]
            kinds += ["tools"] * bool(operation.agent.tools)
        for value in self.values(signature, (question,), f"answer {id} of {name}"):
            yield Answer(cast(Data, value))
        if isinstance(operation, Ask) and operation.may_use_tools:
            for tool in self._tools_that_matter(operation):
                yield from self._uses(tool, id, question)
        if caught:
            self.injected = True
            kind: Any = self._leaf(s.OneOf(tuple(kinds)), ("kind", question), f"kind of failure {id} of {name}")
            words: Any = self._leaf(s.TEXT, ("message", question), f"failure {id} of {name}")
            self.errors[words] = kinds
            yield Fault(kind, words)

    def _tools_that_matter(self, ask: Ask) -> list[Tool]:
        """A tool outside lampi shows only in the messages, which most callers never see."""
        inside = [tool for tool in ask.agent.tools if tool.run is not None]
        if ask.private or len(inside) == len(ask.agent.tools):
            return inside
        self.gaps.add(f"in a conversation, `{ask.agent.name}` was let call at most one outside tool in a row")
        messages = items(ask.subject)
        return inside if key(field(messages.at(len(messages) - 1), "role")) == "tool" else list(ask.agent.tools)

    def _uses(self, tool: Tool, id: str, question: int) -> Iterator[Answer]:
        for record in self.values(parameters(tool), (question, tool.name), f"argument {id} of {tool.name}"):
            use = ToolUse(id=f"use-{id}", name=tool.name, arguments=cast(str, lazily(show, record)))
            argument = record if takes_a_record(tool) else fields(record).get("input")
            yield Answer(cast(Data, (tool, argument)), message=message("assistant", "", [use]))

    def values(
        self, signature: s.Signature, name: tuple[Hashable, ...], label: str, around: tuple[s.Signature, ...] = ()
    ) -> Iterator[Value]:
        """Each value of a type's finite parts, with a leaf for each other part, and where a type meets itself."""

        def part(inner: s.Signature, step: Hashable, suffix: str) -> Iterator[Value]:
            return self.values(inner, (*name, step), label + suffix, (*around, signature))

        if signature in around or signature == s.ANY_JSON:
            yield self._leaf(undescribed(signature), name, label)
            return
        match signature:
            case s.Described(item):
                yield from part(item, None, "")
            case s.Instance() if is_alias(signature):
                yield from part(expansion(signature), None, "")
            case s.Ranged(s.ListOf(item), _, high) if high is not None and high <= _LONGEST:
                places = [list(islice(part(item, index, f"[{index}]"), _LISTS + 1)) for index in range(int(high))]
                lengths = range(int(signature.low or 0), int(high) + 1)
                if sum(prod(map(len, places[:length])) for length in lengths) > _LISTS:
                    yield self._leaf(signature, name, label)
                else:
                    yield from (List(list(found)) for length in lengths for found in product(*places[:length]))
            case s.OneOf(options):
                yield from options
            case s.Named("Bool"):
                yield from (True, False)
            case s.TupleOf(types):
                each = [part(item, index, f"[{index}]") for index, item in enumerate(types)]
                yield from (found or None for found in product(*each))
            case s.RecordOf(typed):
                each = [part(item, step, f".{step}") for step, item in typed]
                yield from (dict(zip(dict(typed), found, strict=True)) for found in product(*each))
            case s.Instance(datatype) if datatype is not s.MAP:
                for constructor in Smallest(signature).ways(signature):
                    holds = cases(signature)[constructor]
                    suffix = "" if constructor.bare else f".{constructor.name}"
                    for held in part(holds, constructor, suffix) if holds else [None]:
                        if constructor is not s.SOME or unwrapped(held, so_far) is not None:  # `null` is `None`
                            yield Variant(constructor, held)
            case _:
                yield self._leaf(signature, name, label)

    def _leaf(self, signature: s.Signature, name: Hashable, label: str) -> Symbol:
        if name not in self.table:
            self.table[name] = Symbol(self.machine.trail, self.table, label)
            self.table[name].signature = signature
        return self.table[name]

    def to_wait(self, wanted: Symbol) -> Iterator[Any] | None:
        """None if the symbol followed from what was known, and now has its value."""
        todo = [wanted]
        while todo:
            symbol = todo[-1]
            if symbol.value is not PENDING:
                todo.pop()
            elif not symbol.function:
                return self._samples(symbol)
            else:
                try:
                    self.machine.learn(symbol, symbol.function(*symbol.arguments))
                except Failure as failure:
                    self.machine.abort(failure)
                    break
                except Wait as wait:
                    if symbol.function in TESTS:
                        known = facts(self.last)
                        ways = [went for went in (True, False) if not witnesses.contradicts((symbol, went), known)]
                        return iter([partial(self._assume, symbol, went) for went in ways])
                    assert isinstance(wait.unknown, Symbol)
                    todo.append(wait.unknown)
        return None

    def _samples(self, leaf: Symbol) -> Iterator[Any]:
        what = leaf.label if leaf is self.table.get(INPUT) else f"an answer of `{leaf.label.split()[-1]}`"
        if witnesses.all_values(leaf) is None:
            self.gaps.add(f"only a few values were tried for {what}, which is taken apart")
        return iter([partial(self._assume, leaf, value) for value in witnesses.samples(leaf, facts(self.last))])

    def _assume(self, symbol: Symbol, value: Value) -> None:
        self.last = Entry(self.last, symbol, key(value), value)
        self.machine.learn(symbol, value)
