"""What becomes of each kind of reply, through the real SDKs."""

import json

import pytest

import lampi
from tests.servers.provider import Refuse, Say

PLAIN = 'agent a { system: "Be brief." }\nlet main x = a x'
SEARCHER = """
tool search : {query: Text} -> Text { python: "search", readonly: true, description: "Looks things up." }
agent a { system: "Use the tool.", tools: [search], max_tool_calls: 3 }
let main x = a x
"""


def typed(signature, retries=0):
    return f'agent a -> {signature} {{ system: "Answer.", retries: {retries} }}\nlet main = a "x"'


def searching(seen):
    return {"search": lambda query: seen.append(query) or f"found {query}"}


def test_a_plain_call(serve, model):
    server = serve(["Hello."])
    result = lampi.run(PLAIN, "hi", model=model)
    assert (result.value, result.cost.calls, result.cost.input_tokens, result.cost.output_tokens) == (
        "Hello.",
        1,
        10,
        5,
    )
    [seen] = server.requests
    assert (seen.body["model"], seen.system, seen.turns) == (model, "Be brief.", [("user", "hi")])
    assert "cache_control" not in seen.body


def test_each_agent_has_its_own_model_and_settings(serve):
    server = serve()
    source = """
    agent a { system: "A.", model: "openai:local", temperature: 0.5 }
    agent b { system: "B.", max_tokens: 32000, temperature: 0 }
    let main = b (a "x")"""
    result = lampi.run(source)
    assert result.value == "echo(echo(x))"
    first, second = server.requests
    assert (first.format, first.body["model"], first.body["temperature"]) == ("openai", "local", 0.5)
    assert (second.format, second.body["max_tokens"]) == ("anthropic", 32000)
    assert result.notes == ["the `temperature` of `b` was left out, since `claude-haiku-5-5` does not take it"]


@pytest.mark.parametrize("text", [None, "", " \n "])
def test_an_empty_reply_fails_and_is_paid_for(serve, model, text):
    serve([Say(text)])
    result = lampi.run(PLAIN, "hi", model=model)
    assert (result.status, result.error.kind, result.cost.calls) == ("failed", "empty", 1)
    assert result.cost.usd > 0


@pytest.mark.parametrize("text", [None, "", " \n "])
def test_no_empty_message_is_ever_sent(serve, model, text):
    server = serve([Say(text), "true", "fine"])
    source = 'agent a -> Bool { system: "" }\nagent b { system: " " }\nlet main = if a "" then b " " else ""'
    assert lampi.run(source, model=model).value == "fine"
    assert len(server.requests) == 3


@pytest.mark.parametrize(
    ("model", "stop", "kind"),
    [
        ("claude-haiku-5-5", "max_tokens", "truncated"),
        ("claude-haiku-5-5", "model_context_window_exceeded", "truncated"),
        ("claude-haiku-5-5", "pause_turn", "truncated"),
        ("claude-haiku-5-5", "refusal", "refused"),
        ("claude-haiku-5-5", "something_new", "provider"),
        ("gpt-5.4-mini", "max_tokens", "truncated"),
        ("gpt-5.4-mini", "refusal", "refused"),
        ("gpt-5.4-mini", "content_filter", "refused"),
    ],
)
def test_a_reply_that_did_not_end_well_is_no_vote_and_is_not_retried(serve, model, stop, kind):
    server = serve([Say('{"answer": true}', stop=stop)])
    result = lampi.run(typed("Bool", retries=2), model=model)
    assert (result.error.kind, len(server.requests), result.cost.output_tokens) == (kind, 1, 5)
    assert kind == "provider" or '{"answer": true}' in result.error.message


@pytest.mark.parametrize(("stop", "kind"), [("max_tokens", "truncated"), ("schema_enforcement_failed", "invalid")])
def test_no_tool_runs_on_a_reply_that_was_cut_short(serve, stop, kind):
    server, seen = serve([Say("Let me look", uses=[("search", {"query": "x"})], stop=stop)]), []
    result = lampi.run(SEARCHER, "hi", tools=searching(seen))
    assert (result.error.kind, seen, len(server.requests)) == (kind, [], 1)


def test_each_tool_call_gets_one_result_and_slips_go_back_to_the_model(serve, model):
    uses = [("search", {"query": "tides"}), ("serch", {}), ("search", '{"query": ')]
    server, seen = serve([Say("Looking.", uses=uses), "Done."]), []
    assert lampi.run(SEARCHER, "hi", model=model, tools=searching(seen)).value == "Done."
    assert seen == ["tides"]
    results = json.dumps(server.requests[1].body["messages"][2:])
    assert "found tides" in results
    assert results.count('"is_error": true') + results.count("Error: ") == 2


