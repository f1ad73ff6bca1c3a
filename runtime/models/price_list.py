"""The list price of a model, from genai-prices.

A server on loopback may run a model itself, for nothing, or be a gateway to a hosted one. So a name that could be a
hosted model is never free there: it has its list price, or no known price at all.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import TYPE_CHECKING

from runtime.models.endpoints import PROVIDERS, Endpoint
from runtime.models.prices import DAY, NO_CHARGE, Period, Rates, Tariff, Usage

if TYPE_CHECKING:
    from genai_prices.types import ModelInfo, ModelPrice, TieredPrices

_HOSTED = re.compile(
    # Families that no one runs on their own machine.
    r"(^|[/.:])(claude|gpt-([3-9]|\d\d)|chatgpt|chat-latest|codex|o\d+\b|gemini|grok|sonar|nova-|amazon\.)"
    r"|deepseek-(chat|reasoner|flash)|qwen[\d.]*-(\w+-)?(max|plus|turbo|flash)|(stral|command).*-latest|^ft:"
    # Ollama's hosted models.
    r"|[:-]cloud$"
    # Bedrock's ids, Cloudflare's and Portkey's, Groq's tiers and OpenRouter's.
    r"|^arn:|^([a-z-]+\.)?[a-z][a-z\d-]+\.[a-z][\w.-]*-(v\d+|1):\d|^@|-(versatile|instant)$|:(nitro|floor|online)$"
    # A gateway's prefix for a seller. The open gpt-oss has such a name wherever it runs.
    r"|^(openai(?!/gpt-oss)|anthropic|azure\w*|bedrock\w*|vertex\w*|openrouter|groq|together\w*|fireworks\w*|cerebras"
    r"|deepinfra|deepseek|mistral|x-?ai|perplexity|cohere|moonshot|dashscope|sambanova|nebius|databricks|accounts"
    r"|nvidia_nim|huggingface|novita|replicate|watsonx|vercel\w*|github\w*|litellm\w*)/"
    r"|^(cohere|cerebras|huggingface|moonshotai|nebius|sambanova|alibaba|vercel|github|litellm):"
)
_HOSTED_FAMILY = re.compile(
    r"(?<![a-z])(claude|sonnet|opus(?!-mt)|haiku|gpt[-_]?([3-9]|\d\d)(?!all)|gemini|grok|deepseek-v\d|kimi|glm-\d"
    r"|minimax|doubao|ernie|hunyuan|jamba|(mistral|pixtral)-(large|medium)|o[134]\b)"
)
"""A gateway's alias may have one anywhere. So may the name of a small model that was taught by it."""
_WEIGHTS = re.compile(r"\d[bm]\b|:|gguf|mlx|awq|gptq|\bi?q\d_|^/")
"""A size, a tag, a format or a file: how the people who run a model name it."""
_SELLERS = {"gemini": "google", "vertex_ai": "google", "bedrock": "aws", "together_ai": "together", "xai": "x-ai"}
"""Gateways' prefixes that the price list knows by another name."""


def tariff(endpoint: Endpoint) -> Tariff | None:
    """None if the price is unknown."""
    return _tariff(endpoint._replace(base_url=endpoint.url))


@lru_cache(maxsize=256)
def _tariff(endpoint: Endpoint) -> Tariff | None:
    name, seller = endpoint.model, PROVIDERS[endpoint.provider].seller
    names_a_seller = seller not in (None, "anthropic", "openai")  # those two prefixes may name only a format
    runs_it_itself = endpoint.runs_it_itself
    is_alias = not runs_it_itself and _HOSTED_FAMILY.search(name.lower()) and not _WEIGHTS.search(name.lower())
    if names_a_seller or not endpoint.is_local or is_alias or _HOSTED.search(name.lower()):
        return _listed(name, seller if names_a_seller else None, endpoint.url)
    # A hosted catalogue has its names in lower case, and Hugging Face's repositories seldom do.
    may_be_hosted = name.islower() if "/" in name else not _WEIGHTS.search(name.lower())
    return (_listed(name, None, endpoint.url) if may_be_hosted and not runs_it_itself else None) or NO_CHARGE


