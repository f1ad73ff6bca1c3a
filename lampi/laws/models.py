"""Models, tools and people that stand in for real ones behind the real policy and driver."""

from collections.abc import Callable, Mapping
from random import Random
from typing import Annotated, Any, cast

from attrs import define, field
from pydantic import AfterValidator

from calculus.program import Program
from cek.requests import Message, ToolUse
from cek.values.data import to_json
from cek.values.kinds import Agent, Tool
from cek.values.samples import sample
from lampi.api import run
from lampi.running.result import Result
from proofs.explore.stories import Story
from runtime import preflight
from runtime.models.calls import Call, DeclaredTool, Reply
from runtime.questions import Question
from runtime.tools.json_types import signature_of

_STRAY = ToolUse(id="stray", name="stray", arguments="{}")
_FAILURES = {
    "provider": Reply(stop="error"),
    "truncated": Reply("a", stop="truncated"),
    "refused": Reply(stop="refused"),
    "invalid": Reply(stop="malformed"),
    "empty": Reply(" \n"),
    "tools": Reply(uses=[_STRAY]),
}
"""The reply that comes to each kind of failure, if it is repeated as often as it is asked for."""
_ODD = [
    "",
    " ",
    '""',
    "null",
    "0",
    "1.0",
    "0.5",
    "-1",
    "99",
    "true",
    "[]",
    "[true, true, true, true]",
    "{}",
    '"a"',
    "a",
]


def _fitting(schema: Mapping[str, Any], random: Random) -> str:
    """JSON of the schema that the model is shown. That has ranges only in words, so small numbers are favoured."""
    return to_json(sample(signature_of(schema), lambda count: random.randrange(random.choice([min(count, 2), count]))))


def _lent(program: Program, result: Callable[..., object], validate: Callable[[str], None]) -> dict[str, Any]:
    """What stands for each Python tool, and for each validator of a text."""

    def function(tool: Tool) -> Callable[..., object]:
        return lambda *arguments, **fields: result(tool, (arguments, fields))

    def validated(answer: str) -> str:
        validate(answer)
        return answer

    found = list(preflight.declared(program))
    validators = [one.validator for one in found if isinstance(one, Agent) and one.validator]
    functions = {one.python: function(one) for one in found if isinstance(one, Tool) and one.python}
    return functions | dict.fromkeys(validators, Annotated[str, AfterValidator(validated)])


@define
class Arbitrary:
    """A world that may say anything. What it says depends only on the seed and on the request."""

    program: Program
    seed: int
    erred: bool = field(default=False, init=False)
    """Whether it has done anything but give a value of the type that was wanted."""

    def run(self, schedule: int = 0, overlap: bool = True) -> Result:
        tools = _lent(self.program, self._result, self._validate)
        return run(
            self.program, model=self._reply, tools=tools, approve=self._approves, ask=self._answers,
            seed=schedule or None, overlap=overlap, journal=False,
        )  # fmt: skip

    def _random(self, *request: object) -> Random:
        return Random(f"{self.seed} {request}")

    def _errs(self, random: Random) -> bool:
        """One world in two makes no mistakes."""
        errs = self.seed % 2 == 1 and random.random() < 0.6
        self.erred |= errs
        return errs

    def _reply(self, call: Call) -> Reply:
        random = self._random(call.id, [said["text"] for said in call.messages])
        if self._errs(self._random(call.agent)):  # so it lasts through the repairs
            return self._random(call.agent, "how").choice([*_FAILURES.values(), Reply(random.choice(_ODD))])
        if self._errs(random):
            return random.choice([Reply(random.choice(_ODD)), Reply(uses=[_STRAY])])
        if call.may_use_tools and random.random() < 0.7:
            return Reply(
                uses=[self._use(random, random.choice(call.tools)) for _ in range(random.choice([1, 1, 2, 3]))]
            )
        return Reply(random.choice(["a", "b", " a\n"]) if call.schema is None else _fitting(call.schema, random))

    def _use(self, random: Random, tool: DeclaredTool) -> ToolUse:
        written = random.choice(["{", '{"input": []}']) if self._errs(random) else _fitting(tool["parameters"], random)
        return ToolUse(id=f"use{random.getrandbits(32)}", name=tool["name"], arguments=written)

    def _result(self, tool: Tool, argument: object) -> object:
        if self._errs(random := self._random(tool.name, argument)):
            raise RuntimeError("out of order")
        return sample(tool.result, random.randrange)

    def _answers(self, question: Question) -> object:
        assert question.schema
        return sample(signature_of(question.schema), self._random(question.id).randrange)

    def _validate(self, answer: object) -> None:
        if self._errs(random := self._random(answer)):
            raise random.choice([ValueError, RuntimeError])("not so")

    def _approves(self, question: Question) -> bool:
        return not self._errs(self._random(question.id))


@define
class Retold:
    """A world that gives the answers of a story, as a model would write them. The story must have one process."""

    program: Program
    story: Story
    _left: list[dict[str, Any]] = field(init=False)
    _now: dict[str, Any] = field(factory=dict, init=False)
    _asked: str = field(default="", init=False)

    def run(self) -> Result:
        self._left = list(self.story.answers.values())
        tools = _lent(self.program, self._result, self._validate)
        return run(
            self.program, model=self._reply, tools=tools, approve=self._approves, ask=self._result, overlap=False,
            journal=False,
        )  # fmt: skip

    def _reply(self, call: Call) -> Reply:
        """A model that is to fail with `tools` calls them until none are left."""
        if call.id != self._asked and self._now.get("fails") != "tools":
            self._asked, self._now = call.id, self._left.pop(0)
        elif call.id in self.story.answers:
            self._asked, self._now = call.id, self.story.answers[call.id]
        if "fails" in self._now:
            return _FAILURES.get(self._now["fails"], Reply('"for the validator"'))
        if said := cast(Message | None, self._now.get("message")):
            return Reply(said["text"], said["uses"])
        return Reply(self._now["value"] if call.schema is None else to_json(self._now["value"]))

    def _result(self, *_: object) -> object:
        entry = self._left.pop(0)
        if "fails" in entry:
            raise RuntimeError(entry["because"])
        return entry["value"]

    def _validate(self, _: object) -> None:
        if "fails" in self._now:
            raise RuntimeError(self._now["because"])

    def _approves(self, _: Question) -> bool:
        return self._left[0].get("fails") != "declined"
