"""An agent's validator is the worker's own, as a tool is."""

import json
from datetime import date

import pytest
from pydantic import BaseModel

from lampi import Lam
from tests.servers.provider import Say

pytestmark = pytest.mark.temporal


class Visit(BaseModel):
    day: date
    guests: int = 1


def test_a_worker_runs_the_validator_and_one_without_it_refuses_before_any_call(serve_here, provider):
    provider.script = lambda seen: Say(json.dumps({"day": "2027-01-02" if "valid date" in seen.text else "soon"}))
    program = Lam("a", answer=Visit).program()
    refused = serve_here().run(program, "q")
    assert (refused.status, provider.requests) == ("rejected", [])
    assert f"--tool {__name__}:Visit" in refused.error.hint

    result = serve_here(tools={f"{__name__}:Visit": Visit}).run(program, "q")
    assert (result.value, result.cost.calls) == ({"day": "2027-01-02", "guests": 1}, 2)
    assert result.value_as(Visit) == Visit(day=date(2027, 1, 2))