def like(name: str) -> str | None:
    """A listed model of Anthropic's or OpenAI's that may be meant by a short name, such as `sonnet` or `gpt4`."""
    from genai_prices.data_snapshot import get_snapshot

    sellers = [seller for seller in get_snapshot().providers if seller.id in ("anthropic", "openai")]
    short = re.sub(r"\W", "", name.lower())
    found = [model.id for seller in sellers for model in seller.models if short in re.sub(r"\W", "", model.id)]
    return max(found, key=lambda id: (-len(id), id), default=None) if len(short) > 3 else None


def _listed(name: str, seller: str | None, url: str) -> Tariff | None:
    from genai_prices.data_snapshot import get_snapshot

    for model, provider, address in _places_to_look(name, seller, url):
        try:
            _, info = get_snapshot().find_provider_model(model, None, provider, address)
        except LookupError:
            continue
        found = _from_list(info)
        if found and (any(found.dearest()) or name.endswith(":free")):
            return found
    return None


def _places_to_look(name: str, seller: str | None, url: str) -> Iterator[tuple[str, str | None, str | None]]:
    """A model's name, with the seller or the address whose list may have it."""
    from genai_prices.data_snapshot import get_snapshot

    if name.endswith("cloud"):  # the list has no prices of Ollama's, and those of a like name would be wrong
        return
    if seller:
        yield name, seller, None
        return
    yield from [(name, None, url), (name, "anthropic", None), (name, "openai", None)]
    if any(re.match(provider.api_pattern, url) for provider in get_snapshot().providers):
        return  # one seller's price says nothing of another's
    prefix, _, rest = name.removeprefix("models/").partition("/")
    if rest:
        yield from [(rest, _SELLERS.get(prefix, prefix), None), (name, "openrouter", None)]
    else:
        yield from [(prefix, None, None), (name, "aws", None), (name, "groq", None)]


def _from_list(info: "ModelInfo") -> Tariff | None:
    from genai_prices.types import ConditionalPrice, StartDateConstraint

    listed = info.prices if isinstance(info.prices, list) else [ConditionalPrice(prices=info.prices)]
    now = datetime.now(UTC)
    periods: list[Period] = []
    for entry in listed:
        period, when = _period(entry.prices), entry.constraint
        if period is None:
            return None
        if when is None or not periods or (isinstance(when, StartDateConstraint) and when.active(now)):
            periods = [period]  # it has replaced all before it
        elif isinstance(when, StartDateConstraint):
            periods.append(period._replace(since=int(datetime.combine(when.start_date, time(), UTC).timestamp())))
        else:
            opens, closes = _seconds(when.start_time), _seconds(when.end_time)
            periods.append(period._replace(opens=opens, lasts=(closes - opens) % DAY))
    return Tariff(tuple(periods), info.context_window) if periods else None


def _seconds(moment: time) -> int:
    """After midnight, UTC."""
    return int(datetime.combine(datetime.now(UTC), moment, moment.tzinfo or UTC).timestamp()) % DAY


def _period(listed: "ModelPrice") -> Period | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    given = [getattr(listed, f"{kind}_mtok") for kind in Usage._fields]
    prices = [listed.input_mtok if price is None else price for price in given]
    starts = {0, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
    tiers = tuple(Rates(start, *(_at(price, start) for price in prices)) for start in sorted(starts))
    return Period(tiers, _at(listed.requests_kcount or Decimal(0), 0) / 1000)


def _at(price: "Decimal | TieredPrices", start: int) -> Decimal:
    if isinstance(price, Decimal):
        return price
    return [price.base, *(tier.price for tier in price.tiers if tier.start <= start)][-1]
