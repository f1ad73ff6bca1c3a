"""The bytes that pass between a workflow, its activities and its client, and how many of them Temporal takes."""

import json
import zlib
from typing import Any, TypedDict

from calculus.diagnostics import LampiError, error
from runtime.journal.packer import Packer, json_bytes

PAYLOAD = 1_500_000
"""Compressed bytes in one request or result. At 2 MiB Temporal refuses a payload."""


class Refusal(TypedDict):
    """What a worker gives in place of a result, when it will not or cannot give one."""

    kind: str
    message: str
    hint: str
    started: bool
    """Whether the call had reached the world."""


def encode(data: object) -> bytes:
    return zlib.compress(json_bytes(Packer().pack(data)), 1)


def decode(blob: bytes) -> Any:
    return Packer().unpack(json.loads(zlib.decompress(blob)))


def too_large(what: str, size: int, limit: int = PAYLOAD) -> LampiError:
    return error("limit", f"{what} takes {size / 1e6:.1f} MB compressed, and only {limit / 1e6:g} MB fit on Temporal")
