"""An agent's validator is the worker's own, as a tool is, and no validator changes an object twice."""

import json
from datetime import date

import pytest
from pydantic import BaseModel

from lampi import Lam, LampiError
from tests.runtime.test_handing import STILL_HANDED_ON, Price, is_dear, make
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


def test_no_function_gets_an_object_that_was_validated_twice(serve_here):
    cluster = serve_here(tools={"make": make, "dear": is_dear})
    declared = 'tool make : () -> {cents: Int} { python: "make" }\n'
    made = cluster.run(declared + "let main = make ()")
    assert made.value == {"cents": 100}
    with pytest.raises(LampiError, match=r"changes \$.cents each time"):
        made.value_as(Price)
    source = declared + 'tool dear : {cents: Int} -> Bool { python: "dear" }\nlet main = dear (make ())'
    for handing in [source, *STILL_HANDED_ON]:
        assert "would reach `is_dear` with another value" in cluster.run(handing).error.message
