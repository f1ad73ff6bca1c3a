from decimal import Decimal

import pytest

from calculus.check import check
from calculus.diagnostics import LampiError
from calculus.program import load

WORLD = """\
agent a {} agent b { max_tokens: 10 } agent judge -> Bool {} shared x = 0 shared y = 0
tool look : Text -> Text { python: "no_such_module:f", readonly: true } tool act : Text -> Text { python: "m:f" }
"""


@pytest.fixture
def report():
    """Checks some declarations beside a few agents, cells and tools, at $1 and $10 for a million tokens."""

    def prices(model, _url):
        return None if model == "unheard-of" else (Decimal("1e-6"), Decimal("1e-5"))

    return lambda source, **options: check(load(WORLD + source), prices=prices, **options)


@pytest.fixture
def refusal(report):
    def refuse(source):
        with pytest.raises(LampiError) as caught:
            report(source)
        return caught.value.diagnostic

    return refuse
