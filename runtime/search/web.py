"""Search of the web, through Tavily."""

import json
import os
import time
from typing import TYPE_CHECKING

from runtime.models.endpoints import check_url

if TYPE_CHECKING:
    from urllib.request import Request

TAVILY = "https://api.tavily.com"
_LONGEST_QUERY = 400  # characters; Tavily refuses more
_PAUSES = (1.0, 4.0)  # seconds before each further attempt
_LONGEST_WAIT = 60


def find_pages(query: str, limit: int) -> list[dict[str, str]]:
    """TAVILY_API_KEY holds the key. TAVILY_BASE_URL, if it is set, names another server."""
    from urllib.error import HTTPError
    from urllib.request import Request

    key, url = os.environ.get("TAVILY_API_KEY", "").strip(), os.environ.get("TAVILY_BASE_URL") or TAVILY
    if not (key and key.isascii() and key.isprintable()):
        raise LookupError("web search needs a key in TAVILY_API_KEY")
    check_url(url)
    body = json.dumps({"query": _shortened(query), "max_results": limit}).encode()
    request = Request(url.rstrip("/") + "/search", body, {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        results = json.loads(_patiently(request))["results"]
        return [
            {"source": page["url"], "title": page["title"] or "", "text": page["content"] or ""} for page in results
        ]
    except HTTPError as problem:
        with problem:
            detail = problem.read(1000).decode(errors="replace").replace(key, "[key]")
        raise ConnectionError(f"Tavily answered {problem.code}: {detail}") from None
    except (ValueError, KeyError, TypeError):
        raise ConnectionError("Tavily's answer is not a list of results") from None


def _shortened(query: str) -> str:
    """Its first words, as many as Tavily takes."""
    if len(query) <= _LONGEST_QUERY:
        return query
    start = " ".join(query.split())[: _LONGEST_QUERY + 1]
    words = start.rpartition(" ")[0]
    return words if len(start) > _LONGEST_QUERY and len(words) > _LONGEST_QUERY // 2 else start[:_LONGEST_QUERY]


def _patiently(request: "Request") -> bytes:
    """It tries again after a failure that may pass. Tavily's statuses for a spent plan, 432 and 433, do not."""
    from urllib.error import HTTPError

    for pause in _PAUSES:
        try:
            return _fetch(request)
        except HTTPError as problem:
            asked = problem.headers.get("retry-after", "")
            pause = int(asked) if asked.isdecimal() else pause
            if not (problem.code in (408, 429) or problem.code >= 500) or pause > _LONGEST_WAIT:
                raise
            problem.close()
        except OSError:
            pass
        time.sleep(pause)
    return _fetch(request)


def _fetch(request: "Request") -> bytes:
    from urllib.request import urlopen

    with urlopen(request, timeout=30) as response:
        return bytes(response.read())
