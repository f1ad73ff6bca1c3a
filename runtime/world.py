"""This process's world: the providers, Python functions and MCP servers that carry out what a run needs."""

import os
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import partial
from time import perf_counter
from typing import TYPE_CHECKING, Any, assert_never

from attrs import define, field

from calculus.diagnostics import LampiError, error, install_hint
from calculus.source import NOWHERE, Span
from cek.requests import Answer, Completion, Data, Fault, Tool
from cek.values.data import to_json
from runtime.driver import Company, Ending
from runtime.journal.records import Log
from runtime.keys import redact, secrets
from runtime.models.calls import Call, Reply
from runtime.models.endpoints import Endpoint
from runtime.policy.policy import Invoke, Question, Send, Sleep
from runtime.tools.python import KEY, Function, Target, adapt, locate, plain

if TYPE_CHECKING:
    from runtime.models.providers import Providers
    from runtime.threads import Threads
    from runtime.tools.mcp import Server

_INSTANT, _PROOF = 0.0005, 16
"""A plain function that has taken under so many seconds so many times in a row counts as instant."""
_REMEMBERED = 1000
_SCALARS = frozenset({str, int, bool, type(None)})


@define(eq=False)
class _Python:
    """A user's function. `finish` and `fail` turn what it returns or raises into a result."""

    function: Function
    finish: Callable[[Any, Any], Any]
    fail: Callable[[Any, BaseException], Any]
    awaits: bool = False
    keyed: bool = False
    streak: int = 0


