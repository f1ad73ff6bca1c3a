"""An agent's `max_tokens`, `effort` and `extra`, in lampi, Python and YAML."""

import pytest

import lampi


def agent(settings):
    return f'agent a {{ system: "A.", {settings} }}\nlet main = a "x"'


def test_the_bound_allows_for_the_default_length_and_for_extra():
    plain = lampi.check(agent("retries: 0")).cost
    assert plain.output_tokens == 16_000
    assert lampi.check(agent(f'extra: {{grammar: "{"x" * 500}"}}')).cost.input_tokens > plain.input_tokens + 500


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ('effort: "hihg"', "high"),
        ("extra: {max_tokens: 99999}", "max_tokens"),
        ("extra: {n: 8}", "`n`"),
        ('extra: {model: "dearer"}', "model"),
        ("extra: {generationConfig: {maxOutputTokens: 99999}}", "maxOutputTokens"),
        ("extra: {options: {num_predict: 99999}}", "num_predict"),
        ('extra: {tools: [{type: "web_search"}]}', "tools"),
        ('extra: {service_tier: "priority"}', "price"),
        ('extra: {speed: "fast"}', "price"),
    ],
)
def test_a_setting_that_would_break_the_bound_is_refused_whether_written_or_computed(settings, named):
    with pytest.raises(lampi.LampiError, match=named) as refusal:
        lampi.check(agent(settings))
    assert refusal.value.diagnostic.kind == "config"
    name, value = settings.split(":", 1)
    computed = lampi.run(f"let given = {value}\n" + agent(f"{name}: given"), simulate=True)
    assert (computed.error.message, computed.cost.calls) == (refusal.value.diagnostic.message, 0)


@pytest.mark.parametrize(
    "settings",
    [
        'extra: {service_tier: "flex", metadata: {model: "ours"}, reasoning: {max_tokens: 100}}',
        'extra: {service_tier: "priority"}, price: {input: 2, output: 10}',
    ],
)
def test_other_fields_are_allowed(settings):
    assert lampi.run(agent(settings), simulate=True).ok


def test_python_and_yaml_have_the_same_settings(write):
    extra = {"seed": 7, "stop": ["END"], "chat-options": {"think": False, "user": None}}
    written = "{seed: 7, stop: [END], chat-options: {think: false, user: null}}"
    teams = [
        lampi.Lam("a", "A.", effort="low", extra=extra).program(),
        write("own.yml", f"effort: low\nextra: {written}"),
        write("inherited.yml", f"model: {{name: claude-haiku-5-5, effort: low, extra: {written}}}"),
    ]
    for team in teams:
        run = lampi.run(team, "x", simulate=True, journal=True).run
        [(ask, _, _)] = lampi.recording(run).steps()
        assert (ask.agent.effort, ask.agent.extra) == ("low", extra)


def test_a_chats_keyword_may_be_escaped():
    chat = lampi.GroupChat([lampi.Lam("a", "A."), lampi.Lam("b", "B.")], max_rounds=4, keywords=["ALL_DONE"])
    assert chat.run("x", model=lambda call: "Here it is.\nALL\\_DONE", journal=False).cost.calls == 1
