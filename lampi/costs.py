"""A cost, as people and `--json` are shown it."""

from decimal import Decimal

from calculus.data import Data
from cek.requests import Cost


def cost_to_json(cost: Cost) -> dict[str, Data]:
    tokens = {"input_tokens": cost.input_tokens, "output_tokens": cost.output_tokens}
    return {"calls": cost.calls, **tokens, "usd": float(cost.usd) or 0, "seconds": round(cost.seconds, 3) or 0}


def money(usd: Decimal) -> str:
    """To the cent, or to two digits that are not zero."""
    return f"${usd:,.{max(2, 1 - usd.adjusted())}f}" if usd else "$0"


def spend(cost: Cost, simulated: bool = False) -> str:
    calls = f"{cost.calls:,} {'simulated ' * simulated}call{'s' * (cost.calls != 1)}"
    if simulated:
        return calls
    return f"{calls}, {cost.input_tokens:,} tokens in, {cost.output_tokens:,} out, {money(cost.usd)}"
