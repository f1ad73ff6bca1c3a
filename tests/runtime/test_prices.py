"""What is charged, and how a call makes do with what the budget has left."""

import asyncio
import re
from datetime import UTC, datetime
from decimal import Decimal

import genai_prices
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lampi
from runtime.models.endpoints import Endpoint
from runtime.models.price_list import tariff
from runtime.models.prices import NO_CHARGE, Tariff, Usage
from tests.servers.openai_formats import chunk
from tests.servers.provider import Raw, Say

ONE = "agent a {}\nlet main x = a x"
CENT_FOR_TEN = {"input": 0, "output": 1000}


@pytest.mark.parametrize(
    "name",
    [
        "local-model", "llama3.2", "mistral", "mistral:7b", "gemma3:27b", "deepseek-r1:8b", "qwen3-coder:30b", "phi4",
        "gpt-oss-20b", "gpt-oss:120b", "gpt2", "Qwen/Qwen3-8B", "meta-llama/Llama-3.1-8B-Instruct", "olmo-2",
        "GLM-4.7-Flash-GGUF", "Qwen3-14B-Claude-Opus-Distill", "gpt4all-j", "vllm:zai-org/GLM-4.6", "qwen2.5:0.5b",
        "/models/ours.gguf", "anthropic:local", "vllm:qwen/qwen3-8b", "ollama:command-r",
    ],
)  # fmt: skip
def test_a_model_that_people_run_themselves_is_free_on_loopback(name):
    assert tariff(Endpoint.of(name, "http://127.0.0.1:9/v1")) is NO_CHARGE


def test_ollama_is_no_gateway_but_for_its_cloud():
    prices = [tariff(Endpoint.of(name, "http://localhost:11434/v1")) for name in ("command-r", "kimi-k2:1t-cloud")]
    assert prices == [NO_CHARGE, None]


@pytest.mark.parametrize(
    "name",
    [
        "openai/gpt-5.5", "anthropic/claude-opus-5-5", "gemini-2.5-pro", "gemini/gemini-2.5-pro", "xai/grok-4",
        "grok-4", "deepseek-chat", "deepseek/deepseek-chat", "deepseek-v4-pro", "mistral-large-latest",
        "GPT-4o", "o3", "groq/llama-3.3-70b-versatile", "openrouter/qwen/qwen3-8b", "meta-llama/llama-3.3-70b-instruct",
        "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "bedrock/amazon.nova-pro-v1:0", "azure/gpt-4o", "kimi-k2.5",
        "ollama:gemini-2.5-pro", "models/gemini-2.5-pro", "llama-3.3-70b-versatile", "us.deepseek.r1-v1:0",
        "us.meta.llama3-3-70b-instruct-v1:0",
    ],
)  # fmt: skip
def test_a_hosted_name_behind_a_gateway_has_its_price(name):
    assert tariff(Endpoint.of(name, "http://127.0.0.1:9/v1")).dearest().output > 0


@pytest.mark.parametrize(
    "name",
    [
        "gpt-99", "claude-next", "gpt-oss:120b-cloud", "ollama:glm-4.6:cloud", "openai/ours", "azure/ours", "sonnet",
        "azure:ours", "my-claude", "prod_gpt-4o", "gpt4o", "kimi-k99", "z-ai/glm-99", "cohere.command-x-v1:0",
        "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc", "qwen/qwen9-8b:nitro", "@cf/ours-8b",
        "prod-o3",
    ],
)  # fmt: skip
def test_one_with_no_known_price_is_refused(name):
    with pytest.raises(lampi.LampiError, match="price"):
        lampi.run(ONE, "x", model=name, base_url="http://127.0.0.1:9/v1")


@pytest.mark.parametrize("hour", [0, 1, 3, 4, 6, 9, 10, 23])
def test_a_call_costs_the_price_in_force_when_it_leaves(serve, monkeypatch, hour):
    serve([Say("ok", usage=(1000, 50, 0, 4000))])
    when = datetime.now(UTC).replace(hour=hour, minute=0, second=0)
    monkeypatch.setattr("runtime.models.providers.links.time", when.timestamp)
    used = genai_prices.Usage(input_tokens=5000, output_tokens=50, cache_read_tokens=4000)
    listed = genai_prices.calc_price(used, "deepseek-v4-pro", provider_id="deepseek", genai_request_timestamp=when)
    assert lampi.run(ONE, "x", model="deepseek:deepseek-v4-pro").cost.usd == listed.total_price


def test_a_reservation_and_the_bound_take_the_dearest_hour():
    price = tariff(Endpoint.of("deepseek:deepseek-v4-pro"))
    charges = {price.charge(lampi.Usage(output=1), hour * 3600) for hour in range(24)}
    assert (len(charges), price.dearest().output) == (2, max(charges))
    assert Tariff.from_data(price.to_data()) == price


