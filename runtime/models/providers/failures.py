"""What a server's refusal means: its cause in words, whether to try again, and what a request could do without."""

import json
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from email.utils import mktime_tz, parsedate_tz
from time import time

from runtime.models.calls import NOTHING, Feature, Reply

_PASSING = (408, 409, 429)
_STATUS_OF = {
    "invalid_request_error": 400, "authentication_error": 401, "billing_error": 402, "permission_error": 403,
    "not_found_error": 404, "request_too_large": 413,
}  # fmt: skip
"""For an error inside a stream, whose status was 200."""
_SPENT = re.compile(
    r"insufficient[ _](quota|balance|credit|fund)|(usage|hard)_limit|spend(ing)?[ _](limit|cap)|credit[ _]balance"
    r"|budget[ _](has been )?exceeded|exceeded_current_quota|available credits|out of credits"
)
_FILTERED = re.compile(r"content_filter|content_policy")
_SLIPS = ("tool_use_failed", "json_validate_failed")
"""Groq reports a model's own slip as an error. It is billed, and another attempt may do better."""
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input|request) (is )?too long|request[ _]too[ _]large"
    r"|too many input tokens|reduce the length|input token count|maximum (prompt|model) length"
    r"|input length|model token limit|input tokens exceed|prompt token count|tokens in the prompt|`inputs` tokens"
    r"|prompt exceeds"
)
_LIMIT = re.compile(
    r"max_?(completion_?|output_?|new_)?tokens|in the (completion|output)|(maximum|output) tokens|tokens per min"
)
_LEAST_LIMIT = 1024
_SAYING = (
    "error", "Error", "message", "Message", "msg", "error_description", "reason", "detail", "details", "errors",
    "innererror", "description",
)  # fmt: skip
"""The fields that may hold a cause. The first often has only a status in words."""
_NAMED_BY = {
    Feature.EARLIER_THINKING: r"signature|thinking\W* blocks?|redacted_thinking|encrypted|messages\W.*reasoning",
    Feature.TEMPERATURE: r"temperature",
    Feature.SCHEMA: r"(response|output(_config)?|text).?format|schema|grammar|structured|json.(mode|object)",
    Feature.CACHING: r"cache_control|cache.?point|prompt.cach",
    Feature.LIMIT_NAME: r"(?=.*max_(completion_)?tokens).*(support|unknown|unrecogni|not permitted|extra.forbidden)",
    Feature.SUMMARY: r"summar|display|thinking|thoughts",
    Feature.NO_THINKING: r"thinking|effort|reasoning",
    Feature.EFFORT: r"thinking|effort|reasoning|output_config",
    Feature.CHAT: r"/responses|responses api",
}
"""The words by which a refusal points at a feature, the surest first."""


def refusal(status: int, body: object, headers: Mapping[str, str], spent: bool = False) -> Reply:
    """A refusal to start is free. Once a request may have been taken up, its cost is unknown.

    The status of an error inside a stream is 200. `spent` says that the account's quota is known to be used up.
    """
    body = _parsed(body)
    cause, codes = _cause(body), list(_codes(body))
    words = " ".join([cause, *codes]).lower()
    in_stream = status == 200
    if in_stream:
        statuses = (int(code) if re.fullmatch("[45][0-9][0-9]", code) else _STATUS_OF.get(code) for code in codes)
        status = next(filter(None, statuses), 500)
    passing = {"true": True, "false": False}.get(headers.get("x-should-retry", ""), status in _PASSING or status >= 500)
    stop = "limited" if status == 429 and not in_stream else "busy"
    unknown = in_stream or status in (504, 524)  # a gateway gave up; the model behind it may not have
    if any(code in _SLIPS for code in codes):
        stop, unknown = "busy", True
    elif _FILTERED.search(words):
        stop = "refused"
    elif _is_too_long(status, words):
        stop = "too_long"
    elif spent or not passing or _SPENT.search(words):
        stop = "error"
    text = f"the reply broke off: {cause}" if in_stream else f"status {status}: {cause}"
    return Reply(text, stop=stop, usage=None if unknown else NOTHING, wait=_wait(headers), status=status)


