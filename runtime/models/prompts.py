"""From the machine's request to the call that a model gets."""

from collections.abc import Iterable

from calculus.attachments import attached_to, bare
from calculus.builtins import MAX_TOKENS
from calculus.syntax.signatures import TEXT
from cek.requests import Ask, message
from cek.values.kinds import Tool
from runtime.models import schemas
from runtime.models.calls import Call, DeclaredTool
from runtime.models.endpoints import Endpoint

MALFORMED = "the provider could not hold it to the schema"


def call_of(ask: Ask, endpoint: Endpoint, repairs: Iterable[tuple[str, str]] = ()) -> Call:
    """`repairs` holds each earlier reply that was no answer, with the reason."""
    agent, messages = ask.agent, ask.messages
    if files := attached_to(ask.system):  # no provider takes them there
        messages = [{**message("user", "These files belong to your instructions."), "files": list(files)}, *messages]
    for reply, why in repairs:
        if why == MALFORMED:  # the provider's own slip, so the same request is sent again
            continue
        complaint = f"That reply cannot be used: {why}. Answer again with only JSON that fits the schema."
        messages = [*messages, message("assistant", reply), message("user", complaint)]
    is_free = ask.answer == TEXT and not agent.validator
    tools = [_declared(tool) for tool in agent.tools]
    schema = None if ask.answer is None or is_free else schemas.answer_schema(ask.answer)
    return Call(
        ask.id, agent.name, endpoint, bare(ask.system), messages, agent.max_tokens or MAX_TOKENS, agent.temperature,
        tools, ask.may_use_tools, schema, agent.effort, agent.extra,
    )  # fmt: skip


def _declared(tool: Tool) -> DeclaredTool:
    parameters = schemas.tool_schema(tool) if tool.schema is None else tool.schema
    return {"name": tool.name, "description": tool.description, "parameters": parameters}