def test_a_charge_for_each_request_is_counted():
    used = genai_prices.Usage(input_tokens=100, output_tokens=50)
    listed = genai_prices.calc_price(used, "sonar", provider_id="perplexity")
    assert listed.model_price.requests_kcount
    assert (
        tariff(Endpoint.of("perplexity/sonar", "http://127.0.0.1:9/v1")).charge(Usage(100, 50), 0) == listed.total_price
    )


def usage(completion, total=None, reasoning=None, **more):
    details = {"reasoning_tokens": reasoning}
    counts = {"prompt_tokens": 10, "completion_tokens": completion, "total_tokens": total}
    return {**counts, "completion_tokens_details": details, **more}


@pytest.mark.parametrize("name", ["openai:local", "xai:grok-4.3", "gemini-2.5-pro", "mistral:mistral-medium-latest"])
@pytest.mark.parametrize(
    ("reports", "output"),
    [
        ([usage(5, 915, 900)], 905),
        ([usage(5, 915)], 905),
        ([usage(5, None, 900)], 905),
        ([usage(5, 15, 900)], 905),
        ([usage(905, 915, 900)], 905),
        ([usage(10, 20, 11)], 10),
        ([usage(1, 11), usage(2, 12), usage(3, 13)], 3),
    ],
)
def test_every_billed_token_is_counted_once(serve, name, reports, output):
    serve([Raw([*(chunk({"content": "a"}, usage=report) for report in reports), chunk({}, "stop")])])
    cost = lampi.run(ONE, "x", model=name).cost
    assert (cost.input_tokens, cost.output_tokens) == (10, output)


def test_a_reply_with_no_usage_counts_at_its_reservation(serve):
    serve([Raw([chunk({"content": "a"}, "stop")])])
    assert lampi.run("agent a { max_tokens: 10 }\nlet main = a 1", model="x", price=CENT_FOR_TEN).cost.usd == Decimal(
        "0.01"
    )


@pytest.mark.parametrize("tokens", [(0, 0), (0, 5), (10, 0)])
@pytest.mark.parametrize(
    "name", ["claude-haiku-5-5", "gpt-4o", "openai-responses:gpt-5.5", "bedrock:amazon.nova-pro-v1:0"]
)
def test_so_does_one_with_zeros_for_usage(serve, name, tokens):
    serve([Say("ok", usage=tokens)])
    result = lampi.run("agent a { max_tokens: 100 }\nlet main = a 1", model=name, price=CENT_FOR_TEN)
    assert result.cost.usd == Decimal("0.1")


@pytest.mark.parametrize("name", ["openrouter:openai/gpt-4o", "openai-responses:gpt-5.5", "gemini:gemini-3.5-flash"])
def test_tokens_that_only_the_total_has_are_counted_in_every_format(serve, name):
    def reply(seen):
        first, rest = seen.speaks.events(Say("ok"), seen, 1)
        stream = b"".join(map(seen.speaks.frame, first + rest))
        stream = re.sub(rb'("total_tokens"|"totalTokenCount"): 15', rb"\1: 915", stream)
        return Raw(stream[start : start + 50] for start in range(0, len(stream), 50))

    serve(reply)
    cost = lampi.run(ONE, "x", model=name).cost
    assert (cost.input_tokens, cost.output_tokens) == (10, 905)


def test_groq_reports_usage_under_its_own_name(serve):
    serve([Raw([chunk({"content": "a"}, "stop", x_groq={"usage": usage(5, 15)})])])
    assert lampi.run(ONE, "x", model="groq:openai/gpt-oss-120b").cost.output_tokens == 5


@pytest.mark.parametrize("name", ["openrouter:openai/gpt-4o", "openai/gpt-4o"])
@pytest.mark.parametrize(
    "bill",
    [
        {"cost": 0.75},
        {"cost": 0.25, "is_byok": True, "cost_details": {"upstream_inference_cost": 0.5}},
        {"cost_in_usd_ticks": 7_500_000_000},
    ],
)
def test_a_servers_own_bill_counts_where_it_is_higher(serve, name, bill):
    serve([Raw([chunk({"content": "a"}, "stop", usage=usage(5, 15, **bill))])])
    assert lampi.run(ONE, "x", model=name).cost.usd == Decimal("0.75")


