"""What every builder is, and the two that the others are made from: `>>` and `Tool`."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial, reduce
from os import PathLike
from typing import TYPE_CHECKING, Any, TypeAlias, Unpack

from attrs import astuple, define, evolve, field

from calculus import limits
from calculus.diagnostics import LampiError, error
from calculus.program import Program
from calculus.servers import ADDRESS
from calculus.source import NOWHERE, Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.printer import show_program
from lampi.running import runs
from lampi.running.interrupts import name_in
from lampi.running.options import CheckOptions, ResumeOptions, RunOptions, VerifyOptions, as_data
from lampi.running.result import Result
from lampi.running.sources import from_stored, from_text
from lampi.teams import functions
from lampi.teams.draft import Draft
from lampi.teams.functions import ANYTHING, ToolTypes
from lampi.teams.handovers import Handovers, Named, Source
from lampi.teams.servers import server_settings
from lampi.teams.snapshots import WhileUnchanged
from runtime.runs import Run
from runtime.tools.adapting import lend
from runtime.tools.parameters import name_of, summary_of
from runtime.tools.python import Function
from runtime.tools.python_types import PythonType

if TYPE_CHECKING:
    from calculus.check.report import Report
    from lampi.running.batches import Batch, Listener
    from lampi.running.streams import Stream
    from proofs.explore import Verdict

Part: TypeAlias = "Step | Function"


@define(eq=False, kw_only=True)
class Step(ABC):
    """A function from an input to a result. Calling it builds a lampi program, checks that, and runs it."""

    name: str = field(default="", repr=False)
    """What a team calls it."""
    description: str = field(default="", repr=False)
    """What it is good at, for whoever hands out the work."""
    span: Span = field(default=NOWHERE, repr=False)

    @abstractmethod
    def term(self, draft: Draft) -> t.Term:
        """The function that this stands for. Builders reach it through `build`."""

    @property
    def answer_field(self) -> str | None:
        """Where the result is a record about an answer, the field that holds the answer."""
        return None

    @property
    def answers_text(self) -> bool:
        return self.answer_field is not None

    @property
    def answers_anything(self) -> bool:
        """Whether the answer is that of a function with no return hint, and so a `Json`."""
        return False

    @property
    def states_its_answer(self) -> bool:
        """Whether its answer's type is known, whatever that of its input is."""
        return self.answers_text

    @property
    def as_source(self) -> Source | None:
        """Where its answer comes from, if that is known."""
        return None

    def read_hints(self) -> None:
        """Look at any Python types of its own, and keep what `term` needs of them."""
        return

    @property
    def core(self) -> "Step":
        """The step that gets the input, under any wrappers."""
        return self

    def build(self, draft: Draft) -> t.Term:
        with draft.within(self.span, draft.memory):
            return self.term(draft)

    def answering(self, draft: Draft) -> t.Term:
        """The function that gives the answer alone."""
        whole = self.build(draft)
        return draft.then(whole, draft.getter(self.answer_field)) if self.answer_field else whole

    def speaking(self, draft: Draft) -> t.Term:
        """The function that gives the answer as a text."""
        answer = self.answering(draft)
        return answer if self.answers_text else draft.then(answer, draft.use("show"))

    def choosing(self, draft: Draft) -> t.Term:
        """The function that answers a question with one of the variable `options`."""
        return draft.use("choose", self.speaking(draft), draft.var("options"))

    def shaped(self, value: Any) -> Any:
        """A run's value, which is JSON data, as a Python caller expects it."""
        return value

    def refusal(self, message: str, hint: str = "") -> LampiError:
        return error("config", message, self.span, hint)

    def __rshift__(self, after: Part) -> "Compose":
        return Compose(self, after)

    def __rrshift__(self, before: Function) -> "Compose":
        return Compose(before, self)

    def __call__(self, input: object = None, **options: Unpack[RunOptions]) -> Any:
        """The value of a run. Takes the options of `lampi.run`. What a Python function raised is raised again."""
        result = self.run(input, **options)
        if result.error and result.error.kind == "tool" and result.cause:
            raise result.cause
        if result.error and (result.status == "stopped" or result.error.kind == "provider"):
            raise name_in(LampiError(result.error), "run", result.run, "team.resume") from result.cause
        return self.shaped(result.value)

    def run(self, input: object = None, **options: Unpack[RunOptions]) -> Result:
        return runs.unless_interrupted(runs.finish(self._start(input, options)))

    async def arun(self, input: object = None, **options: Unpack[RunOptions]) -> Result:
        return await runs.afinish(self._start(input, options))

    def resume(self, run: str | None = "last", **options: Unpack[ResumeOptions]) -> Result:
        """Go on with a run of this team, lending it the Python functions again."""
        return runs.unless_interrupted(runs.finish(self._reopen(run, options)))

    async def aresume(self, run: str | None = "last", **options: Unpack[ResumeOptions]) -> Result:
        from lampi.running.streams import let_stop

        await let_stop(run)
        return await runs.afinish(self._reopen(run, options))

    def stream(self, input: object = None, **options: Unpack[RunOptions]) -> "Stream":
        """`arun`, for `async for`: each `Event`, and last the `Result`."""
        from lampi.running.streams import Stream

        return Stream(partial(self._start, input, options))

    def stream_resume(self, run: str | None = "last", **options: Unpack[ResumeOptions]) -> "Stream":
        from lampi.running.streams import Stream

        return Stream(partial(self._reopen, run, options), resumes=run)

    def batch(
        self, inputs: Iterable[object], *, on_result: "Listener | None" = None, **options: Unpack[RunOptions]
    ) -> list[Result]:
        """`lampi.batch`: a run for each input, several at once, under one budget."""
        return self._batch(inputs, on_result, options).finish(from_stored, "team")

    async def abatch(
        self, inputs: Iterable[object], *, on_result: "Listener | None" = None, **options: Unpack[RunOptions]
    ) -> list[Result]:
        return await self._batch(inputs, on_result, options).afinish(from_stored, "team")

    def resume_batch(
        self, batch: str | None = "last", *, on_result: "Listener | None" = None, **options: Unpack[ResumeOptions]
    ) -> list[Result]:
        return self._reopen_batch(batch, on_result, options).finish(from_stored, "team")

    async def aresume_batch(
        self, batch: str | None = "last", *, on_result: "Listener | None" = None, **options: Unpack[ResumeOptions]
    ) -> list[Result]:
        return await self._reopen_batch(batch, on_result, options).afinish(from_stored, "team")

    def verify(self, input: object = None, **options: Unpack[VerifyOptions]) -> "Verdict":
        from proofs.explore import verify

        return verify(self.program(), input=as_data(self._given(input), "the input"), **options)

    def check(self, input: object = "", **options: Unpack[CheckOptions]) -> "Report":
        return runs.check(self.program(), self._given(input), **options)

    def source(self) -> str:
        """The team as lampi source."""
        return self._drafted()[0]

    def program(self) -> Program:
        return from_text(self.source())

    def _drafted(self) -> tuple[str, dict[str, Function]]:
        """Its source, and the Python functions behind its tools."""
        return _DRAFTS.get(self, self._draft)

    def _draft(self) -> tuple[str, dict[str, Function]]:
        for step in steps_in(self):  # first, since the user's code must not run with the room to recurse deeply
            step.read_hints()
        return self._printed()

    @limits.deep_if_need_be
    def _printed(self) -> tuple[str, dict[str, Function]]:
        draft = Draft(handovers=Handovers(Source() if isinstance(self, Tool | Compose) else None, self.as_source))
        return show_program(draft.program(self.build(draft))), draft.functions

    def _given(self, input: object) -> object:
        """An object is written as the function that gets it will read it, with its aliases."""
        first = self.core
        return first.types.written(input) if isinstance(first, Tool) else input

    def _start(self, input: object, options: RunOptions) -> Run:
        text = self._lend(options)
        return runs.start(from_text(text), () if input is None else self._given(input), options, from_stored)

    def _reopen(self, run: str | None, options: ResumeOptions) -> Run:
        self._lend(options)
        return runs.reopen(run, options, from_stored)

    def _batch(self, inputs: Iterable[object], on_result: "Listener | None", options: RunOptions) -> "Batch":
        from lampi.running.batches import Batch, numbered

        text = self._lend(options)
        given: dict[int, object] = {}
        for number, input in numbered(inputs).items():
            try:
                given[number] = () if input is None else self._given(input)
            except LampiError as problem:  # it alone is rejected
                given[number] = problem.diagnostic
        return Batch.of(from_text(text), given, options, on_result)

    def _reopen_batch(self, batch: str | None, on_result: "Listener | None", options: ResumeOptions) -> "Batch":
        from lampi.running.batches import Batch

        self._lend(options)
        return Batch.reopen(batch, options, from_stored, on_result)

    def _lend(self, options: RunOptions | ResumeOptions) -> str:
        """Add its Python functions to the options, and give its source."""
        text, own_functions = self._drafted()
        options["tools"] = {**own_functions, **(options.get("tools") or {})}
        return text


