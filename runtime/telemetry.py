"""OpenTelemetry spans for runs, calls and tools, under its conventions for generative AI.

Each span is the current one while its work goes on. So a run hangs under the caller's span, and the spans that a tool
makes hang under the tool's.
"""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Protocol, TypeAlias, TypeVar
from urllib.parse import urlsplit

from opentelemetry import trace
from opentelemetry.trace import Span, SpanKind, StatusCode

from calculus.data import Data
from cek.requests import Answer, Cost, Fault, Message, message
from cek.values.data import to_json
from runtime.effects import Await, OtherWork
from runtime.ending import Ending
from runtime.keys import mask
from runtime.models.calls import Call, Reply

Attributes: TypeAlias = dict[str, str | int | float | None]
"""One that is None is left out."""

_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_PROVIDERS = {
    "openai-responses": "openai",
    "azure": "azure.ai.openai",
    "gemini": "gcp.gemini",
    "vertex": "gcp.vertex_ai",
    "bedrock": "aws.bedrock",
    "mistral": "mistral_ai",
    "xai": "x_ai",
}
_FINISH_REASONS = {"end": "stop", "truncated": "length", "full": "length", "refused": "content_filter"}


def is_set_up() -> bool:
    return not isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider | trace.NoOpTracerProvider)


class _Named(Protocol):
    @property
    def name(self) -> str: ...


T = TypeVar("T", bound=_Named)
ToolCall: TypeAlias = Callable[[T, tuple[str, str], str, Data, OtherWork, bool], object]
"""The type of `Toolbox.call`."""


class Telemetry:
    def __init__(self) -> None:
        self._tracer = trace.get_tracer("lampi")
        self._with_content = os.environ.get(_CONTENT, "").lower() in ("true", "span_only", "span_and_event")

    @contextmanager
    def run(self, name: str, id: str | None) -> Iterator[Callable[[Ending, Cost], None]]:
        """The span of a run. It gives the function that is told how the run ended."""
        span = self._start("invoke_workflow", name, {"gen_ai.workflow.name": name, "gen_ai.conversation.id": id})
        with _current(span):
            yield partial(_end_of_run, span)
        span.end()

    def call(self, call: Call, perform: Callable[[], object]) -> object:
        """What `perform` gives, with a span that lasts until there is a reply."""
        return self._around(self._start_call(call), perform)

    def of_tools(self, call: ToolCall[T]) -> ToolCall[T]:
        """The same function, with a span for each call."""

        def traced(
            tool: T, origin: tuple[str, str], id: str, argument: Data, others: OtherWork, readonly: bool
        ) -> object:
            span = self._start("execute_tool", tool.name, {"gen_ai.tool.name": tool.name, "gen_ai.tool.call.id": id})
            if self._with_content:
                _set_content(span, "gen_ai.tool.call.arguments", argument)
            return self._around(span, partial(call, tool, origin, id, argument, others, readonly))

        return traced

    def _around(self, span: Span, perform: Callable[[], object]) -> object:
        with _current(span):
            result = perform()
        return type(result)(self._awaited, span, result) if isinstance(result, Await) else self._end(span, result)

    async def _awaited(self, span: Span, start: Await) -> object:
        with _current(span):
            result = await start()
        return self._end(span, result)

    def _start(self, operation: str, name: str, attributes: Attributes, kind: SpanKind = SpanKind.INTERNAL) -> Span:
        given = {key: value for key, value in attributes.items() if value is not None}
        given["gen_ai.operation.name"] = operation
        return self._tracer.start_span(f"{operation} {name}", kind=kind, attributes=given)

    def _start_call(self, call: Call) -> Span:
        endpoint = call.endpoint
        attributes: Attributes = {
            "gen_ai.provider.name": _PROVIDERS.get(endpoint.provider, endpoint.provider),
            "gen_ai.agent.name": call.agent,
            "gen_ai.request.model": endpoint.model,
            "gen_ai.request.max_tokens": call.max_tokens,
            "gen_ai.request.temperature": call.temperature,
            "gen_ai.output.type": "json" if call.schema else "text",
            "server.address": urlsplit(endpoint.url).hostname,
        }
        span = self._start("chat", endpoint.model, attributes, SpanKind.CLIENT)
        if self._with_content:
            _set_content(span, "gen_ai.system_instructions", [{"type": "text", "content": call.system}])
            _set_content(span, "gen_ai.input.messages", [_message(said) for said in call.messages])
        return span

    def _end(self, span: Span, result: object) -> object:
        if isinstance(result, Reply):
            self._note_reply(span, result)
        elif isinstance(result, Fault):
            _fail(span, result.kind)
        elif isinstance(result, BaseException):
            _fail(span, type(result).__name__)
        elif isinstance(result, Answer) and self._with_content:
            _set_content(span, "gen_ai.tool.call.result", result.value)
        span.end()
        return result

    def _note_reply(self, span: Span, reply: Reply) -> None:
        if usage := reply.usage:
            span.set_attribute("gen_ai.usage.input_tokens", usage.all_input)
            span.set_attribute("gen_ai.usage.output_tokens", usage.output)
            span.set_attribute("gen_ai.usage.cache_creation.input_tokens", usage.cache_write)
            span.set_attribute("gen_ai.usage.cache_read.input_tokens", usage.cache_read)
        if reply.stop not in _FINISH_REASONS:
            return _fail(span, reply.stop)
        reason = "tool_call" if reply.uses else _FINISH_REASONS[reply.stop]
        span.set_attribute("gen_ai.response.finish_reasons", [reason])
        if self._with_content:
            said = _message(message("assistant", reply.text, reply.uses))
            _set_content(span, "gen_ai.output.messages", [{**said, "finish_reason": reason}])


@contextmanager
def _current(span: Span) -> Iterator[None]:
    """An exception ends the span. Its words are left out, as they may quote a prompt."""
    try:
        with trace.use_span(span, record_exception=False, set_status_on_exception=False):
            yield
    except BaseException as problem:
        _fail(span, type(problem).__name__)
        span.end()
        raise


def _fail(span: Span, kind: str) -> None:
    span.set_attribute("error.type", kind)
    span.set_status(StatusCode.ERROR)


def _end_of_run(span: Span, ending: Ending, cost: Cost) -> None:
    span.set_attribute("lampi.status", ending.status)
    span.set_attribute("lampi.cost.usd", float(cost.usd))
    if ending.error and not ending.pending:  # to wait for a person is no error
        _fail(span, ending.error.kind)


def _set_content(span: Span, key: str, content: Data) -> None:
    span.set_attribute(key, mask(to_json(content)))


def _message(said: Message) -> dict[str, Data]:
    parts: list[Data] = []
    if said["role"] == "tool":
        parts.append({"type": "tool_call_response", "id": said["answers"], "response": said["text"]})
    elif said["text"]:
        parts.append({"type": "text", "content": said["text"]})
    for use in said["uses"]:
        parts.append({"type": "tool_call", "id": use["id"], "name": use["name"], "arguments": use["arguments"]})
    return {"role": said["role"], "parts": parts}