def test_an_alias_that_turns_out_to_be_billed_needs_a_price_to_go_on(serve):
    server = serve(lambda _: Raw([chunk({"content": "a"}, "stop", usage=usage(5, 15, cost=0.25))]))
    result = lampi.run("agent a {}\nlet main = a (a 1)", model="house")
    assert (result.cost.usd, len(server.requests)) == (Decimal("0.25"), 1)
    assert "the price of `house` is unknown" in result.error.message
    assert (lampi.resume(price={"input": 1, "output": 10}).cost.usd, len(server.requests)) == (Decimal("0.5"), 2)


@pytest.mark.parametrize("finish", [{"finishReason": "CONTINUATION"}, {}])
def test_googles_sdk_sends_no_request_that_was_not_reserved_for(serve, finish):
    unfinished = {"content": {"role": "model", "parts": [{"text": "a"}]}, "continuationToken": "bW9yZQ==", **finish}
    server = serve([Raw([{"candidates": [unfinished]}])] * 3)
    result = lampi.run(ONE, "x", model="gemini:gemini-3.5-flash", attempts=1)
    assert (len(server.requests), result.error.kind) == (1, "provider")


@pytest.mark.parametrize("settings", ['model: "xai:grok-4.3"', 'model: "grok-9", price: {input: 1, output: 2}'])
def test_a_model_that_thinks_past_its_limit_reserves_for_its_whole_context(serve, settings):
    server = serve(lambda _: Say("ok", usage=(10, 400_000)))
    source = f"agent a {{ {settings}, max_tokens: 10 }}\nlet main = pmap a (range 0 30)"
    assert "billed for more than its `max_tokens`" in lampi.check(source).cost.unbounded[0].message
    result = lampi.run(source)
    assert (result.error.kind, "more than its `max_tokens`" in result.error.hint) == ("budget", True)
    assert server.requests and result.cost.usd <= 5


@pytest.mark.parametrize(
    "name", ["gpt-4o-search-preview", "o3-deep-research", "perplexity/sonar", "openai/gpt-4o:online"]
)
def test_a_model_that_searches_is_refused_until_a_request_has_a_price(serve, name):
    server = serve()
    source = 'agent first {}\nagent a { model: "%s", price: {input: 0, output: 0.2%s} }\nlet main = a (first 1)'
    for unbounded in (source % (name, ""), f'agent a {{ model: "{name}" }}\nlet main = a 1'):
        with pytest.raises(lampi.LampiError, match="no budget could hold"):
            lampi.run(unbounded)
    assert not server.requests
    assert 2 < lampi.run(source % (name, ", request: 2")).cost.usd < Decimal("2.01")
    assert lampi.run(source % (name, ", request: 6")).error.kind == "budget"


def test_a_charge_for_each_request_is_in_the_bound():
    assert lampi.check("agent a { price: {input: 0, output: 0, request: 2} }\nlet main = a (a 1)").cost.usd == 4


@pytest.mark.parametrize("name", ["house", "anthropic:house"])
@pytest.mark.parametrize("listing", [{"owned_by": "openai"}, {"pricing": {"prompt": "0.000001"}}])
def test_an_alias_that_its_server_lists_as_sold_is_refused_before_its_first_call(serve, name, listing):
    server = serve()
    server.models = [{"id": "house", **listing}, {"id": "own", "owned_by": "llamacpp"}]
    result = lampi.run("agent a {}\nlet main = pmap a [1, 2]", model=name)
    assert ("the price of `house` is unknown" in result.error.message, server.requests) == (True, [])
    assert lampi.resume(price={"input": 0, "output": 0}).ok
    assert lampi.run(ONE, "x", model="own").cost.usd == 0


@pytest.mark.parametrize(
    ("name", "hint"),
    [("sonnet", "`claude-sonnet-"), ("gpt4", "`gpt-4`"), ("anthropic/claude-opus-5-5", "`anthropic:claude-opus-5-5`")],
)
def test_a_name_that_is_almost_right_gets_a_hint(name, hint):
    with pytest.raises(lampi.LampiError, match=hint):
        lampi.run(ONE, "x", model=name)


def test_once_a_server_has_passed_its_limit_later_calls_reserve_for_that(serve):
    serve(lambda _: Say("ok", usage=(1, 900)))
    source = "agent a { max_tokens: 10 }\nlet main = a 0; pmap a (range 0 30)"
    result = lampi.run(source, model="x", price=CENT_FOR_TEN, overlap=False)
    assert (result.error.kind, result.cost.usd) == ("budget", Decimal("4.5"))
    assert "is billed for more" in result.notes[0]


