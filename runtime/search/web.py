"""Search of the web, through Tavily."""

import json
import os

from runtime.models.endpoints import check_url

TAVILY = "https://api.tavily.com"


def find_pages(query: str, limit: int) -> list[dict[str, str]]:
    """TAVILY_API_KEY holds the key. TAVILY_BASE_URL, if it is set, names another server."""
    from urllib.error import HTTPError
    from urllib.request import Request, urlopen

    key, url = os.environ.get("TAVILY_API_KEY", "").strip(), os.environ.get("TAVILY_BASE_URL") or TAVILY
    if not (key and key.isascii() and key.isprintable()):
        raise LookupError("web search needs a key in TAVILY_API_KEY")
    check_url(url)
    body = json.dumps({"query": query, "max_results": limit}).encode()
    request = Request(url.rstrip("/") + "/search", body, {"Content-Type": "application/json"})
    request.add_unredirected_header("Authorization", f"Bearer {key}")
    try:
        with urlopen(request, timeout=30) as response:
            results = json.load(response)["results"]
        return [
            {"source": page["url"], "title": page["title"] or "", "text": page["content"] or ""} for page in results
        ]
    except HTTPError as problem:
        with problem:
            detail = problem.read(1000).decode(errors="replace").replace(key, "[key]")
        raise ConnectionError(f"Tavily answered {problem.code}: {detail}") from None
    except (ValueError, KeyError, TypeError):
        raise ConnectionError("Tavily's answer is not a list of results") from None
