"""How hard a model is asked to think, and what becomes of its thinking."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import lampi
from runtime.models.thinking import Speech, set_apart
from tests.servers.openai_formats import chunk
from tests.servers.provider import Raw, Refuse, Say

CLAUDES = [
    "claude-3-7-sonnet-latest", "claude-haiku-4-5", "claude-opus-4-5-20251101", "claude-sonnet-4-6", "claude-opus-4-8",
    "claude-opus-5", "claude-sonnet-5", "claude-haiku-5-5", "claude-sonnet-5-5", "claude-opus-5-5", "claude-sonnet-5-6",
    "claude-fable-5", "claude-fable-5-2", "claude-mythos-5-2",
]  # fmt: skip
FREE = {"price": {"input": 0, "output": 0}}


def agent(settings=""):
    return f'agent a {{ {settings} }}\nlet main = a "x"'


def thinking_and_effort(seen):
    return seen.body.get("thinking", {}).get("type"), seen.body.get("output_config", {}).get("effort")


@pytest.mark.parametrize("name", CLAUDES)
def test_each_claude_is_asked_only_what_it_takes(serve, name):
    """The server holds each request to pydantic-ai's record of the model."""
    server = serve()
    efforts = ["none", "minimal", "low", "medium", "high", "xhigh", "max"]
    for settings_ in ["", "max_tokens: 300", 'max_tokens: 300, effort: "high"', *(f'effort: "{e}"' for e in efforts)]:
        assert lampi.run(agent(settings_), model=name, journal=False, **FREE).ok
    assert len(server.requests) == 10


@pytest.mark.parametrize(
    ("name", "settings", "asked", "notes"),
    [
        ("claude-haiku-5-5", "", ("adaptive", None), 0),
        ("claude-haiku-5-5", "max_tokens: 300", ("disabled", None), 0),
        ("claude-haiku-5-5", "max_tokens: 8000", ("adaptive", None), 0),
        ("claude-haiku-5-5", 'max_tokens: 300, effort: "high"', ("adaptive", "high"), 0),
        ("claude-sonnet-5-5", "max_tokens: 300", ("between_tools", None), 0),
        ("claude-sonnet-5-6", "max_tokens: 300", ("adaptive", "low"), 0),
        ("claude-sonnet-5-6", 'effort: "none"', ("adaptive", "low"), 1),
        ("claude-haiku-4-5", "", (None, None), 0),
        ("claude-haiku-4-5", 'effort: "high"', ("enabled", None), 0),
        ("claude-haiku-4-5", 'effort: "high", max_tokens: 500', (None, None), 1),
        ("claude-haiku-5-5", 'extra: {thinking: {type: "disabled"}}', ("disabled", None), 0),
    ],
)
def test_how_claude_is_asked_to_think(serve, name, settings, asked, notes):
    server = serve()
    assert len(lampi.run(agent(settings), model=name).notes) == notes
    assert thinking_and_effort(server.requests[0]) == asked


@pytest.mark.parametrize(
    ("name", "settings", "asked"),
    [
        ("gpt-5.5", "", None),
        ("gpt-5.5", "max_tokens: 300", '"reasoning_effort": "none"'),
        ("gpt-5.5", 'effort: "xhigh"', '"reasoning_effort": "xhigh"'),
        ("gpt-6.2-astra", "max_tokens: 300", '"reasoning_effort": "low"'),
        ("gpt-4o", "max_tokens: 300", None),
        ("openai:local", 'effort: "high"', '"reasoning_effort": "high"'),
        ("openai:gemini-3.5-flash", "max_tokens: 300", '"reasoning_effort": "none"'),
        ("ollama:qwen3", "max_tokens: 300", '"reasoning_effort": "none"'),
        ("openai-responses:gpt-6.2-astra", "max_tokens: 300", '"effort": "low"'),
        ("ollama:gpt-oss:20b", "max_tokens: 300", '"reasoning_effort": "low"'),
        ("gemini:gemini-3.5-flash", "max_tokens: 300", '"minimal"'),
        ("gemini:gemini-3.1-pro-preview", "max_tokens: 300", '"low"'),
        ("deepseek:deepseek-v4-pro", "max_tokens: 300", '"reasoning_effort": "none"'),
        ("xai:grok-4.5", "max_tokens: 300", '"reasoning_effort": "low"'),
        ("bedrock:us.anthropic.claude-haiku-5-5", "max_tokens: 300", '"type": "disabled"'),
        ("bedrock:us.anthropic.claude-haiku-4-5-20251001-v1:0", 'effort: "high"', '"budget_tokens": 10000'),
        ("bedrock:us.anthropic.claude-sonnet-5-6", "max_tokens: 300", '"effort": "low"'),
    ],
)
def test_how_others_are_asked_to_think(serve, name, settings, asked):
    server = serve()
    assert lampi.run(agent(settings), model=name).ok
    body = json.dumps(server.requests[0].body).lower()
    assert asked in body if asked else "effort" not in body


def signed_blocks(seen):
    return sum(block["type"] == "thinking" for message in seen.body["messages"] for block in message["content"])


