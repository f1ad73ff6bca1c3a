"""The keys in the environment, which must reach no journal, event or error."""

import os
from collections.abc import Collection

_SHORTEST_SECRET = 8
_ENDINGS = ("_API_KEY", "_AUTH_TOKEN", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN", "AWS_BEARER_TOKEN_BEDROCK")


def secrets() -> dict[str, str]:
    """The keys in the environment, longest first, each with the name of its variable."""
    found = {os.environ[name].strip(): name for name in os.environ if name.endswith(_ENDINGS)}
    return {key: found[key] for key in sorted(found, key=len, reverse=True) if len(key) >= _SHORTEST_SECRET}


def redact(text: str, keys: Collection[str]) -> str:
    for key in keys:
        text = text.replace(key, "[key]")
    return text