_DRAFTS = WhileUnchanged[tuple[str, dict[str, Function]]](Step)


def steps_in(whole: Step) -> Iterator[Step]:
    """Itself and all that it is made of, each once."""
    todo: list[object] = [whole]
    seen: set[Step] = set()
    while todo:
        found = todo.pop()
        if type(found) is dict:
            todo += found.values()
        elif type(found) is list or type(found) is tuple:
            todo += found
        elif isinstance(found, Step) and found not in seen:
            seen.add(found)
            todo += astuple(found, recurse=False)
            yield found


def step_of(part: Part) -> Step:
    """A plain function becomes a tool."""
    if isinstance(part, Step):
        return part
    if isinstance(part, type) and issubclass(part, Step):
        raise error("config", f"`{part.__name__}` is a class", hint=f"write `{part.__name__}(…)`")
    if not callable(part):
        hint = "give the steps one by one, as in `Par(a, b)` or `Compose(*steps)`" if isinstance(part, list) else ""
        raise error("config", f"expected an agent, a pattern or a function, but found {part!r:.60}", hint=hint)
    return Tool(name_of(part), part)


def optional_step(part: "Part | None") -> Step | None:
    return None if part is None else step_of(part)


def label(step: Step) -> str:
    return step.name or step.core.name or type(step).__name__.lower()


