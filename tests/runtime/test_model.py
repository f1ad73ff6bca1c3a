"""Against a real model, through both routes. It is small, so these test the plumbing and not its wit."""

from pathlib import Path

import pytest

import lampi
from runtime.models.prompts import call_of
from runtime.models.sizes import size_of
from runtime.policy.routes import endpoint_of
from tests.servers.llama import llama_server

pytestmark = pytest.mark.model
RESEARCH = Path(__file__).parents[2] / "examples/research.lampi"


@pytest.fixture(scope="module")
def url():
    with llama_server() as url:
        yield url


@pytest.fixture(params=["anthropic", "openai"])
def local(request, url):
    return {"model": f"{request.param}:local", "base_url": url + "/v1" * (request.param == "openai")}


def test_the_researcher_and_the_critic(url, cli):
    report = cli("run", RESEARCH, "tidal power", "--model", "anthropic:local", "--base-url", url, "--json").report
    assert (report["status"], report["simulated"]) == ("ok", False), report["error"]
    notes = report["value"]["notes"]
    assert len(notes) == 2
    assert all("tid" in note["finding"].lower() and note["doubt"].strip() for note in notes)
    assert report["value"]["summary"].strip()
    assert (report["cost"]["calls"], report["cost"]["usd"]) == (5, 0)
    assert report["cost"]["input_tokens"] > 100 and report["cost"]["output_tokens"] > 20
    assert cli("replay", "--json").report["value"] == report["value"]


def test_streamed_text_is_the_answer_and_the_reservation_covers_it(local):
    events = []
    source = 'agent a { system: "Answer briefly.", max_tokens: 60 }\nlet main = a "What is the capital of France?"'
    result = lampi.run(source, on_event=events.append, **local)
    assert "Paris" in result.value
    assert "".join(event.text for event in events if event.kind == "text") == result.value
    [(ask, _, _)] = lampi.recording().steps()
    assert 0 < result.cost.input_tokens <= size_of(call_of(ask, endpoint_of(ask.agent, result.options), []))


def test_the_cap_on_tokens_holds(local):
    result = lampi.run('agent a { max_tokens: 4 }\nlet main = a "Tell a long story."', **local)
    assert (result.error.kind, result.cost.output_tokens) == ("truncated", 4)


def test_structured_output(url):
    source = 'agent a -> {city: Text, big: Bool} { max_tokens: 60 }\nlet main = a "Name the capital of France."'
    assert lampi.run(source, model="openai:local", base_url=url + "/v1").value.keys() == {"city", "big"}


def test_a_tool_is_called_and_its_result_goes_back(local):
    cities = []
    source = """
    tool weather : {city: Text} -> Text { python: "weather", readonly: true, description: "The weather in a city." }
    agent a { tools: [weather], max_tool_calls: 1, max_tokens: 80 }
    let main = a "Call the weather function for the city Paris."
    """
    result = lampi.run(source, tools={"weather": lambda city: cities.append(city.title()) or "sunny"}, **local)
    assert (cities, result.cost.calls) == (["Paris"], 2), result


@pytest.mark.parametrize("prefix", ["openai-responses", "vllm", "ollama"])
def test_the_librarys_other_ways_to_it(url, prefix):
    source = 'agent a { max_tokens: 60, temperature: 0 }\nlet main = a "What is the capital of France?"'
    result = lampi.run(source, model=f"{prefix}:local", base_url=url + "/v1")
    assert ("Paris" in result.value, result.cost.output_tokens > 0, result.notes) == (True, True, [])


def test_a_result_that_the_context_cannot_hold_is_shortened(local):
    source = """
    tool weather : {city: Text} -> Text { python: "weather", readonly: true, description: "The weather in a city." }
    agent a { tools: [weather], max_tool_calls: 1, max_tokens: 80 }
    let main = a "Call the weather function for the city Paris."
    """
    report = "temperature " * 250 + "1 2 3 4 5 " * 500 + "temperature " * 100  # what is kept is quick to read
    result = lampi.run(source, tools={"weather": lambda city: report}, **local)
    assert (result.cost.calls, "shortened" in result.notes[-1]) == (2, True), result


def test_a_variant_with_an_optional_and_a_range(url):
    source = """
    type Reply = Known {city: Text, river: Text?, sure: Int 0..100 @"percent"} | Unknown
    agent a -> Reply { max_tokens: 120, temperature: 0 }
    let main = case a "Name the capital of France." of Known {city} -> city, Unknown -> "unknown" end
    """
    result = lampi.run(source, model="openai:local", base_url=url + "/v1")
    assert result.ok and result.notes == [], result


def test_a_prompt_whose_bytes_do_not_fit_the_budget_is_counted(local):
    source = "agent a { max_tokens: 1, price: {input: 10000, output: 0} }\nlet main x = a x"
    result = lampi.run(source, "understanding " * 60, **local)
    assert result.cost.calls == 1 and 0 < result.cost.usd < 5