def thinks(seen):
    return Say('{"answer": 1}' if seen.schema else "Yes.", thinking=f"About {len(seen.turns)} turns.")


def test_signed_thinking_goes_back_until_memory_is_trimmed(serve):
    server = serve(thinks)
    assert lampi.run('import "std/conversation"\nagent a {}\nlet main = map (remembering 2 a) (range 0 7)').ok
    assert [signed_blocks(seen) for seen in server.requests] == [0, 1, 2, 3, 1, 1, 1]


def test_signed_thinking_survives_a_repair(serve):
    server = serve(lambda seen: Say("many", thinking="Hm.") if len(server.requests) == 1 else thinks(seen))
    assert lampi.run('import "std/conversation"\nagent a -> Int {}\nlet main = map (remembering 9 a) [1, 2, 3]').ok
    assert [signed_blocks(seen) for seen in server.requests] == [0, 0, 0, 1]


@pytest.mark.parametrize("other", ['system: "B."', 'model: "claude-sonnet-5-6"', 'model: "deepseek:deepseek-v4-pro"'])
@pytest.mark.parametrize("order", ["a b", "b a"])
def test_another_agent_is_not_sent_thinking_that_it_cannot_use(serve, other, order):
    server, (first, second) = serve(thinks), order.split()
    source = f"""agent a {{}}\nagent b {{ {other} }}
    let start = [user_says "hi"]
    let main = (converse {second} (start ++ (converse {first} start).messages ++ start)).answer"""
    assert lampi.run(source).ok
    assert "About" not in json.dumps(server.requests[1].body)


def test_thinking_that_the_provider_still_refuses_is_left_out(serve):
    """As when a run is resumed under another account."""
    refusal = Refuse(400, "messages.1.content.0: Invalid `signature` in `thinking` block")
    server = serve(lambda seen: refusal if signed_blocks(seen) else thinks(seen))
    result = lampi.run('import "std/conversation"\nagent a {}\nlet main = map (remembering 9 a) [1, 2]', attempts=1)
    assert (result.value, len(server.requests)) == (["Yes."] * 2, 3)


REPLIES = [
    ("<think>\nA greeting.\n</think>\n\nHello", "Hello", "A greeting."),
    ("\n<thinking>One.</thinking> <thought>Two.</thought>Hello", "Hello", "One.Two."),
    ("[THINK]A greeting.[/THINK]Hello", "Hello", "A greeting."),
    ("<|channel|>analysis<|message|>Hm.<|channel|>final<|message|>Hello", "Hello", "Hm."),
    ("The template opened it.\n</think>\n\nHello", "Hello", "The template opened it."),
    ("It was opened. </think> Hello", "Hello", "It was opened."),
    ("It was opened.[/THINK]Hello", "Hello", "It was opened."),
    ("<Thinking>Hm.</Thinking>\n    indented", "    indented", "Hm."),
    ("<|channel>thought\nHm.<channel|>Hello", "Hello", "Hm."),
    ("Sure.\n<think>\nHm.\n</think>\nHello", "Sure.\nHello", "Hm."),
    ("So:\n```\n<think>x</think>\n```", "So:\n```\n<think>x</think>\n```", ""),
    ("<think>It never ends", "", "It never ends"),
    ("  <b>Hello</b>", "  <b>Hello</b>", ""),
    ("<thi", "<thi", ""),
    ("Qwen writes <think>\nthis\n</think> first.", "Qwen writes <think>\nthis\n</think> first.", ""),
    ("It ends with `</think>`, or with </think>.", "It ends with `</think>`, or with </think>.", ""),
    ("Strip this:\n```\n</think>\n```", "Strip this:\n```\n</think>\n```", ""),
]


@pytest.mark.parametrize(("said", "answer", "thinking"), REPLIES)
def test_thinking_between_tags_is_set_apart_for_open_models(serve, said, answer, thinking):
    serve(lambda _: said)
    for model in ("anthropic:local", "openai:local", "mistral:mistral-medium-latest", lambda _: said):
        result = lampi.run(agent(), model=model, **FREE)
        assert result.value == answer if answer else result.error.kind == "empty"
        recording = lampi.recording()
        assert recording.thinking(next(recording.steps()).request) == thinking


@settings(max_examples=200, deadline=None, derandomize=True, database=None)
@given(st.sampled_from(REPLIES), st.lists(st.integers(0, 70)), st.booleans())
def test_it_does_not_matter_where_the_pieces_end(reply, cuts, may_be_open):
    said, speech, cuts = reply[0], Speech(may_be_open=may_be_open), [0, *sorted(cuts), 999]
    for start, end in zip(cuts, cuts[1:], strict=False):  # noqa: RUF007
        speech.say(said[start:end])
    assert speech.finish() == set_apart(said)


def streamed(model):
    """The answer, and what was streamed as text and as thinking."""
    events = []
    value = lampi.run(agent(), model=model, on_event=events.append).value
    return value, *("".join(event.text for event in events if event.kind == kind) for kind in ("text", "thinking"))