def test_a_tool_that_raises_tells_the_model(serve, model):
    server = serve([Say(uses=[("search", {"query": "x"})]), "Sorry."])
    assert lampi.run(SEARCHER, "hi", model=model, tools={"search": lambda query: 1 / 0}).value == "Sorry."
    assert "ZeroDivisionError" in server.requests[1].text


def test_ten_tool_calls_under_a_cap_of_three(serve, model):
    server, seen = serve([Say(uses=[("search", {"query": str(n)}) for n in range(10)]), "Done."]), []
    assert lampi.run(SEARCHER, "hi", model=model, tools=searching(seen)).value == "Done."
    assert sorted(seen) == ["0", "1", "2"]
    assert server.requests[1].body["tool_choice"] in ("none", {"type": "none"})


def test_a_model_that_always_calls_tools_is_stopped(serve, model):
    server, seen = serve(lambda _: Say("Again.", uses=[("search", {"query": "x"})])), []
    result = lampi.run(SEARCHER, "hi", model=model, tools=searching(seen))
    assert (result.error.kind, len(seen), len(server.requests)) == ("tools", 3, 4)


def test_opaque_blocks_go_back_unchanged_even_after_a_resume(serve):
    server = serve([Say("Looking.", uses=[("search", {"query": "x"})], thinking="Hmm, 日本."), Refuse(401), "Done."])
    assert lampi.run(SEARCHER, "hi", tools=searching([])).status == "failed"
    assert lampi.resume("last", tools=searching([])).value == "Done."
    assert server.requests[1].body == server.requests[2].body
    blocks = server.requests[2].body["messages"][1]["content"]
    assert blocks[0]["thinking"] == "Hmm, 日本."  # the server has checked its signature
    assert [block["type"] for block in blocks] == ["thinking", "text", "tool_use"]
    assert server.requests[2].body["cache_control"] == {"type": "ephemeral"}


def test_a_tool_may_have_a_name_that_providers_refuse(serve, model):
    def reply(seen):
        tool = seen.body["tools"][0]
        return Say(uses=[(tool.get("function", tool)["name"], {"query": "q"})]) if len(seen.turns) == 1 else seen.text

    serve(reply)
    source = SEARCHER.replace("tool search", "tool 搜索'").replace("[search]", "[搜索']")
    assert lampi.run(source, "hi", model=model, tools=searching([])).value == "found q"


@pytest.mark.parametrize("tools", ["", ", tools: [search]"])
@pytest.mark.parametrize("trim", ["drop 0", "drop 1", "drop 2", "take 2", "take 3", "take 0"])
def test_any_trimmed_conversation_is_a_valid_request(serve, model, trim, tools):
    server = serve([Say(uses=[("search", {"query": "a"}), ("search", {"query": "b"})]), "First.", "Second."])
    source = SEARCHER.replace("let main x = a x", "") + (
        f'agent b {{ system: "B."{tools} }}\n'
        "let main x = let all = [user_says x] ++ (converse a [user_says x]).messages in\n"
        f"  (converse b ({trim} (all ++ all))).answer"
    )
    assert lampi.run(source, "hi", model=model, tools=searching([])).value == "Second."
    assert len(server.requests) == 3


def test_three_speakers_make_a_valid_request(serve, model):
    server = serve()
    said = '[assistant_says "I begin.", user_says "Ann: one", user_says "Bo: two", assistant_says "Me again."]'
    assert lampi.run(f'(converse (Lam("c", "C.")) {said}).answer', model=model).ok
    assert [text for _, text in server.requests[0].turns][1:4] == ["I begin.", "Ann: one\n\nBo: two", "Me again."]


def test_braces_arrive_unchanged(serve, model):
    server = serve()
    source = 'agent a { system: "Reply as {\\"a\\": 1} or {" }\nlet main topic = a f"About {topic}"'
    lampi.run(source, "{topic} {{x}}", model=model)
    assert (server.requests[0].system, server.requests[0].text) == ('Reply as {"a": 1} or {', "About {topic} {{x}}")
    with pytest.raises(lampi.LampiError, match="missing"):
        lampi.run('Lam("a", "A.") "x"; f"{missing}"', model=model)
    assert len(server.requests) == 1


NOTE = {"text": 'a } and ``` and "[1]"', "scores": [1, 2]}
JSON = json.dumps(NOTE)


