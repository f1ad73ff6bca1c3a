"""What servers that speak OpenAI's chat completions get wrong, and pydantic-ai leaves as it is."""

from collections.abc import AsyncIterator, Iterator
from itertools import count

from attrs import define
from openai.types.chat import ChatCompletionChunk
from openai.types.chat.chat_completion_chunk import ChoiceDelta, ChoiceDeltaToolCall, ChoiceDeltaToolCallFunction
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIStreamedResponse

from runtime.models.providers.exchange import current


class ChatStream(OpenAIStreamedResponse):
    async def validate_chunks(self) -> AsyncIterator[ChatCompletionChunk]:
        calls, exchange = _ToolCalls(), current()
        assert exchange
        async for chunk in super().validate_chunks():
            chunk.usage = None  # `bills` reads it, in shapes that the library would refuse
            for choice in chunk.choices or ():
                choice.delta = choice.delta or ChoiceDelta()  # or its reason for finishing would be lost
                for piece in choice.delta.tool_calls or ():
                    calls.place(piece)
                for thought in _thoughts(choice.delta):
                    exchange.speech.think(thought)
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


def _thoughts(delta: ChoiceDelta) -> Iterator[str]:
    """The library reads `reasoning` and `reasoning_content`.

    Mistral's content is a list of parts, and the thinking in one of those is a list again.
    """
    content: object = delta.content
    others = delta.model_extra or {}
    if not (others.get("reasoning") or others.get("reasoning_content")):
        yield from (others[name] for name in ("thinking", "reasoning_text") if isinstance(others.get(name), str))
    for part in content if isinstance(content, list) else ():
        if isinstance(part, dict) and (thinking := part.get("thinking")):
            yield from [thinking] if isinstance(thinking, str) else (inner.get("text", "") for inner in thinking)
