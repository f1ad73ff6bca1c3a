"""What tokens cost, in exact arithmetic. The list prices come from genai-prices."""

import re
from collections.abc import Mapping
from decimal import Decimal
from functools import lru_cache
from operator import mul
from typing import Any, NamedTuple

from attrs import frozen

from runtime.models.endpoints import Endpoint

_MILLION, _ZERO = Decimal(1_000_000), Decimal(0)
_CLOSED = re.compile(r"claude|gpt-\d|o\d")  # models that no one runs on their own machine


class Usage(NamedTuple):
    """Tokens, by the rate that they are charged at. `input` leaves out the cached ones."""

    input: int = 0
    output: int = 0
    cache_write: int = 0
    cache_read: int = 0

    @property
    def all_input(self) -> int:
        return self.input + self.cache_write + self.cache_read


class Rates(NamedTuple):
    """Dollars for a million tokens, in a request with more than `above` tokens of input."""

    above: int
    input: Decimal
    output: Decimal
    cache_write: Decimal
    cache_read: Decimal


@frozen
class Tariff:
    tiers: tuple[Rates, ...]
    """In rising order, the first from 0."""

    @staticmethod
    def stated(price: Mapping[str, Any]) -> "Tariff":
        """From an agent's `price`. Cached tokens cost what other input does, unless it says otherwise."""
        if unknown := price.keys() - set(Usage._fields):
            raise ValueError(f"a price has no field `{min(unknown)}`; its fields are {', '.join(Usage._fields)}")
        if not {"input", "output"} <= price.keys():
            raise ValueError("a price needs `input` and `output`")
        return Tariff((Rates(0, *(dollars(price.get(kind, price["input"])) for kind in Usage._fields)),))

    def charge(self, usage: Usage) -> Decimal:
        return sum(map(mul, self._reached(usage.all_input)[-1][1:], usage), _ZERO) / _MILLION

    def dearest(self, input_tokens: float = float("inf")) -> tuple[Decimal, Decimal]:
        """The most that one input and one output token can cost, in a request of at most this size."""
        input = output = _ZERO
        for tier in self._reached(input_tokens):
            input, output = max(input, tier.input, tier.cache_write, tier.cache_read), max(output, tier.output)
        return input / _MILLION, output / _MILLION

    def _reached(self, input_tokens: float) -> tuple[Rates, ...]:
        tiers = self.tiers
        while len(tiers) > 1 and tiers[-1].above >= input_tokens:
            tiers = tiers[:-1]
        return tiers


def dollars(amount: object) -> Decimal:
    """An amount as it was written: 0.1 is a tenth."""
    try:
        exact = Decimal(str(amount).removeprefix("$"))
        if exact.is_finite() and 0 <= exact < 10**15:
            return exact
    except ArithmeticError:
        pass
    raise ValueError(f"{amount!r} is not an amount of dollars")


NO_CHARGE = Tariff.stated({"input": 0, "output": 0})


def tariff(endpoint: Endpoint) -> Tariff | None:
    """A server on loopback is free, unless the model's name shows that it is a gateway to a paid one."""
    if not endpoint.is_local:
        return _listed(endpoint.model, endpoint.url)
    return (_listed(endpoint.model, endpoint.url) if _CLOSED.match(endpoint.model) else None) or NO_CHARGE


@lru_cache(maxsize=256)
def _listed(model: str, url: str) -> Tariff | None:
    from datetime import UTC, datetime

    from genai_prices.data_snapshot import get_snapshot

    for seller, address in ((None, url), ("anthropic", None), ("openai", None)):
        try:
            _, info = get_snapshot().find_provider_model(model, None, seller, address)
        except LookupError:
            continue
        return _from_list(info.get_prices(datetime.now(UTC)))
    return None


def _from_list(listed: Any) -> Tariff | None:
    if listed.input_mtok is None or listed.output_mtok is None:
        return None
    prices = [getattr(listed, f"{kind}_mtok") for kind in Usage._fields]
    prices = [listed.input_mtok if price is None else price for price in prices]

    def at(price: Any, start: int) -> Any:
        steps = [tier.price for tier in getattr(price, "tiers", ()) if tier.start <= start]
        return steps[-1] if steps else getattr(price, "base", price)

    starts = {0, *(tier.start for price in prices for tier in getattr(price, "tiers", ()))}
    return Tariff(tuple(Rates(start, *(at(price, start) for price in prices)) for start in sorted(starts)))
