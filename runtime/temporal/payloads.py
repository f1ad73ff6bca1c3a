"""The bytes that pass between a workflow, its activities and its client, and how many of them Temporal takes."""

import json
import zlib
from typing import Any, TypedDict

from calculus.diagnostics import LampiError, error
from runtime.journal.packer import Packer, json_bytes
from runtime.keys import StandIns

PAYLOAD = 1_500_000
"""Compressed bytes in one request or result. At 2 MiB Temporal refuses a payload."""
LATER = "later"
"""What a worker gives in place of a result, when it has no room for another call of a tool just now."""


class Refusal(TypedDict):
    """What a worker gives in place of a result, when it will not or cannot give one."""

    kind: str
    message: str
    hint: str
    started: bool
    """Whether the call had reached the world."""


def encode(data: object, keys: StandIns | None) -> bytes:
    """No key of a worker may enter a history. A client gives no `keys`, since no worker could put them back."""
    text = json_bytes(Packer().pack(data))
    return zlib.compress(keys.hide(text) if keys else text, 1)


def decode(blob: bytes, keys: StandIns | None) -> Any:
    text = zlib.decompress(blob)
    return Packer().unpack(json.loads(keys.reveal(text) if keys else text))


def too_large(what: str, size: int, limit: int = PAYLOAD) -> LampiError:
    return error("limit", f"{what} takes {size / 1e6:.1f} MB compressed, and only {limit / 1e6:g} MB fit on Temporal")