@define(eq=False)
class Wrapper(Step):
    """A step that answers as the one inside it does."""

    agent: Step = field(converter=step_of)

    @property
    def answers_text(self) -> bool:
        return self.agent.answers_text

    @property
    def answers_anything(self) -> bool:
        return self.agent.answers_anything

    @property
    def core(self) -> Step:
        return self.agent.core

    def shaped(self, value: Any) -> Any:
        return value if self.agent.answer_field else self.agent.shaped(value)


@define(eq=False, init=False, repr=False)
class Compose(Step):
    """Each stage gets the answer of the one before. Also written `a >> b`."""

    stages: tuple[Step, ...]

    def __init__(self, *stages: Part, **labels: Any) -> None:
        self.__attrs_init__(tuple(step_of(stage) for stage in stages), **labels)
        if not stages:
            raise self.refusal("a pipeline needs at least one stage")

    def _flat(self) -> list[Step]:
        flat: list[Step] = []
        todo: list[Step] = [self]
        while todo:
            step = todo.pop()
            if isinstance(step, Compose):
                todo += reversed(step.stages)
            else:
                flat.append(step)
        return flat

    @property
    def answer_field(self) -> str | None:
        return self.stages[-1].answer_field

    @property
    def answers_text(self) -> bool:
        return self.stages[-1].answers_text

    @property
    def answers_anything(self) -> bool:
        return self.stages[-1].answers_anything

    @property
    def as_source(self) -> Source | None:
        return self.stages[-1].as_source

    @property
    def core(self) -> Step:
        return self._flat()[0].core

    def shaped(self, value: Any) -> Any:
        return self.stages[-1].shaped(value)

    def term(self, draft: Draft) -> t.Term:
        *earlier, final = self._flat()
        terms, untyped_input, source = [], draft.untyped, draft.handovers.source
        for stage in earlier:
            draft.handovers.source = source if isinstance(stage, Tool) else None
            terms.append(stage.answering(draft))
            draft.untyped &= not stage.states_its_answer
            source = stage.as_source
        draft.handovers.source = source if isinstance(final, Tool) else None
        terms.append(final.build(draft))
        draft.untyped |= untyped_input  # for any step beside this one
        return reduce(draft.then, terms)

    def __repr__(self) -> str:
        return " >> ".join(map(repr, self._flat()))