@pytest.mark.parametrize(
    ("signature", "reply", "value"),
    [
        ("{text: Text, scores: [Int]}", JSON, NOTE),
        ("{text: Text, scores: [Int]}", f"```json\n{JSON}\n```", NOTE),
        ("{text: Text, scores: [Int]}", f"Sure {{ here [1] it is:\n```\n{JSON}\n```\nEnjoy :}}", NOTE),
        ("[Int]", '{"answer": [1, 2]}', [1, 2]),
        ("[Int]", "They are [1, 2], I think [sic].", [1, 2]),
        ("(Int, Text)", '{"answer": [1, "a"]}', [1, "a"]),
        ("Bool", "**True.**", True),
        ("Number", "-0.5", -0.5),
        ("Int", "```json\r\n5\r\n```", 5),
        ("{n: Int}", '{"n": 1, "n": 1}', {"n": 1}),
        ("Text", '{"answer": "x"}', '{"answer": "x"}'),
        ('"writer" | "writer_2" | "编辑"', "  **writer_2**\n", "writer_2"),
        ('"writer" | "writer_2" | "编辑"', "编辑。", "编辑"),
        ('"writer" | "writer_2" | "编辑"', '{"answer": "Writer"}', "writer"),
        ('"1" | "true"', "1", "1"),
        ('"writer" | "writer_2"', r"**writer\_2**", "writer_2"),
        ('"_a" | "a" | "a.b"', r"\_a", "_a"),
        ('"writer" | "writer_2"', r'{"answer": "writer\_2"}', "writer_2"),
        ("{first_name: Text}", r'{"first\_name": "a\\_b"}', {"first_name": "a\\_b"}),
        ("[Int]", "As [3] shows:\n\n[4]\n\nThat is all.", [4]),
        ("[Int]", "None were found.\n```json\n[]\n```", []),
        ("[Text]", 'I would pick ["a"] here, as in [2].', ["a"]),
    ],
)
def test_typed_answers_are_read(signature, reply, value):
    assert lampi.run(typed(signature), model=lambda _: reply, journal=False).value == value


@pytest.mark.parametrize(
    ("signature", "reply"),
    [
        ("[Int]", "[[1, 2], [3"),
        ("[Int]", 'See [1]. The list is [1, 2, "x"]'),
        ("[Int]", "See [1]. The list is [1, 2, x]"),
        ("[Text]", "To do:\n- [ ] buy milk"),
        ("[Text]", "[ ] buy milk"),
        ("[Text]", "To do:\n[ ]\nmilk"),
        ("[Int]", "No figures.\nSources:\n[1]"),
        ("[Text]", 'Read it from row["name"].'),
        ("[Int]", "No figures are given; see note [1]."),
        ("[Int]", "It was shown before [1, 2], and again."),
        ("[Int]", "No figures are given. Sources: [1, 2]"),
        ("[Int]", "[1] Smith, 1990"),
        ("[Int]", "[1](https://example.com)"),
        ("(Int, Int)", "Scores lie in [0, 1]."),
        ("{n: Int}", '{"outer": {"n": 1}, oops}'),
        ("{n: Int}", '{outer: {"n": 1}}'),
        ("{n: Int}", '{"n": 1} or {"n": 2}'),
        ("{n: Int}", '{"n": 1, "n": 2}'),
        ("Map Int", 'So: {"tea": 1, "cake": 1, "tea": 2}'),
        ("{n: Int}", '{"n": 1.5}'),
        ("Number", "NaN"),
        ("Number", "1e999"),
        ("Number", ".5"),
        ("Bool", "not true"),
        ('"safe" | "unsafe"', "not safe"),
        ('"safe" | "unsafe"', "safe or unsafe"),
        ('"a" | "A"', "*a*?"),
        pytest.param("[Int]", "[" * 100_000, id="deep"),
    ],
)
def test_nothing_is_guessed(signature, reply):
    assert lampi.run(typed(signature), model=lambda _: reply, journal=False).error.kind == "invalid"


def test_one_bad_item_gives_its_path_and_the_reply_after_bounded_repairs(serve, model):
    reply = '{"items": [{"n": 1}, {"n": "two"}, {"n": 3}]}'
    server = serve(lambda _: reply)
    result = lampi.run(typed("{items: [{n: Int}]}", retries=2), model=model)
    assert result.error.kind == "invalid"
    assert "items[1].n" in result.error.message
    assert json.dumps(reply) in result.error.message
    assert (len(server.requests), result.cost.calls, result.cost.output_tokens) == (3, 3, 15)
    assert server.requests[0].schema["required"] == ["items"]
    assert server.requests[1].turns[1] == ("assistant", reply)
    assert "items[1].n" in server.requests[1].text


def test_a_choice_is_repaired(serve, model):
    server = serve(["writer and editor", '{"answer": "editor"}'])
    result = lampi.run('choose (Lam("m", "Who?")) ["writer", "editor"] "so far"', model=model)
    assert (result.value, result.cost.calls) == ("editor", 2)
    assert server.requests[0].schema["properties"]["answer"]["enum"] == ["writer", "editor"]