@define(eq=False)
class LocalWorld:
    """A plain function is called in place if nothing else could go on meanwhile, and otherwise on a thread."""

    log: Log = field(factory=Log)
    run: str = ""
    folder: str = field(factory=os.getcwd)
    """Where the run began."""
    trusted: Collection[str] = ()
    model: Function | None = None
    tools: Mapping[str, Function] = field(factory=dict)
    approve: Function | None = None
    lent_providers: "Providers | None" = None
    may_block: bool = True
    """False on an event loop that is someone else's."""
    direct: dict[Tool, Function] | None = None
    """The machine's table of tools that it may call itself."""
    calling: bool = field(default=False, init=False)
    """Whether a user's function is being called in place."""
    _causes: dict[str, BaseException] = field(factory=dict, init=False)
    _bound: dict[Tool, _Python | Target] = field(factory=dict, init=False)
    _functions: dict[object, _Python] = field(factory=dict, init=False)
    _servers: "dict[object, Server]" = field(factory=dict, init=False)
    _providers: "Providers | None" = field(default=None, init=False)
    _threads: "Threads | None" = field(default=None, init=False)

    def connect(self, endpoint: Endpoint, span: Span = NOWHERE) -> "Providers":
        providers = self.lent_providers or self._providers
        if providers is None:
            from runtime.models.providers import Providers

            providers = self._providers = Providers(self.trusted)
        providers.connect(endpoint, span)
        return providers

    def bind(self, tool: Tool) -> _Python | Target:
        """Raises LampiError if the tool's function or server is not to be had."""
        if tool not in self._bound:
            if len(self._bound) > _REMEMBERED:  # a loop may make a new tool on every turn
                self._bound.clear()
            self._bound[tool] = self._find(Target.of(tool, self.folder), tool.span)
        return self._bound[tool]

    def _find(self, target: Target, span: Span = NOWHERE) -> _Python | Target:
        if target.mcp:
            from importlib.util import find_spec
            from shutil import which

            if find_spec("mcp") is None:
                raise error("config", f"the tool `{target.name}` needs a package", span, install_hint("mcp"))
            command = target.mcp[0]
            if not which(os.path.join(target.folder or "", command) if os.path.dirname(command) else command):
                raise error(
                    "config", f"the tool `{target.name}` needs the command `{command}`, which is not found", span
                )
            return target
        name, key = target.python or "", (target.name, target.python, target.folder, str(target.shape))
        if key not in self._functions:
            try:
                found = self.tools[name] if name in self.tools else locate(name, target.folder)
                function, keyed = adapt(found, target.shape)
            except (Exception, SystemExit) as problem:
                said = str(problem) if type(problem) in (LookupError, TypeError) else _described(problem)
                hint = "a module is looked for beside the program, then on Python's path"
                message = f"the tool `{target.name}` cannot use `{name}`: {said}"
                raise error("config", message, span, hint if isinstance(problem, ImportError) else "") from problem
            fail = partial(self._tool_failed, target.name)
            self._functions[key] = _Python(function, _tool_result, fail, _awaits(found), keyed)
        return self._functions[key]

    def perform(self, effect: Send | Invoke | Sleep | Question, company: Company) -> Any:
        if isinstance(effect, Invoke):
            use = effect.use
            bound = self._bound.get(use.tool) or self.bind(use.tool)
            if isinstance(bound, Target):
                return partial(self._mcp, bound, use.id, use.argument)
            if bound.streak >= _PROOF and self.direct is not None and not (bound.keyed or use.tool.approval):
                self._hand_over(use.tool, bound)
            return self._call(bound, use.id, use.argument, company, use.tool.readonly)
        if isinstance(effect, Send):
            call = effect.call
            if self.model:
                model = self._functions.get("model") or self._stand_in("model", self.model)
                return self._call(model, call, call, company, True)
            listener = partial(self.log.tell, "text", effect.ask) if self.log.on_event else None
            return partial(self.connect(call.endpoint).send, call, listener)
        if isinstance(effect, Sleep):
            from asyncio import sleep

            return partial(sleep, min(effect.seconds, 1e9))
        if isinstance(effect, Question):
            return self.approve and self._call(self._stand_in("approve", self.approve), effect, effect, company, False)
        assert_never(effect)

    async def invoke(self, target: Target, id: str, argument: Data) -> Completion:
        """One call of a tool, for a driver that is somewhere else."""
        bound = self._find(target)
        if isinstance(bound, Target):
            return await self._mcp(bound, id, argument)
        completion: Completion = await self._call(bound, id, argument, Company.TIMERS, False)()
        return completion

    def cause_of(self, ending: Ending) -> BaseException | None:
        """What a Python function raised, if that ended the run."""
        return self._causes.get(ending.request or ending.error.message) if ending.error else None

    async def close(self) -> None:
        if self._threads:
            self._threads.close()
        if self._providers:
            await self._providers.close()
        while self._servers:
            await self._servers.popitem()[1].close()

    def _stand_in(self, role: str, function: Function) -> _Python:
        if role not in self._functions:
            finish, fail = (_model_result, self._model_failed) if role == "model" else (_decision, _no_decision)
            self._functions[role] = _Python(function, finish, fail, _awaits(function))
        return self._functions[role]

    def _hand_over(self, tool: Tool, bound: _Python) -> None:
        """Let the machine call an instant tool itself, until it turns out slow and would gain from overlap."""
        direct, function = self.direct, bound.function
        assert direct is not None

        def in_place(argument: Data) -> Data:
            start = perf_counter()
            try:
                value = function(argument)
                return value if type(value) in _SCALARS else plain(value)
            except (Exception, SystemExit) as problem:
                fault: Fault = bound.fail("", problem)
                self._remember(fault.message, problem)  # such a call has no id
                return fault
            finally:
                if perf_counter() - start > _INSTANT:
                    bound.streak = 0
                    del direct[tool]

        if len(direct) < _REMEMBERED:
            direct[tool] = in_place

    def _call(self, python: _Python, subject: Any, argument: Any, company: Company, harmless: bool) -> Any:
        function = python.function
        if python.keyed:
            from hashlib import sha256

            function = partial(function, **{KEY: sha256(f"{self.run} {subject}".encode()).hexdigest()[:32]})
        if python.awaits:
            return partial(self._await, python, subject, function, argument)
        # An instant function that changes nothing cannot be waiting for another branch to act.
        instant = harmless and company is Company.CALLS and python.streak >= _PROOF
        if not (self.may_block and (company is Company.NONE or instant)):
            return partial(self._on_thread, python, subject, function, argument)
        self.calling = True
        try:
            return self._timed(python, subject, function, argument, (Exception, SystemExit))
        finally:
            self.calling = False

    def _timed(self, python: _Python, subject: Any, function: Function, argument: Any, caught: Any) -> Any:
        start = perf_counter()
        try:
            value = function(argument)
            if hasattr(value, "__await__"):
                python.streak = 0
                return partial(self._await, python, subject, lambda awaitable: awaitable, value)
            python.streak = python.streak + 1 if perf_counter() - start < _INSTANT else 0
            return python.finish(subject, value)
        except caught as problem:
            python.streak = 0
            return python.fail(subject, problem)

    async def _on_thread(self, python: _Python, subject: Any, function: Function, argument: Any) -> Any:
        if self._threads is None:
            from runtime.threads import Threads

            self._threads = Threads()
        result = await self._threads.call(self._timed, python, subject, function, argument, BaseException)
        return await result() if type(result) is partial else result

    async def _await(self, python: _Python, subject: Any, start: Callable[[Any], Awaitable[Any]], argument: Any) -> Any:
        try:
            return python.finish(subject, await start(argument))
        except BaseException as problem:
            from asyncio import CancelledError, current_task

            task = None if isinstance(problem, GeneratorExit | KeyboardInterrupt) else current_task()
            if task is None or (isinstance(problem, CancelledError) and task.cancelling()):
                raise
            return python.fail(subject, problem)

    async def _mcp(self, target: Target, id: str, argument: Data) -> Completion:
        from runtime.tools.mcp import Server

        assert target.mcp
        key = target.folder, *target.mcp
        if key not in self._servers:
            self._servers[key] = Server(target.mcp, target.folder)
        await self._servers[key].open(target.name)
        try:
            return Answer(await self._servers[key].call(target, argument))
        except Exception as problem:
            return self._tool_failed(target.name, id, problem)

    def _remember(self, id: str, problem: BaseException) -> None:
        self._causes[id] = problem
        if len(self._causes) > _REMEMBERED:
            del self._causes[next(iter(self._causes))]

    def _tool_failed(self, name: str, id: str, problem: BaseException) -> Fault:
        self._remember(id, problem)
        return Fault("tool", f"the tool `{name}` failed: {_described(problem)}")

    def _model_failed(self, call: Call, problem: BaseException) -> Reply:
        self._remember(call.id, problem)
        return Reply(_described(problem), stop="error")


def _awaits(function: Function) -> bool:
    from inspect import iscoroutinefunction

    return iscoroutinefunction(function) or iscoroutinefunction(type(function).__call__)


def _described(problem: BaseException) -> str:
    text = problem.diagnostic.message if isinstance(problem, LampiError) else str(problem)
    return redact(f"{type(problem).__name__}: {text}".removesuffix(": "), secrets())


def _tool_result(id: str, value: object) -> Answer:
    return Answer(plain(value))


def _model_result(call: Call, value: object) -> Reply:
    if isinstance(value, str):
        return Reply(value)
    if isinstance(value, Reply):
        return value
    if call.schema is None:
        raise TypeError(f"the model's function must give a text or a Reply, and gave a `{type(value).__name__}`")
    return Reply(to_json(plain(value)))


def _decision(question: Question, value: object) -> bool | None:
    """Only True approves: the text "no" must not."""
    return value if isinstance(value, bool) else None


def _no_decision(question: Question, problem: BaseException) -> LampiError:
    return error("config", f"asking for approval of `{question.tool}` failed: {_described(problem)}")