@define(eq=False)
class Tool(Step):
    """A Python function, as a step or for an agent's `tools`. `function` may also be "module:function".

    Its types come from `takes` and `returns`, or its annotations. With neither, it takes and gives anything.
    """

    name: str = field()
    function: Function | str | None = None
    takes: Any = field(default=None, kw_only=True)
    returns: Any = field(default=None, kw_only=True)
    mcp: Sequence[str | PathLike[str]] | None = field(default=None, kw_only=True)
    url: str | None = field(default=None, kw_only=True, repr=False)
    env: Sequence[str] | None = field(default=None, kw_only=True, repr=False)
    headers: Mapping[str, str] | None = field(default=None, kw_only=True, repr=False)
    readonly: bool = field(default=False, kw_only=True)
    idempotent: bool = field(default=False, kw_only=True)
    approval: bool = field(default=False, kw_only=True)
    human: bool = field(default=False, kw_only=True)
    _types: ToolTypes | None = field(default=None, init=False, repr=False)

    def __attrs_post_init__(self) -> None:
        if not isinstance(self.name, str) or (self.function is not None) + bool(self._address) + self.human != 1:
            problem = "a tool needs a name, and either a function or an MCP server, unless it is `human`"
            raise self.refusal(problem, 'Tool("count", count)')

    def read_hints(self) -> None:
        self._types = ToolTypes.of(self.function, self.takes, self.returns)

    @property
    def types(self) -> ToolTypes:
        return self._types or ToolTypes.of(self.function, self.takes, self.returns)

    @property
    def answers_text(self) -> bool:
        return self.types.gives.signature == s.TEXT

    @property
    def _address(self) -> dict[str, object]:
        """Of its MCP server, if it has one."""
        given = {name: value for name in ADDRESS if (value := getattr(self, name)) is not None}
        return server_settings(given, self.span) if given else {}

    @property
    def answers_anything(self) -> bool:
        return self.types.gives is ANYTHING

    @property
    def states_its_answer(self) -> bool:
        return not self.answers_anything

    @property
    def as_source(self) -> Source | None:
        return Source(self, self.types.gives)

    def term(self, draft: Draft) -> t.Term:
        handovers, typed, stated = draft.handovers, self.types.function, self.types.takes
        source, handovers.source = handovers.source, None
        gives, use = handovers.give(self, self.types.gives, self.answers_anything), ""
        if typed and source and not stated:
            if source.gives and typed.spreads(source.gives):
                stated = functions.Stated(source.gives.signature)
            elif source.tool and (remaking := typed.remaking(source.gives)):
                typed, use = remaking, " remade"
        if typed:
            handovers.take(typed.function, source, remakes=bool(use))
        elif isinstance(self.function, str):
            handovers.take(Named(self.function, draft.span.source.name), source)
        if typed is None or stated:
            takes = stated.signature if stated else self.types.argument
            term = functions.admitting(draft, self, self.name, takes, self._spread(draft, takes, gives))
        elif exactly := typed.exactly:
            tool = self._declared(draft, f"step{use}", exactly, gives, typed.whole(gives))
            term = functions.admitting(draft, self, self.name, exactly, tool)
        else:
            tool = self._declared(draft, f"any{use}", s.TEXT, gives, typed.listed(gives))
            term = functions.listing(draft, tool, typed.at_least(surely=not draft.untyped))
        draft.untyped |= self.answers_anything
        return term

    def offered(self, draft: Draft) -> t.Term:
        """The tool as a model calls it, with its parameters by name. A model can read any result."""
        unstated = isinstance(self.function, str) and not self.returns
        return self._spread(draft, self.types.argument, ANYTHING if unstated else self.types.gives)

    def giving(self, result: s.Signature) -> "Tool":
        """A copy with that result, for which no hint has to be read again."""
        copy = evolve(self, returns=result)
        copy._types = evolve(self.types, gives=functions.Stated(result))
        return copy

    def _spread(self, draft: Draft, takes: s.Signature, gives: PythonType) -> t.Term:
        if not callable(self.function):
            return self._declared(draft, "offer", takes, gives, self.function)
        python = lend(self.function, gives, self.types.takes)
        return self._declared(draft, "offer", takes, gives, python, summary_of(self.function))

    def _declared(
        self, draft: Draft, use: str, takes: s.Signature, gives: PythonType, python: object, summary: str = ""
    ) -> t.Term:
        flags = {flag: True for flag in ("readonly", "idempotent", "approval", "human") if getattr(self, flag)}
        settings = {"python": python, **self._address, "description": self.description or summary or None, **flags}
        with draft.within(self.span, draft.memory):
            return draft.tool((self, use, takes, gives.signature), self.name, takes, gives.signature, **settings)