@pytest.mark.parametrize(
    "name",
    [
        "claude-haiku-5-5",
        "gpt-5.5",
        "gemini:gemini-3.5-flash",
        "bedrock:us.anthropic.claude-haiku-5-5",
    ],
)
def test_tokens_are_counted_only_when_the_bytes_do_not_fit(serve, name):
    server, price = serve(), {"input": 20, "output": 1}
    assert lampi.run(ONE, "word " * 20_000, model=name, price=price).ok
    assert not server.counts
    assert lampi.run(ONE, "word " * 60_000, model=name, price=price).ok
    assert (len(server.counts), server.requests[-1].limit) == (1, 16_000)
    assert lampi.run(ONE, "word " * 60_000, model=name, price=price, budget=1).error.kind == "budget"
    assert len(server.requests) == 2


@pytest.mark.parametrize("name", ["openai:claude-opus-4-1", "openrouter:anthropic/claude-opus-4.1"])
def test_a_gateway_without_responses_is_asked_to_count_in_anthropics_format(serve, name):
    server = serve()
    server.lacks = "/responses"
    assert lampi.run(ONE, "word " * 56_000, model=name).ok
    assert [(seen.format, seen.key) for seen in server.counts] == [("anthropic", server.requests[0].key)]
    server.lacks = "_tokens"
    assert lampi.run(ONE, "word " * 56_000, model=name).error.kind == "budget"


def needs(tokens):
    return lambda seen: Say(
        "text", stop="max_tokens" if seen.limit < tokens else None, usage=(1, min(tokens, seen.limit))
    )


def test_a_call_gets_what_is_left_and_being_cut_off_there_is_a_stop_that_resumes(serve, model):
    server = serve(needs(3000))
    source = 'agent a {}\nlet main = a (try a "x" catch _ -> "caught")'
    stopped = lampi.run(source, model=model, price=CENT_FOR_TEN)
    assert (stopped.status, stopped.error.kind, stopped.cost.usd, stopped.cost.calls) == ("stopped", "budget", 5, 1)
    assert "only 2,000 tokens" in stopped.error.message
    assert lampi.resume(budget=7).error.kind == "budget"  # no more room than before, so nothing is sent
    done = lampi.resume(budget=100)
    assert (done.value, done.cost.usd, done.cost.calls) == ("text", 8, 2)
    assert [seen.limit for seen in server.requests] == [5000, 2000, 16_000]
    assert lampi.replay().value == "text"


def test_a_call_that_the_budget_leaves_little_does_not_think_and_says_so(serve):
    server = serve()
    result = lampi.run(ONE, "x", price=CENT_FOR_TEN, budget=1)
    assert (server.requests[0].limit, server.requests[0].body["thinking"]) == (1000, {"type": "disabled"})
    assert "the budget left `a`" in result.notes[0]
    recording = lampi.recording()
    assert recording.bodies(next(recording.steps()).request) == [server.requests[0].body]


def test_a_stated_or_a_whole_limit_that_is_reached_is_a_failure(serve):
    serve(needs(20_000))
    assert lampi.run(ONE, "x").error.kind == "truncated"
    stated = "agent a { max_tokens: 3000 }\nlet main = a 1"
    assert lampi.run(stated, price=CENT_FOR_TEN).error.kind == "truncated"
    assert lampi.run(stated, price=CENT_FOR_TEN, budget=2).cost.usd == 0


@settings(max_examples=60, deadline=None, derandomize=True, database=None)
@given(
    st.integers(0, 60), st.lists(st.tuples(st.integers(0, 5), st.integers(1, 20_000)), min_size=1), st.integers(0, 9)
)
def test_calls_that_take_what_is_left_never_overspend(budget, fates, seed):
    bill = []

    async def model(call):
        index = len(bill)
        delay, wanted = fates[index % len(fates)]
        bill.append(call.max_tokens)
        assert sum(bill) <= budget * 1000
        for _ in range(delay):
            await asyncio.sleep(0)
        bill[index] = min(wanted, call.max_tokens)
        return lampi.Reply(
            "ok", stop="end" if wanted == bill[index] else "truncated", usage=lampi.Usage(0, bill[index])
        )

    source = 'agent a {}\nlet main = pmap (\\n. try a (a n) catch _ -> "") (range 0 5)'
    result = lampi.run(source, model=model, price=CENT_FOR_TEN, budget=budget, seed=seed, journal=False)
    assert result.ok or result.error.kind == "budget"
    assert sum(bill) == result.cost.usd * 1000


def test_a_budget_of_the_checkers_bound_is_enough(serve):
    serve(lambda seen: Say("ok", usage=(len(seen.text), seen.limit)))
    source = 'agent a { model: "claude-sonnet-5-6" }\nlet main = a (a "x")'
    bound, result = lampi.check(source).cost, lampi.run(source, budget=lampi.check(source).cost.usd)
    assert result.ok and result.cost.output_tokens <= bound.output_tokens