def _is_too_long(status: int, words: str) -> bool:
    if status == 429:  # a rate limit may advise a shorter prompt too, but waiting helps unless it never fits
        return "request too large" in words
    return status == 413 or (status < 500 and bool(_TOO_LONG.search(words)))


def unreachable(problem: BaseException, unsent: bool) -> Reply:
    """The connection failed, before the request could leave or after."""
    while problem.__cause__ and str(problem.__cause__):
        problem = problem.__cause__
    cause = str(problem) or type(problem).__name__
    if unsent:
        return Reply(f"cannot connect: {cause}", stop="busy")
    return Reply(f"the reply broke off: {cause}", stop="busy", usage=None)


def causes(problem: BaseException | None) -> Iterator[BaseException]:
    """An exception, and those that it was raised from."""
    while problem:
        yield problem
        problem = problem.__cause__


def _parsed(body: object) -> object:
    if isinstance(body, str) and body.lstrip().startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(body)
    return body


def _cause(body: object) -> str:
    """Servers put it in a list, under `error` or `detail`, in JSON inside a text, or in plain text."""
    body = _parsed(body)
    if isinstance(body, list):
        return "; ".join(map(_cause, body))
    if not isinstance(body, Mapping):
        return str(body or "no reason was given")
    said = [body[name] for name in _SAYING if body.get(name) not in (None, True, False, "", [], {})]
    if not said:
        return json.dumps(body, ensure_ascii=False, default=str)
    cause = ": ".join(dict.fromkeys(map(_cause, said)))
    if isinstance(metadata := body.get("metadata"), Mapping) and metadata.get("raw"):  # from behind a gateway
        cause += f": {_cause(metadata['raw'])}"
    place = ".".join(map(str, body["loc"])) if isinstance(body.get("loc"), list) else body.get("param")
    return f"{cause} ({place})" if place and str(place) not in cause else cause


def _codes(body: object) -> Iterator[str]:
    for part in body if isinstance(body, list) else [body]:
        if isinstance(part, Mapping):
            yield from (str(part[name]) for name in ("code", "type", "error_code") if part.get(name))
            yield from _codes([part.get("error"), part.get("details")])


def _wait(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        try:
            return max(0.0, float(headers.get(name, "")) * unit)
        except ValueError:
            if date := parsedate_tz(headers.get(name, "")):
                return max(0.0, mktime_tz(date) - time())
    return None


def _is_about_the_request(reply: Reply) -> bool:
    """Some servers give 500 for a schema that they cannot use, but that may pass, so it is simply tried again."""
    return reply.usage is NOTHING and (reply.status in (400, 404, 422, 501) or reply.stop == "too_long")


def refused_feature(reply: Reply, sent: Collection[str]) -> Feature | None:
    """The feature of a request that its refusal points at."""
    if reply.stop == "too_long" or not _is_about_the_request(reply):
        return None
    words = reply.text.lower()
    named = (feature for feature, pattern in _NAMED_BY.items() if feature in sent and re.search(pattern, words, re.S))
    return next(named, None)


def lower_limit(reply: Reply, limit: int) -> int | None:
    """The `max_tokens` to try next, if a refusal says that the model has no room for this many."""
    if limit <= _LEAST_LIMIT or not _is_about_the_request(reply) or not _LIMIT.search(reply.text.lower()):
        return None
    numbers = [int(digits.replace(",", "")) for digits in re.findall(r"\b\d[\d,]{2,9}\b", reply.text)]
    allowed = [number for number in numbers if _LEAST_LIMIT <= number < limit]
    if reply.stop == "too_long":  # its numbers are those of the whole context, which the prompt has a part of
        return max(limit // 2, _LEAST_LIMIT)
    if allowed:
        return max(allowed) - ("exclusive" in reply.text)
    return max(limit // 2, _LEAST_LIMIT) if re.search("too (large|high|big)|exceed", reply.text) else None
