"""What servers that speak OpenAI's chat completions get wrong, and pydantic-ai leaves as it is."""

from collections.abc import AsyncIterator, Iterator
from itertools import count

from attrs import define
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall, ChoiceDeltaToolCallFunction
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

from runtime.models.prices import Usage
from runtime.models.providers.exchange import CURRENT


class ChatStream(OpenAIStreamedResponse):
    billed: Usage | None = None
    """From the last report, since some servers repeat their totals in every chunk."""

    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls = _ToolCalls()
        async for chunk in super().validate_chunks():
            if chunk.usage:
                self.billed, chunk.usage = _billed(chunk), None
            for choice in chunk.choices or ():
                choice.delta = choice.delta or ChoiceDelta()  # or its reason for finishing would be lost
                for piece in choice.delta.tool_calls or ():
                    calls.place(piece)
                for thought in _thoughts(choice.delta.content):
                    CURRENT.get().speech.think(thought)
            yield chunk


class ChatModel(OpenAIChatModel):
    @property
    def streamed_response_cls(self) -> type[OpenAIStreamedResponse]:
        return ChatStream


@define
class _OpenCall:
    number: int
    id: str | None
    name: str = ""
    may_be_whole: bool = False
    """Whether its arguments so far end as an object does."""


class _ToolCalls:
    """Tells the calls of one reply apart, where a server gives them all one index, or none."""

    def __init__(self) -> None:
        self._numbers = count()
        self._latest: dict[int | None, _OpenCall] = {}  # by the server's index

    def place(self, piece: ChoiceDeltaToolCall) -> None:
        function = piece.function or ChoiceDeltaToolCallFunction()
        arguments = function.arguments or ""
        arguments = arguments.strip() if isinstance(arguments, str) else "{}"  # some send the object itself
        call = self._latest.get(piece.index)
        if call and function.name:
            has_another_id = piece.id and call.id and piece.id != call.id
            if has_another_id or (call.may_be_whole and arguments.startswith("{")):
                call = None
            elif function.name == call.name:  # some repeat it in every piece
                function.name = None
        if call is None:
            call = self._latest[piece.index] = _OpenCall(next(self._numbers), piece.id)
        call.name += function.name or ""
        if arguments:
            call.may_be_whole = arguments.endswith("}")
        piece.index = call.number


def _thoughts(content: object) -> Iterator[str]:
    """Mistral's content is a list of parts, and the thinking in one of those is a list again."""
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and (thinking := part.get("thinking")):
            yield from [thinking] if isinstance(thinking, str) else (inner.get("text", "") for inner in thinking)


def _billed(chunk: ChatCompletionChunk) -> Usage | None:
    """Gemini and xAI count reasoning beside the completion, and others inside it. The total has it either way."""
    said = chunk.usage
    if said is None or said.prompt_tokens is None or said.completion_tokens is None:
        return None
    read = getattr(said.prompt_tokens_details, "cached_tokens", None) or 0
    written = getattr(said.prompt_tokens_details, "cache_write_tokens", None) or 0
    reasoning = getattr(said.completion_tokens_details, "reasoning_tokens", None) or 0
    output = max(said.completion_tokens, (said.total_tokens or 0) - said.prompt_tokens)
    if reasoning > output + 1:  # so not even the total has it. A part may be miscounted by one
        output += reasoning
    return Usage(said.prompt_tokens - read - written, output, written, read)
