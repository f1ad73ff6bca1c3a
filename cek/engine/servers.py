"""How the tools of an MCP server become an agent's own.

Only the server knows them, and the machine does no I/O. So an agent's loop begins with one more call of a tool for each
of its servers: the server's `lister`, which changes nothing and gives the names, descriptions and schemas. That answer
is recorded like any other, so a replay, a resume and a workflow on Temporal see the tools that the run saw.
"""

import json
from collections.abc import Callable
from functools import partial
from typing import TypedDict, cast

from attrs import evolve

from calculus.servers import Problem, Server, among, covers, server_problem
from calculus.source import Span
from calculus.syntax import signatures as s
from cek.engine.operations import Apply
from cek.requests import Answer
from cek.values.data import to_data
from cek.values.failures import Failure
from cek.values.kinds import Action, Agent, Composition, Primitive, Tool, Value, known

LISTER = "tools/list"
_LISTING = s.ListOf(s.RecordOf((("name", s.TEXT), ("description", s.TEXT), ("schema", s.TEXT))))
_ARGUMENTS = s.RecordOf((), True)  # it is for the server to hold them to its schema
_ANY_TOOL = "any_tool"


class Listed(TypedDict):
    """A tool, under the server's own name for it. The schema of its arguments is JSON text."""

    name: str
    description: str
    schema: str


def server_of(value: Value) -> Server:
    """A field that is `None` counts as left out."""
    data = to_data(value)
    if not isinstance(data, dict):
        raise Failure("config", 'a server is a record, such as `{mcp: ["python", "server.py"]}`', fatal=True)
    settings = {name: part for name, part in data.items() if part is not None}
    if problem := server_problem(settings):
        message, hint = problem
        raise Failure("config", message, hint=hint, fatal=True)
    return Server.of(settings)


def lister(server: Server, span: Span) -> Tool:
    return Tool(LISTER, s.TupleOf(()), _LISTING, span, server=server, lists=True, readonly=True)


def changes_world(server: Server) -> bool:
    """Or may have to ask a person."""
    return bool(server.approval) or not covers(server.readonly, server.only)


def with_listings(enter: Callable[[Value], Action], argument: Value) -> Action:
    """Enter a loop of the kernel, once the agent that its argument starts with has the tools of all its servers."""
    agent, *_ = cast(tuple[Agent, ...], argument)
    if not agent.servers:
        return enter(argument)
    take = Primitive(agent.name, partial(_take_listing, enter), 2, (argument,))
    return Apply(Composition(lister(agent.servers[0], agent.span), take), None)


def _take_listing(enter: Callable[[Value], Action], argument: Value, listing: Value) -> Action:
    agent, *rest = cast(tuple[Agent, ...], known(argument))
    server, *later = agent.servers
    tools = {tool.name: tool for tool in agent.tools}
    for listed in cast(list[Listed], to_data(listing)):
        tool = offered(server, listed, agent.span)
        if tools.setdefault(tool.name, tool) is not tool:
            message, hint = namesake_problem(agent, server, tool.name)
            raise Failure("config", message, hint=hint, fatal=True)
    return with_listings(enter, (evolve(agent, tools=tuple(tools.values()), servers=tuple(later)), *rest))


def namesake_problem(agent: Agent, server: Server, name: str) -> Problem:
    hint = f"give the server `{server.address}` a `prefix`, or leave the tool out with `only`"
    return f"`{agent.name}` has two tools named `{name}`", hint


def offered(server: Server, listed: Listed, span: Span) -> Tool:
    """What a server says of its own tools is only a hint, so their flags come from the program alone."""
    name = listed["name"]
    try:
        schema = json.loads(listed["schema"])
    except ValueError:
        raise Failure("config", f"the schema of the tool `{name}` is not JSON", fatal=True) from None
    return Tool(
        server.prefix + name,
        _ARGUMENTS,
        s.TEXT,
        span,
        listed["description"],
        server=server,
        schema=schema,
        readonly=among(name, server.readonly),
        idempotent=among(name, server.idempotent),
        approval=among(name, server.approval),
    )


def assumed_listing(lister: Tool) -> Answer:
    """For a driver that starts no server: the tools that the program names, and one that stands for any other."""
    server = lister.server
    assert server
    names = [name for name in server.names if among(name, server.only)]
    if server.only is True:
        names.append(f"{_ANY_TOOL}_of_{server.address}")
    return Answer([{"name": name, "description": "", "schema": '{"type": "object"}'} for name in names])