HOSTED = [
    "claude-haiku-5-5", "bedrock:us.anthropic.claude-haiku-5-5", "gpt-4o", "openai-responses:gpt-5.5",
    "gemini:gemini-3.5-flash",
]  # fmt: skip


@pytest.mark.parametrize("model", HOSTED)
def test_text_is_left_whole_where_the_provider_sends_thinking_apart(serve, model):
    replies = [said for said, _, _ in REPLIES]
    serve(replies)
    assert [streamed(model) for _ in replies] == [(said, said, "") for said in replies]


@pytest.mark.parametrize("model", ["groq:openai/gpt-oss-20b", "ollama:claude-distilled", "openai:gemini-3.5-flash"])
def test_a_name_like_that_of_a_hosted_model_is_not_enough(serve, model):
    serve(["<thought>Hm.</thought>Hello"])
    assert lampi.run(agent(), model=model, **FREE).value == "Hello"


@pytest.mark.parametrize(
    ("asked", "said", "answer"),
    [
        ("Use <reasoning> tags.", "<reasoning>So.</reasoning> Yes", None),
        ("Use <REASONING> tags.", "<think>Hm.</think><reasoning>So.</reasoning>", "<reasoning>So.</reasoning>"),
        ("Reason inside <think> tags.", "<think>Hm.</think>Yes", "Yes"),
        ("What ends <think>?", "This line:\n</think>\nThat is all.", None),
        ("Put </think> in a prompt.", "Here:\n<think>\nRisks.\n</think>\nGo.", None),
    ],
)
def test_a_tag_that_the_request_names_is_kept(serve, asked, said, answer):
    serve(lambda _: said)
    for source in agent(f'system: "{asked}"'), f'agent a {{}}\nlet main = a "{asked}"':
        for model in "ollama:qwen3", lambda _: said:
            assert lampi.run(source, model=model).value == (answer or said)


@pytest.mark.parametrize("model", ["claude-haiku-5-5", "ollama:qwen3"])
def test_a_block_before_a_typed_answer_is_not_read_as_the_answer(serve, model):
    serve(['<reasoning>Maybe {"answer": "yes"}.</reasoning>\nno'])
    source = 'agent a -> "yes" | "no" { system: "Use <reasoning> tags." }\nlet main = a "x"'
    assert lampi.run(source, model=model).value == "no"


def test_thinking_that_a_template_opened_is_not_streamed_as_text(serve):
    serve(lambda _: Raw([*(chunk({"content": letter}) for letter in "Hm.</think>\n\nHello"), chunk({}, "stop")]))
    assert streamed("vllm:Qwen/QwQ-32B") == ("Hello", "Hello", "Hm.")
    assert streamed("vllm:ours")[0] == "Hello"  # nothing could tell beforehand, but now it is known
    assert streamed("vllm:ours") == ("Hello", "Hello", "Hm.")
    serve(["No thinking."])
    assert streamed("vllm:Qwen/QwQ-32B") == ("No thinking.", "No thinking.", "")


@pytest.mark.parametrize("field", ["reasoning_content", "reasoning", "reasoning_text", "thinking"])
def test_an_answer_is_whole_where_the_server_has_set_thinking_apart(serve, field):
    answer = "End it with\n</think>\nand go on."
    serve([Raw([chunk({field: "Hm."}), chunk({"content": f"\n\n{answer}"}, "stop")])])
    assert streamed("vllm:Qwen/QwQ-32B") == (answer, answer, "Hm.")


def test_commentary_in_responses_is_no_answer_but_goes_back_with_a_tool_call(serve):
    def reply(seen):
        first = len(server.requests) == 1
        events, ending = seen.speaks.events(Say("Let me see.", [("now", {})] * first), seen, 1)
        for event in events:
            if event.get("item", {}).get("type") == "message":
                event["item"]["phase"] = "commentary"
        answer = [] if first else seen.speaks.events(Say("Noon."), seen, 2)[0][1:]
        return Raw([*events, *answer, *ending])

    server = serve(reply)
    source = 'tool now : () -> Text { python: "now", readonly: true }\n' + agent("tools: [now]")
    assert lampi.run(source, model="openai-responses:gpt-5.5", tools={"now": lambda: "12"}).value == "Noon."
    assert ("assistant", "Let me see.") in server.requests[1].turns
    assert '"phase": "commentary"' in json.dumps(server.requests[1].body)


def test_content_as_a_list_of_parts(serve):
    parts = [{"type": "thinking", "thinking": [{"type": "text", "text": "Hm."}]}, {"type": "text", "text": "Hello"}]
    serve([Raw([chunk({"content": parts}), chunk({}, "stop")])])
    events = []
    assert lampi.run(agent(), model="openai:local", on_event=events.append).value == "Hello"
    assert [event.text for event in events if event.kind == "thinking"] == ["Hm."]


def test_the_trace_shows_thinking(serve, cli, tmp_path):
    serve([Say("Hello", thinking="A greeting is due.")])
    lampi.run(agent())
    assert "which thought" in cli("trace", "last", input="goto end\nevents\n").output
    cli("trace", "last", "--html", "run.html")
    assert "A greeting is due." in (tmp_path / "run.html").read_text(encoding="utf-8")
