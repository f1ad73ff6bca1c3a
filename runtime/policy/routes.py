"""Where an agent's calls go under the options of a run, and what they cost there."""

from collections.abc import Callable
from decimal import Decimal

from calculus.diagnostics import LampiError, error
from calculus.source import NOWHERE
from cek.values.kinds import Agent
from runtime.models.endpoints import Endpoint
from runtime.models.prices import NO_CHARGE, Tariff, tariff
from runtime.options import Options


def endpoint_of(agent: Agent, options: Options) -> Endpoint:
    """The run's `base_url` is for agents that name no server, and that speak the format of the run's own `model`."""
    endpoint = Endpoint.of(agent.model or options.model or options.default_model, agent.base_url)
    same_format = not options.model or Endpoint.of(options.model).provider == endpoint.provider
    if options.base_url and not agent.base_url and same_format:
        return endpoint._replace(base_url=options.base_url)
    return endpoint


def tariff_of(agent: Agent, options: Options, listed: Callable[[Endpoint], Tariff | None] = tariff) -> Tariff:
    if agent.price is not None:
        try:
            return Tariff.stated(agent.price)
        except ValueError as problem:
            raise error("config", f"the price of `{agent.name}`: {problem}", agent.span) from None
    endpoint = endpoint_of(agent, options)
    is_the_runs_model = options.own_model or agent.model in (None, options.model)
    if options.price and (is_the_runs_model or not listed(endpoint)):
        return Tariff.stated(options.price)
    if options.own_model:
        return NO_CHARGE
    if found := listed(endpoint):
        return found
    hint = (
        f"state it in dollars for a million tokens, by adding this to `{agent.name}`:\n"
        "price: {input: 1, output: 5}\nor with `--price 1 5`; a model that costs nothing has the price 0"
    )
    raise error("config", f"the price of `{endpoint.model}` is unknown, so no budget could hold", agent.span, hint)


def rates(options: Options, model: str | None, base_url: str | None) -> tuple[Decimal, Decimal] | None:
    """The most that a run would pay for a token in and a token out, or None for a model with no known price."""
    try:
        return tariff_of(Agent("", None, NOWHERE, model=model, base_url=base_url), options).dearest()
    except LampiError:
        return None
