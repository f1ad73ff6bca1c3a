"""What servers refuse or get wrong, in the words and shapes that their users report, and the notes that result."""

import json

import pytest

import lampi
from tests.servers.openai_formats import chunk
from tests.servers.provider import Raw, Refuse, Say

LOCAL = {"model": "openai:local", "price": {"input": 1, "output": 10}}
ADDER = """tool add : {a: Int, b: Int} -> Int { python: "add", readonly: true }
agent a { tools: [add] }
let main = a "x" """
READER = """tool fetch : {page: Int} -> Text { python: "fetch", readonly: true }
agent a { tools: [fetch] }
let main = a "x" """


def agent(settings="", answer=""):
    return f'agent a {answer} {{ {settings} }}\nlet main = a "x"'


@pytest.mark.parametrize(
    ("source", "field", "message", "note"),
    [
        (agent("temperature: 0"), "temperature", "Unsupported value: 'temperature' does not support 0", "temperature"),
        (agent('effort: "low"'), "reasoning_effort", "Unrecognized request argument: reasoning_effort", "effort"),
        (agent("", "-> Bool"), "response_format", "This response_format type is unavailable now", "in words"),
        (
            agent("", "-> Bool"),
            "response_format",
            "\\n is not allowed in string literals for structured outputs",
            "words",
        ),
        (agent("", "-> Bool"), "response_format", "JSON mode is not supported for this model", "in words"),
        (agent("", "-> Bool"), "response_format", "Input should be 'text' or 'json_object'", "in words"),
        (agent(), "max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens' instead.", None),
    ],
)
def test_what_a_server_refuses_is_left_out_with_a_note_and_remembered(serve, source, field, message, note):
    server = serve(lambda seen: Refuse(400, message) if field in seen.body else "true")
    for requests in (2, 3):
        result = lampi.run(source, attempts=1, **LOCAL)
        assert (result.ok, result.cost.calls, len(server.requests)) == (True, 1, requests)
        assert [note in said for said in result.notes] == [True] * bool(note)
    recording = lampi.recording()
    assert recording.bodies(next(recording.steps()).request) == [server.requests[-1].body]
    assert server.requests[-1].limit == 16_000


def test_claude_is_asked_in_words_too_but_only_for_the_schema_that_it_refused(serve):
    refusal = Refuse(400, "The compiled grammar is too large")
    server = serve(lambda seen: refusal if "integer" in str(seen.schema) else "1" if not seen.schema else "true")
    assert lampi.run(agent("", "-> Int")).value == 1
    assert lampi.run(agent("", "-> Bool")).notes == []
    assert [bool(seen.schema) for seen in server.requests] == [True, False, True]


def test_a_refusal_that_leaving_out_does_not_mend_teaches_nothing(serve):
    server = serve([Refuse(400, "bad temperature"), Refuse(400, "no such model")])
    assert "no such model" in lampi.run(agent("temperature: 0"), **LOCAL).error.message
    assert lampi.run(agent("temperature: 0"), **LOCAL).notes == []
    assert server.requests[-1].body["temperature"] == 0


@pytest.mark.parametrize(
    ("status", "most", "message"),
    [
        (400, 4096, "max_tokens is too large: {}. This model supports at most 4096 completion tokens"),
        (400, 8192, "max_tokens: {} > 8192, which is the maximum allowed number of output tokens for x-20241022"),
        (400, 8192, "Invalid max_tokens value, the valid range of max_tokens is [1, 8192]"),
        (400, 8000, "max_tokens for `x-3.1-8b` must be less than or equal to 8000"),
        (400, 8192, "maxOutputTokens of {} but the supported range is from 1 (inclusive) to 8193 (exclusive)"),
        (400, 10000, "The maximum tokens you requested exceeds the model limit of 10000"),
        (400, 4000, "This model's maximum context length is 4096 tokens (20 in the messages, {} in the completion)"),
        (413, 4000, "Request too large on tokens per minute (TPM): Limit 6000, Requested {}"),
    ],
)
def test_the_default_limit_stays_within_the_models(serve, model, status, most, message):
    server = serve(lambda seen: Refuse(status, message.format(seen.limit)) if seen.limit > most else "ok")
    assert lampi.run(agent(), model=model, attempts=1).notes == []
    before = len(server.requests)
    assert "was lowered" in lampi.run(agent("max_tokens: 12000"), model=model).notes[0]
    assert [seen.limit for seen in server.requests[before - 1 :]] == [most, most]


