"""Where a model's name leads, and which key may go there."""

import os
from collections.abc import Collection
from typing import NamedTuple
from urllib.parse import urlsplit

from calculus.diagnostics import error
from calculus.source import NOWHERE, Span

DEFAULT_MODEL = "claude-haiku-5-5"
OFFICIAL = {"anthropic": "https://api.anthropic.com", "openai": "https://api.openai.com/v1"}
PROVIDERS = tuple(OFFICIAL)
KEYS = {"anthropic": ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"), "openai": ("OPENAI_API_KEY",)}


class Endpoint(NamedTuple):
    provider: str
    """The wire format: `anthropic` or `openai`."""
    model: str
    base_url: str | None = None
    """None leaves the choice to the environment of the process that makes the call."""

    @staticmethod
    def of(model: str, base_url: str | None = None) -> "Endpoint":
        """`anthropic:` or `openai:` before a name picks the format. Otherwise only `claude…` is Anthropic's."""
        prefix, _, name = model.partition(":")
        if prefix in OFFICIAL and name:
            return Endpoint(prefix, name, base_url)
        return Endpoint("anthropic" if model.startswith("claude") else "openai", model, base_url)

    @property
    def url(self) -> str:
        return (self.base_url or self._usual_url).rstrip("/")

    @property
    def _usual_url(self) -> str:
        return os.environ.get(f"{self.provider.upper()}_BASE_URL") or OFFICIAL[self.provider]

    @property
    def is_local(self) -> bool:
        from ipaddress import ip_address

        try:
            host = urlsplit(self.url).hostname or ""
            return host == "localhost" or ip_address(host).is_loopback
        except ValueError:
            return False

    def key(self, trusted: Collection[str], span: Span = NOWHERE) -> str:
        """The key to send. A server that only the program names gets none of the user's traffic."""
        if self.base_url:
            check_url(self.base_url, span)
        allowed = {url.rstrip("/") for url in (*trusted, self._usual_url, OFFICIAL[self.provider])}
        if self.url not in allowed and not self.is_local:
            hint = f"if you trust that server with your key, add `--trust {self.url}` (in Python, `trust=[…]`)"
            raise error("config", f"the program would send your key to {self.url}", span, hint)
        for name in KEYS[self.provider]:
            if key := os.environ.get(name, "").strip():
                if not (key.isascii() and key.isprintable()):
                    raise error("config", f"{name} holds characters that no key has", span, "copy the key again")
                return key
        if self.url == OFFICIAL[self.provider]:
            name = KEYS[self.provider][0]
            hint = f"set {name}, or try the program without a model: `--simulate` (in Python, `simulate=True`)"
            raise error("config", f"there is no key for the model `{self.model}`", span, hint)
        return "none"


def check_url(url: str, span: Span = NOWHERE) -> None:
    try:
        parts = urlsplit(url)
        valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0 and url.isprintable()
    except ValueError:
        valid = False
    if not valid or " " in url or "\\" in url:
        raise error("config", "the base URL is not a web address", span, "write it as `http://localhost:8080/v1`")
    if "@" in parts.netloc or parts.query:
        hint = "a base URL is recorded with the run, so give the key in the environment"
        raise error("config", "a base URL cannot hold a password or a query", span, hint)
