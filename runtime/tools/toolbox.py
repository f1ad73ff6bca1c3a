"""The tools of one run or one worker. Each is looked up once."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from importlib import import_module
from itertools import starmap
from typing import TypeAlias

from attrs import define, evolve, field, frozen

from calculus.data import Data
from calculus.diagnostics import Label, LampiError, error
from calculus.source import NOWHERE, Span
from cek.engine.servers import Listed
from cek.requests import Answer, Completion, Fault
from cek.values.kinds import Tool
from runtime.effects import Await, OtherWork
from runtime.tools.calling import Callee, Caller, in_words, is_async
from runtime.tools.locating import locate
from runtime.tools.mcp.launch import require
from runtime.tools.mcp.servers import Servers
from runtime.tools.neighbours import Neighbours
from runtime.tools.python import Function, OfAnObject, plain
from runtime.tools.target import Target

_MOST_BOUND = 1000
_Named: TypeAlias = tuple[str, str | None]
"""A function, by a `python` setting and the folder of the file that has it."""


@frozen
class PythonTool:
    name: str
    function: Function
    """It takes the tool's argument whole, and the key by name if it wants one."""
    wants_key: bool
    callee: Callee[str]
    """If the function wants a key, this takes a pair of the argument and the key."""


Bound = PythonTool | Target
"""A tool that is ready to call. A `Target` is one of an MCP server."""


@define(eq=False)
class Toolbox:
    caller: Caller
    folder: str
    """Where the run began."""
    functions: Mapping[str, Function]
    """Those that the user handed in, by the `python` setting that names them."""
    neighbours: Neighbours | None = None
    """A worker serves many programs, so it is told with each call instead."""
    servers: Servers = field(factory=Servers)
    _bound: dict[Tool, Bound] = field(factory=dict, init=False)
    _python: dict[object, PythonTool] = field(factory=dict, init=False)

    def bind(self, tool: Tool) -> Bound:
        """Raises LampiError if the tool's function or server is not to be had."""
        bound = self._bound.get(tool)
        if bound is None:
            if len(self._bound) > _MOST_BOUND:  # a loop may make a new tool on every turn
                self._bound.clear()
            bound = self._bound[tool] = self.find(Target.of(tool, self.folder), tool.span)
        return bound

    def find(self, target: Target, span: Span = NOWHERE, beside: tuple[_Named, ...] = ()) -> Bound:
        """For a worker, `beside` has the functions that may get the tool's result."""
        if target.server:
            require(target.server.address, target.folder, span)
            return target
        key = target.name, target.python, target.folder, str(target.shape), target.gives, beside
        if key not in self._python:
            self._python[key] = self._python_tool(target, span, beside)
        return self._python[key]

    def is_plain(self, tool: Bound) -> bool:
        """Whether it is a Python function that is not `async`."""
        return isinstance(tool, PythonTool) and not tool.callee.is_async

    def call(
        self, tool: Bound, origin: tuple[str, str], id: str, argument: Data, others: OtherWork, readonly: bool
    ) -> object:
        """A completion, or an `Await` for one. `origin` is the run and the request that make the idempotency key."""
        if not isinstance(tool, PythonTool):
            return Await(self._call_server, tool, id, argument, readonly)
        if not tool.wants_key:
            return self.caller.call(tool.callee, id, argument, others, readonly)
        from hashlib import sha256

        key = sha256(" ".join(origin).encode()).hexdigest()[:32]
        return self.caller.call(tool.callee, id, (argument, key), others, readonly)

    async def check_all(self, tools: Sequence[Tool]) -> dict[Tool, list[str]]:
        """Start the servers of some tools, all at once, and give the names that each of those tools lists.

        Raises LampiError for the first that has a fault.
        """
        from asyncio import gather

        checks = [self.check(Target.of(tool, self.folder), tool.span) for tool in tools]
        names = {}
        for tool, found in zip(tools, await gather(*checks, return_exceptions=True), strict=True):
            if isinstance(found, BaseException):
                raise found
            names[tool] = [listed["name"] for listed in found]
        return names

    async def check(self, target: Target, span: Span = NOWHERE) -> list[Listed]:
        """As `Session.check`."""
        from asyncio import to_thread

        self.find(target, span)
        await to_thread(import_module, "runtime.tools.mcp.session")  # the SDK takes a second, on someone's event loop
        try:
            return await self.servers.session(target, before_first_step=True).check(target)
        except LampiError as problem:
            raise LampiError(evolve(problem.diagnostic, labels=(Label(span),))) from None

    async def close(self) -> None:
        await self.servers.end_run()

    def _python_tool(self, target: Target, span: Span, beside: tuple[_Named, ...]) -> PythonTool:
        from runtime.tools.adapting import adapt, with_key
        from runtime.tools.handing import Takers, takers_in

        name = target.python or ""
        if self.neighbours:
            takers = Takers(partial(self.neighbours.takers, target.name))
        else:
            takers = Takers(lambda: takers_in(*starmap(self._function, beside)))
        try:
            found = self._function(name, target.folder)
            function, wants_key = adapt(found, target.shape, takers)
        except (Exception, SystemExit) as problem:
            said = str(problem) if type(problem) in (LookupError, TypeError) else in_words(problem)
            message = f"the tool `{target.name}` cannot use `{name}`: {said}"
            raise error("config", message, span, self._how_to_supply(target, problem)) from problem
        on_return = _nothing if target.gives == "nothing" else _answering(takers.try_out)
        start = partial(with_key, function) if wants_key else function
        callee = Callee(start, on_return, partial(self._fault, target.name), is_async(found))
        return PythonTool(target.name, function, wants_key, callee)

    def _function(self, name: str, folder: str | None) -> Function:
        return self.functions[name] if name in self.functions else locate(name, folder)

    def _how_to_supply(self, target: Target, problem: BaseException) -> str:
        name = target.python or ""
        if isinstance(problem, ImportError):
            return "a module is looked for beside the program, then on Python's path"
        if target.shape == "answer" or (name.isidentifier() and name not in self.functions):
            return "a team built in Python lends its own functions: `team.resume(run)`, or `team.resume_batch(batch)`"
        return ""

    async def _call_server(self, target: Target, id: str, argument: Data, readonly: bool) -> Completion:
        from asyncio import CancelledError

        session = self.servers.session(target)
        if not readonly:
            self.servers.spoil(session)
        try:
            return Answer(await session.call(target, argument))
        except CancelledError:
            self.servers.spoil(session)
            raise
        except LampiError:  # the call was not made, so the run stops, and can be resumed
            raise
        except Exception as problem:
            return self._fault(target.name, id, problem)

    def _fault(self, name: str, id: str, problem: BaseException) -> Fault:
        return Fault("tool", f"the tool `{name}` failed: {self.caller.failed(id, problem)}")


def _answering(of_an_object: OfAnObject) -> Callable[[str, object], Answer]:
    return lambda id, value: Answer(plain(value, of_an_object=of_an_object))


def _nothing(id: str, value: object) -> Answer:
    """A tool that is declared to give `()` has done its work, whatever its function returns."""
    return Answer(None)
