"""How large a call is, and how a tool loop is kept inside a model's context.

Sizes are in bytes. No tokeniser makes more tokens than bytes, so a size is also a safe bound on tokens. A file
counts as the most tokens that can be made of it.
"""

from collections.abc import Iterable, Sequence
from typing import cast

from attrs import evolve

from calculus.attachments import File
from calculus.data import Data
from calculus.media import TEXT, picture_weight
from cek.requests import Message
from cek.values.data import to_json
from runtime.models.calls import Call, DeclaredTool

_FRAMING, _MESSAGE_FRAMING, _USE_FRAMING = 192, 16, 96  # the last has room for a result that had to be made up
_PREAMBLE = 1024  # a provider's own words about tools or a schema, and ours when the calls are used up
BYTES_A_TOKEN = 4
"""In ordinary English."""
_STUB = 600  # what is kept of an old result
_STEPS = 4
_FILES_LEFT_OUT = "\n[Its files were left out to fit your context.]"


def size_of(call: Call) -> int:
    size = _FRAMING + _bytes(call.system) + sum(map(_message_size, call.messages)) + size_of_files(call.files, call)
    if call.tools or call.schema:
        size += _PREAMBLE + _bytes(to_json([call.schema, call.schema]))  # a schema is also said in words
        size += sum(map(declared_size, call.tools))
    return size + _bytes(to_json(call.extra)) if call.extra else size


def usual_tokens(call: Call) -> int:
    """An estimate, and no bound."""
    return size_of(call) // BYTES_A_TOKEN


def declared_size(tool: DeclaredTool) -> int:
    return _USE_FRAMING + _bytes(tool["name"]) + _bytes(to_json(cast(Data, tool)))


def size_of_files(files: Iterable[File], call: Call) -> int:
    return sum(file.tokens * (1 if file.media_type == TEXT else picture_weight(call.endpoint.model)) for file in files)


def _message_size(said: Message) -> int:
    size = _MESSAGE_FRAMING + _bytes(said["text"]) + _bytes(said["opaque"]) + len(said["answers"])
    for use in said["uses"]:
        size += _USE_FRAMING + len(use["id"]) + _bytes(use["name"]) + _bytes(use["arguments"])
    return size


def _bytes(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode(errors="surrogatepass"))


def shortened(call: Call, room: int) -> Call:
    """The call with its tools' results cut until it fits, as far as that can do it. Each cut says so to the model.

    Huge results give way first, then old ones from the oldest on with their files, and last the texts that the
    model has not yet seen.
    """
    messages = list(call.messages)
    excess = size_of(call) - room
    if excess <= 0:
        return call
    results = [index for index, said in enumerate(messages) if said["role"] == "tool"]
    latest_turn = max((index for index, said in enumerate(messages) if said["role"] != "tool"), default=-1)
    old, new = [index for index in results if index < latest_turn], [index for index in results if index > latest_turn]

    def cut(indices: Sequence[int], keep: int) -> int:
        """Gives the bytes saved."""
        before = sum(_bytes(messages[index]["text"]) for index in indices)
        for index in indices:
            if _bytes(messages[index]["text"]) > keep:
                messages[index] = {**messages[index], "text": _cut(call.messages[index]["text"], keep)}
        return before - sum(_bytes(messages[index]["text"]) for index in indices)

    def drop_files(index: int) -> int:
        said = messages[index]
        if not (files := said.get("files")):
            return 0
        messages[index] = {**said, "text": said["text"] + _FILES_LEFT_OUT, "files": []}
        return size_of_files(files, call) - _bytes(_FILES_LEFT_OUT)

    excess -= cut(results, max(room // 2, _STUB))
    # Cutting in large steps keeps the start of the conversation the same for several turns, so a cache still serves it.
    step = max(room // _STEPS, 1)
    spare = -excess % step if excess > 0 else 0
    for index in old:
        if excess + spare <= 0:
            break
        excess -= cut([index], _STUB) + drop_files(index)
    if excess > 0 and new:
        left = sum(_bytes(messages[index]["text"]) for index in new) - excess
        cut(new, max(left // len(new), _STUB))
    return evolve(call, messages=messages)


def less_room(call: Call) -> int | None:
    """The room to try next for a call that was too long, or None if shortening it gains nothing."""
    size = size_of(call)
    room = size * 3 // 5
    return room if size_of(shortened(call, room)) < size * 0.98 else None


def _cut(text: str, keep: int) -> str:
    """Its start and its end, in at most so many bytes."""
    notice = (
        f"\n[… This result had {len(text):,} characters. It was shortened here to fit your context. "
        "If you need what is missing, ask the tool for a smaller part. …]\n"
    )
    whole, quarter = text.encode(errors="replace"), (keep - _bytes(notice)) // 4
    return whole[: 3 * quarter].decode(errors="ignore") + notice + whole[-quarter:].decode(errors="ignore")