@pytest.mark.parametrize(
    "body",
    [
        [{"error": {"code": 400, "message": "the real cause"}}],
        {"error": "the real cause"},
        {"detail": "the real cause"},
        {"detail": [{"loc": ["body", "seed"], "msg": "the real cause"}]},
        {"object": "error", "message": {"detail": [{"msg": "the real cause"}]}},
        {"error": {"message": "Provider returned error", "metadata": {"raw": '{"message": "the real cause"}'}}},
        {"statusCode": 400, "error": "Bad Request", "message": "the real cause"},
        {"reason": "the real cause"},
        {"error": "Bad Request", "description": "the real cause"},
        {"error": {"message": "Invalid argument", "details": [{"violations": [{"description": "the real cause"}]}]}},
        {"error": "invalid_request", "error_description": "the real cause"},
        {"message": "Validation failed", "detail": "the real cause"},
        {"error": True, "reason": "the real cause"},
        "<html>the real cause</html>",
    ],
)
@pytest.mark.parametrize("status", [400, 200])
def test_an_error_keeps_its_cause(serve, model, body, status):
    serve([Refuse(status, body=body)])
    assert "the real cause" in lampi.run(agent(), model=model, attempts=1).error.message


@pytest.mark.parametrize(
    ("refusal", "kind"),
    [
        (Refuse(429, body={"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}), "provider"),
        (Refuse(429, body={"error": {"code": "project_spend_limit_exceeded"}}), "provider"),
        (Refuse(429, "Your project has exceeded its monthly spending cap."), "provider"),
        (Refuse(429, "Budget has been exceeded! Current cost: 10.1"), "provider"),
        (Refuse(429, "Insufficient balance. Please recharge."), "provider"),
        (Refuse(500, headers={"x-should-retry": "false"}), "provider"),
        (Raw([{"type": "error", "error": {"code": 400, "message": "no"}}]), "provider"),
        (Refuse(400, body={"error": {"code": "content_filter", "message": "filtered"}}), "refused"),
    ],
)
def test_what_will_not_pass_is_tried_once(serve, model, refusal, kind):
    server = serve(lambda _: refusal)
    assert (lampi.run(agent(), model=model).error.kind, len(server.requests)) == (kind, 1)


@pytest.mark.parametrize(
    "first",
    [
        Say("half", stop="error"),
        Refuse(429, "Over the rate limit. Reduce the length of the prompt, or try again later.", retry_after=0),
        Raw([{"error": {"type": "invalid_request_error", "code": "tool_use_failed", "message": "bad call"}}]),
        Refuse(400, headers={"x-should-retry": "true"}),
    ],
)
def test_what_may_pass_is_tried_again(serve, no_pauses, first):
    serve([first, "whole"])
    assert lampi.run(agent(), **LOCAL).value == "whole"


def test_an_error_after_the_limit_is_a_reply_that_was_cut_short(serve):
    serve([Raw([chunk({"content": "Half"}, "length"), chunk({}, error={"code": 400, "message": "Token limit"})])])
    assert lampi.run(agent(), model="openrouter:openai/gpt-4o").error.kind == "truncated"


def test_claudes_refusal_says_why(serve):
    serve([Say(stop="refusal")])
    assert lampi.run(agent()).error.message == "`a` refused to answer: (cyber: It looks like malware.)"


def test_a_reply_that_the_provider_could_not_hold_to_the_schema_is_asked_for_afresh(serve):
    server = serve([Say('{"ans', stop="schema_enforcement_failed"), '{"answer": 1}'])
    assert lampi.run(agent("", "-> Int")).value == 1
    assert server.requests[0].body == server.requests[1].body


def use(index, id, arguments, name="add", **more):
    call = {"index": index, "id": id, "function": {"name": name, "arguments": arguments}, **more}
    return chunk({"tool_calls": [{field: value for field, value in call.items() if value is not None}]})


ONE, TWO = '{"a": 1, "b": 2}', '{"a": 3, "b": 4}'


@pytest.mark.parametrize(
    "events",
    [
        [use(0, "x", ONE), use(0, "y", TWO)],
        [use(None, "x", ONE), use(None, "y", TWO)],
        [use(0, None, ONE), use(0, "", TWO)],
        [use(0, "x", json.loads(ONE)), use(1, "y", json.loads(TWO))],
        [use(0, "x", ONE[:5]), use(1, "y", TWO[:5]), use(0, None, ONE[5:], None), use(1, None, TWO[5:], None)],
        [use(0, "x", ""), use(0, "x", ONE[:5]), use(0, "x", ONE[5:]), use(0, "y", TWO, r"add")],
    ],
)
def test_two_calls_are_two_calls_however_they_are_streamed(serve, events):
    server = serve([Raw([*events, chunk({}, "tool_calls")]), "Done."])
    assert lampi.run(ADDER, tools={"add": lambda a, b: a + b}, **LOCAL).ok
    assert server.requests[1].turns[2:] == [("tool", "3"), ("tool", "7")]


def test_geminis_signature_goes_back_through_a_compatible_server(serve):
    signature = {"google": {"thought_signature": "c2ln"}}
    server = serve([Raw([use(None, "x", ONE, extra_content=signature), chunk({}, "stop")]), "Done."])
    assert lampi.run(ADDER, tools={"add": lambda a, b: a + b}, model="gemini-3.5-flash").ok
    assert server.requests[1].body["messages"][1]["tool_calls"][0]["extra_content"] == signature


@pytest.mark.parametrize("name", ["搜索", "3d view", "look_up"])
def test_a_model_can_read_a_tools_real_name_and_call_it_by_that(serve, any_model, name):
    server, seen = serve([Say(uses=[(name.replace("_", "\\_"), {"a": 1, "b": 2})]), "Done."]), []
    source = ADDER.replace("readonly", f'name: "{name}", readonly')
    assert lampi.run(source, tools={"add": lambda a, b: seen.append(a) or 3}, model=any_model).ok
    [tool] = server.requests[0].tools
    assert (seen, name in tool["name"] + tool.get("description", "")) == ([1], True)


def reads(pages, most, refusal):
    def reply(seen):
        if len(json.dumps(seen.body, ensure_ascii=False).encode()) > most:
            return refusal
        turn = sum(role == "assistant" for role, _ in seen.turns)
        return Say(uses=[("fetch", {"page": turn})], thinking="On.") if turn < pages else "Done."

    return reply


@pytest.mark.parametrize(
    "refusal",
    [
        Refuse(400, "prompt is too long: 30001 tokens > 25000 maximum"),
        Refuse(400, body={"error": {"code": "context_length_exceeded", "message": "Too much."}}),
        Refuse(400, "The input token count (30001) exceeds the maximum number of tokens allowed (25000)."),
        Refuse(400, "maximum context length is 25000 tokens (24000 in the messages, 16000 in the completion)"),
        Refuse(400, "Range of input length should be [1, 25000]"),
        Refuse(400, "Invalid request: Your request exceeded model token limit: 25000 (requested: 30001)"),
        Refuse(400, "prompt token count of 30001 exceeds the limit of 25000"),
        Refuse(400, "The decoder prompt (length 30001) is longer than the maximum model length of 25000."),
        Refuse(413, body="<html>Request Entity Too Large</html>"),
        Say("Half", stop="model_context_window_exceeded"),
    ],
)
def test_old_results_give_way_and_the_model_and_the_user_are_told(serve, model, refusal):
    server = serve(reads(7, 100_000, refusal))
    result = lampi.run(READER, tools={"fetch": lambda page: f"page {page} " + "語" * 8000}, model=model, attempts=1)
    assert (result.value, result.cost.calls) == ("Done.", 8)
    assert result.notes == lampi.replay().notes == ["results of tools were shortened, to fit the context of `a`"]
    results = [text for _, text in server.requests[-1].turns if text.startswith("page")]
    assert ("shortened" in results[0], results[-1]) == (True, "page 6 " + "語" * 8000)
    assert len(server.requests) == 9
    recording = lampi.recording()
    assert recording.bodies(list(recording.steps())[-1].request) == [server.requests[-1].body]


def test_a_huge_result_is_shortened_before_it_is_sent(serve):
    server = serve(reads(1, 800_000, Refuse(401)))
    assert lampi.run(READER, tools={"fetch": lambda page: "A" + "word " * 900_000 + "Z"}, model="claude-haiku-4-5").ok
    text = server.requests[1].text
    assert (text[0], text[-1], "4,500,002 characters" in text) == ("A", "Z", True)


def test_a_prompt_that_is_too_long_by_itself_fails_at_once(serve, model):
    server = serve(lambda _: Refuse(400, "prompt is too long"))
    result = lampi.run(agent(), model=model)
    assert (result.error.kind, "too long" in result.error.message, len(server.requests)) == ("provider", True, 1)


def test_ollama_dropping_a_prompt_in_silence_is_noted(serve):
    serve([Say("ok", usage=(4096, 1)), Say("ok", usage=(20_000, 1))])
    source = "agent a {}\nlet main x = a x"
    assert "OLLAMA_CONTEXT_LENGTH" in lampi.run(source, "word " * 20_000, model="ollama:qwen3").notes[0]
    assert lampi.run(source, "word " * 20_000, model="ollama:qwen3").notes == []


def test_a_note_is_made_once_shown_to_people_and_kept_by_resume_and_replay(serve, cli, write):
    serve(["one", "two", Refuse(401)])
    path = write("p.lampi", "agent a { temperature: 0 }\nlet main x = a (a (a x))")
    note = "the `temperature` of `a` was left out, since `claude-haiku-5-5` does not take it"
    assert cli("run", path, "x", "--json").report["notes"] == [note]
    assert cli("resume", "last").stderr.count(f"note: {note}") == 1
    assert cli("replay", "last", "--json").report["notes"] == [note]
    assert f"note, in 2 runs: {note}" in cli("run", path, "--inputs", write("in.jsonl", "1\n2")).stderr
    events = []
    result = lampi.run(path, "x", on_event=events.append)
    assert [event.text for event in events if event.kind == "note"] == [note] and note in repr(result)
