"""When two requests are the same, so that the answer to one may stand for the other."""

from collections.abc import Mapping
from hashlib import blake2b

from calculus.attachments import files_in
from calculus.data import Data
from cek.requests import Ask, Request, Timer, Use
from cek.values.data import to_json
from cek.values.kinds import Tool
from runtime.journal.records import Change
from runtime.models.prompts import call_of
from runtime.models.schemas import schema
from runtime.options import Options
from runtime.policy.routes import endpoint_of


def fingerprint(request: Ask | Use, options: Options) -> str:
    """A digest of all that an answer depends on, and not of the request's place in the program.

    For a model, that is who answers and the whole call. A simulated answer never stands for a real one.
    """
    if isinstance(request, Ask):
        _id, *call = call_of(request, endpoint_of(request.agent, options)).to_data()
        parts: Data = [options.simulate, options.own_model, call]
    else:
        tool = request.tool
        made_up, server = options.simulates(tool), tool.server and tool.server.settings()
        parts = [made_up, tool.name, tool.python, server, schema(tool.result), request.argument]
    return _digest(parts)


def change_of(use: Use, version: str | None) -> Change:
    """What makes two calls the same change to the world. It is less than `fingerprint`, so no edit hides a repeat."""
    tool = use.tool
    argument = _digest(in_one_spelling(use.argument), sort=True)
    return Change(argument, tool.name, tool.python, version if tool.python else None)


def in_one_spelling(data: Data) -> Data:
    """A model or an export may write `5.0` for `5`, and `null` for a field that it left out before."""
    if isinstance(data, float) and data.is_integer():
        return int(data)
    if isinstance(data, Mapping):
        return {name: in_one_spelling(item) for name, item in data.items() if item is not None}
    return [in_one_spelling(item) for item in data] if isinstance(data, list | tuple) else data


def key_of(tool: Tool) -> str:
    """Under this name a run records a tool's version."""
    return f"{tool.name} {tool.python}"


def _digest(data: Data, sort: bool = False) -> str:
    whole = to_json([data, [file.digest for file in files_in(data)]], ascii=True, sort=sort)
    return blake2b(whole.encode(), digest_size=16).hexdigest()


def identity(request: Ask | Use) -> str:
    """The fingerprint, among requests that have the same options."""
    return fingerprint(request, Options())


def is_same_call(one: Request, other: Request) -> bool:
    """For two requests of one run, which have the same options."""
    if isinstance(one, Timer) or isinstance(other, Timer):
        return False
    return identity(one) == identity(other)
