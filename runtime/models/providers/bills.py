"""What a server says that a reply cost, read from the bytes of its stream.

pydantic-ai keeps only the fields that each provider documents, and adds up reports that repeat. But gateways pass on
the figures of whoever is behind them: reasoning may be inside the completion, beside it, or only in the total. So the
last report is read here, in one way for OpenAI's two formats and Google's.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from math import inf
from typing import Any

from runtime.models.prices import Usage

_REPORT = re.compile(rb'"usage(Metadata)?"\s*:\s*\{')
_REPORTS = ("usage", "response.usage", "x_groq.usage", "usageMetadata")
_INPUT = ("prompt_tokens", "input_tokens", "promptTokenCount")
_OUTPUT = ("completion_tokens", "output_tokens", "candidatesTokenCount")
_TOTAL = ("total_tokens", "totalTokenCount")
_REASONING = (
    "completion_tokens_details.reasoning_tokens",
    "output_tokens_details.reasoning_tokens",
    "reasoning_tokens",
)
_READ = ("prompt_tokens_details.cached_tokens", "input_tokens_details.cached_tokens", "cachedContentTokenCount")
_WRITTEN = (
    "prompt_tokens_details.cache_write_tokens", "input_tokens_details.cache_write_tokens", "cache_creation_input_tokens"
)  # fmt: skip
_TICKS_A_DOLLAR = 10**10  # xAI's unit


class Bill:
    def __init__(self) -> None:
        self._unended: list[bytes] = []
        self._report: Mapping[str, Any] = {}

    def read(self, chunk: bytes) -> None:
        """Take the next bytes of the stream."""
        lines, newline, rest = chunk.rpartition(b"\n")
        if newline:
            whole, self._unended = b"".join([*self._unended, lines]), []
            for line in whole.splitlines() if _REPORT.search(whole) else ():
                self._take(line)
        self._unended.append(rest)

    def _take(self, line: bytes) -> None:
        if line.startswith(b"data:") and _REPORT.search(line):
            with suppress(ValueError, RecursionError):  # the SDK reports a broken event
                event = json.loads(line.removeprefix(b"data:"))
                found = (_at(event, path) for path in _REPORTS)
                self._report = next((report for report in found if report and isinstance(report, dict)), self._report)

    @property
    def usage(self) -> Usage | None:
        """None if the server has not said."""
        if not self._report:
            return None
        input = self._tokens(*_INPUT) + self._tokens("toolUsePromptTokenCount")
        output = max(self._tokens(*_OUTPUT) + self._tokens("thoughtsTokenCount"), self._tokens(*_TOTAL) - input)
        if (reasoning := self._tokens(*_REASONING)) > output + 1:  # not even the total has it. A part may be off by one
            output += reasoning
        read, written = self._tokens(*_READ), self._tokens(*_WRITTEN)
        return Usage(input - read - written, output, written, read)

    @property
    def dollars(self) -> float:
        """With the user's own key behind OpenRouter, its `cost` is only its fee."""
        upstream = self._number("cost_details.upstream_inference_cost") if self._report.get("is_byok") else 0
        cost = self._number("cost", "cost.total_cost") or self._number("cost_in_usd_ticks") / _TICKS_A_DOLLAR
        return cost + upstream

    def _tokens(self, *paths: str) -> int:
        return int(self._number(*paths))

    def _number(self, *paths: str) -> float:
        """The first of these that the report has, or 0."""
        for path in paths:
            with suppress(TypeError, ValueError, OverflowError):
                if 0 < (number := float(_at(self._report, path))) < inf:
                    return number
        return 0.0


def _at(data: Any, path: str) -> Any:
    for name in path.split("."):
        data = data.get(name) if isinstance(data, dict) else None
    return data
