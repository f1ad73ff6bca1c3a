import json
import random

import pytest
from click.testing import CliRunner

import lampi
from calculus.check import admit
from calculus.source import Source
from lampi import LampiError
from lampi.cli import main
from lampi.files import open_file, open_source
from tests.patterns.support import EXAMPLES, Model, senders, use

TWO = "agents: {a: {systemPrompt: You are a.}, b: {systemPrompt: You are b.}}\n"
a, b, c = lampi.Lam("a", "You are a."), lampi.Lam("b", "You are b."), lampi.Lam("c")

# A small team of each type, and the same in Python.
TEAMS = {
    "{name: a, systemPrompt: You are a.}": a,
    "type: groupchat\nmaxRounds: 3\nscheduler: random\nseed: 4\nsummary: true\n" + TWO: lampi.GroupChat(
        [a, b], 3, "random", seed=4, summary=True
    ),
    "type: groupchat\nmaxRounds: 2\nscheduler: {name: c}\ntermination: {keywords: [END], by: b}\n"
    + TWO: lampi.GroupChat([a, b], 2, c, keywords=["END"], stoppers=["b"]),
    "type: parallel\nmaxWorkers: 1\ntimeout: 60\n" + TWO: lampi.AsyncPar(a, b, max_workers=1, timeout=60),
    "type: handoff\nselector: {name: c}\nfallback: {name: z}\n" + TWO.replace("agents", "registry"): lampi.Handoff(
        c, [a, b], lampi.Lam("z")
    ),
    "type: route\nclassifier: {name: c}\n" + TWO.replace("agents", "routes"): lampi.Route(c, [a, b]),
    "type: swarm\nroutes: {b: []}\nmaxHandovers: 1\nuser: {name: c}\nmaxTurns: 2\nkeep: 3\n" + TWO: lampi.Swarm(
        [a, b], {"b": []}, 1, user=c, max_turns=2, keep=3
    ),
    "type: pipeline\n" + TWO: a >> b,
    "{type: if, condition: GO, then: {name: c}}": lampi.If("GO", c),
    "{type: loop, agent: {name: c}, until: {name: z}, maxSteps: 2}": lampi.Loop(c, lampi.Lam("z"), 2),
    "type: dialogue\nrounds: 2\n" + TWO: lampi.Dialogue(a, b, 2),
    "type: debate\nmaxRounds: 2\nwordLimit: 9\n" + TWO: lampi.Debate([a, b], 2, word_limit=9),
    "type: vote\noptions: [yes, no]\n" + TWO: lampi.Vote([a, b], ["yes", "no"]),
    "type: consensus\nmaxRounds: 2\n" + TWO: lampi.Consensus([a, b], 2),
    "type: dilemma\nrounds: 2\ncheapTalk: true\npayoffs: {sucker: -3}\n" + TWO: lampi.PrisonersDilemma(
        a, b, 2, True, payoffs={"sucker": -3}
    ),
    "type: sequential\n" + TWO: lampi.SequentialCoordinator([a, b]),
    "type: phased\nphases: [One]\nmaxIterations: 2\nconfidenceScoreThreshold: 50\n" + TWO: lampi.PhasedCoordinator(
        [a, b], ["One"], 50, 2
    ),
    "type: panel\nanalyst: {name: c}\n" + TWO: lampi.Panel([a, b], c),
    "type: chain\n" + TWO: lampi.Chain([a, b]),
    "type: star\nhub: {name: c}\n" + TWO: lampi.Star(c, [a, b]),
    "type: fullyconnected\n" + TWO: lampi.FullyConnected([a, b]),
    "type: hierarchy\nmanager: {name: c}\n" + TWO: lampi.Hierarchy(c, [a, b]),
}
GUARD = "{type: guard, agent: {name: c}, validator: OK, retry: 1}"


@pytest.fixture
def file(tmp_path):
    def write(text):
        path = tmp_path / "팀.yml"
        path.write_text(text, encoding="utf-8")
        return path

    return write


def command(*arguments):
    return CliRunner().invoke(main, [str(argument) for argument in arguments], catch_exceptions=False)


@pytest.mark.parametrize("text", [*TEAMS, GUARD], ids=range(len(TEAMS) + 1))
def test_yaml_and_python_make_the_same_program(file, text):
    team = TEAMS.get(text) or lampi.Guard(c, "OK", 1)
    assert command("source", file(text)).stdout == team.source()


@pytest.mark.parametrize("text", TEAMS, ids=range(len(TEAMS)))
def test_every_type_runs_within_its_bound_and_has_no_fault(file, text):
    path = file(text)
    assert 0 < lampi.run(path, "GO", simulate=True).cost.calls <= lampi.check(path).cost.calls
    assert json.loads(command("verify", path, "GO", "--json").stdout)["verdict"] == "confluent"


def test_options_that_look_like_other_things_stay_texts(file):
    path = file("type: vote\noptions: [yes, no, true, 007, 1e3, 2027-01-02]\n" + TWO)
    tally = lampi.run(path, "?", simulate=True).value["tally"]
    assert [count["option"] for count in tally] == ["yes", "no", "true", "007", "1e3", "2027-01-02"]


def test_merge_keys_anchors_and_a_team_wide_model(file):
    text = """
    defaults: &brief {systemPrompt: Be brief., maxTokens: 50}
    type: groupchat
    model: {provider: openai, name: small}
    maxRounds: 2
    summary: true
    agents:
      - {<<: *brief, name: a, model: claude-haiku-5-5}
      - {<<: [{maxTokens: 9}, *brief], name: b, systemPrompt: Mine.}
    """
    model = Model()
    lampi.run(file(text), "x", model=model)
    assert [(call.system[:9], call.max_tokens, *call.endpoint[:2]) for call in model.calls] == [
        ("Be brief.", 50, "anthropic", "claude-haiku-5-5"),
        ("Mine.", 9, "openai", "small"),
        ("You sum c", 16_000, "openai", "small"),
    ]


def test_a_byte_order_mark_and_crlf_change_nothing(file, tmp_path):
    text = "name: 编辑\nsystemPrompt: |\n  λ 日本語\n  é 🙂\n"
    saved = tmp_path / "windows.YAML"
    saved.write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    model = Model()
    lampi.run(saved, "x", model=model)
    assert model.calls[0].system == "λ 日本語\né 🙂\n"
    assert command("source", saved).stdout == command("source", file(text)).stdout


def test_the_runtime_block_sets_options_that_trip(file):
    path = file("type: chain\n" + TWO + "runtime: {engine: adaptive, costBudget: 1.50, maxSteps: 5}")
    assert open_file(path).options == {"engine": "adaptive", "budget": 1.5, "max_steps": 5}
    assert command("source", path).stdout.startswith("# Run with --engine adaptive --budget 1.5 --max-steps 5\n")
    assert lampi.run(path, "x", simulate=True).error.kind == "steps"
    assert lampi.run(path, "x", simulate=True, max_steps=100_000).ok


def test_a_channel_takes_every_writer_to_every_reader_in_order(file):
    text = """
    type: parallel
    agents: {r: {channel_in: c}, s: {channel_in: c}, a: {channel_out: c}, b: {channel_out: c}}
    channels: {c: {capacity: 0}}
    """
    model = Model()
    assert lampi.run(file(text), "x", model=model).value == ["r1", "s1", "a1", "b1"]
    assert model.to("r") == model.to("s") == ["a1\n\nb1"]
    assert json.loads(command("verify", file(text), "x", "--json").stdout)["verdict"] == "confluent"


def test_channels_in_a_circle_are_a_deadlock_or_a_timeout(file):
    text = """type: parallel
agents:
  a: {channel_in: x, channel_out: y}
  b: {channel_in: y, channel_out: x}
channels: {x: {}, y: {}}"""
    result = lampi.run(file(text), "x", simulate=True)
    assert result.status == "deadlock" and "a: {channel_in: x" in result.error.render()
    assert lampi.run(file(text.replace("x: {}", "x: {timeout: 0.01}")), "x", simulate=True).error.kind == "timeout"


def test_a_team_memory_is_seen_written_and_typed(file):
    def write(key, value):
        return use("write_memory", json.dumps({"key": key, "value": value}))

    model = Model(guide=[write("days", "many"), write("route", "coast"), "planned"])
    text = """
    type: sequential
    sharedMemory: {appendOnly: true, initial: {days: 3, route: ""}}
    agents: {guide: {sharedMemory: true}, quartermaster: {sharedMemory: true}, outsider: {}}
    """
    result = lampi.run(file(text), "x", model=model)
    assert model.to("outsider") == ["quartermaster1"]
    assert "`days` must stay a number" in model.to("guide")[1]
    assert model.to("quartermaster") == ["Shared memory:\n- days: 3\n- route: coast\n\nplanned"]
    assert result.store == {"memory": [["days", "3"], ["route", "coast"]]}


def test_if_no_member_asks_for_the_memory_all_have_it(file):
    model = Model()
    lampi.run(file("type: sequential\nsharedMemory: {initial: {k: v}}\n" + TWO), "x", model=model)
    assert [call.text for call in model.calls] == ["Shared memory:\n- k: v\n\nx", "Shared memory:\n- k: v\n\na1"]


def test_tools_are_offered_under_their_names(file):
    text = "tools: [web, {python: 'os.path:basename'}, {documents: 팀.yml}, {documents: 팀.yml, name: again}]"
    model = Model()
    lampi.run(file(text), "x", model=model)
    assert [tool["name"] for tool in model.calls[0].tools] == ["search_web", "basename", "search_documents", "again"]


def test_python_tools_are_found_beside_the_file_and_agents_can_remember(file, tmp_path):
    (tmp_path / "team_checks.py").write_text("def long_enough(text): return text == 'a2'")
    text = "{type: loop, agent: {name: a, remember: true}, until: {python: 'team_checks:long_enough'}}"
    model = Model()
    assert lampi.run(file(text), "x", model=model).value == {"value": "a2", "steps": 2, "ended": "predicate"}
    assert model.turns("a") == [("user", "x"), ("assistant", "a1"), ("user", "a1")]


def test_a_recorded_team_replays(file):
    result = lampi.run(file("type: groupchat\nmaxRounds: 3\n" + TWO), "x", model=Model())
    assert senders(lampi.replay(result.run).value) == ["a", "b", "a"]


CHAT = "type: groupchat\n" + TWO
PIPES = "type: parallel\nagents:\n  a: {channel_out: c}\n  b: {channel_in: c}\n"


@pytest.mark.parametrize(
    ("text", "kind", "line", "message"),
    [
        (CHAT + "runtime:\n  budgte: 1", "config", 4, "did you mean `costBudget`?"),
        (CHAT + "budgte: 1", "config", 3, "did you mean `runtime.costBudget`?"),
        (CHAT + "maxRound: 3", "config", 3, "did you mean `maxRounds`?"),
        (CHAT + "max_rounds: 3", "config", 3, "did you mean `maxRounds`?"),
        (CHAT + "maxRounds: 3\nmaxRounds: 4", "config", 4, "the key `maxRounds` is given twice"),
        ("type: chain\nagents:\n  - name: a\n  - name: a", "config", 4, "two members are called `a`"),
        ("type: chain\nagents:\n  a: {}\n  a: {}", "config", 4, "given twice"),
        ("type: chain\nagents:\n  - systemPromt: x", "config", 3, "did you mean `systemPrompt`?"),
        ("type: group_chat\n" + TWO, "config", 1, "did you mean `groupchat`?"),
        (TWO, "config", 1, "a team needs a `type`"),
        ("type: vote\n" + TWO, "config", 1, "needs `options`"),
        (CHAT + "maxRounds: many", "config", 3, "expected a whole number of at least 0, but found `many`"),
        (CHAT + "maxRounds:\nseed: 1", "config", 3, "found nothing"),
        (CHAT + "summary: yes", "config", 3, "expected `true` or `false`"),
        (CHAT + "scheduler: roundrobin", "config", 3, "did you mean `round_robin`?"),
        (CHAT + "termination:\n  by: [z]", "config", 4, "`z`"),
        (CHAT + "runtime: {engine: ceck}", "config", 3, "did you mean `cek`?"),
        (CHAT + "model: {provider: antropic, name: x}", "config", 3, "did you mean `anthropic`?"),
        ("systemPrompt: {topic}", "config", 1, "put quotes"),
        ("name: a\nsharedMemory: true", "config", 2, "no team around this has a memory"),
        ("type: chain\nagents:\n  a: {channel_in: c}", "config", 3, "has no key `channel_in`"),
        (PIPES, "config", 3, "there is no channel `c`"),
        (PIPES + "channels:\n  c: {allowed_agents: [a]}", "config", 4, "`b` may not use the channel `c`"),
        (PIPES + "channels:\n  c:\n  d:", "config", 7, "a channel needs a writer and a reader"),
        (PIPES + "channels: {c: {}}\nmaxWorkers: 1", "config", 6, "could cause a deadlock"),
        ("name: a\ntools:\n  - documents: absent", "config", 3, "there is no file or folder"),
        ("name: a\nanswer: '[Text'", "syntax", 2, "expected `]`"),
        ("name: a\nanswer: Txt", "scope", 2, "did you mean `Text`?"),
        ("type: pipeline\nagents:\n  - name: a\n  - {python: 'math:sqrt', takes: Number}", "type", 3, "4 | "),
        ("type: if\nthen: {name: a}\ncondition:\n  python: 'm:f'\n  returns: Text", "type", 4, "Bool"),
        ("type: parallel\nsharedMemory: {}\nagents:\n  a: {sharedMemory: true}\n  b: {sharedMemory: true}",
         "conflict", 5, "race on `memory`"),
        ("agents:\n\t- a", "syntax", 2, "not tabs"),
        ("name: a\nsystemPrompt: 'open", "syntax", 2, "this is not YAML"),
        ("name: a\nsystemPrompt: \x01", "syntax", 2, "this is not YAML"),
        ('name: "\\ud800"', "syntax", 1, "half of a character"),
        ("name: !!python/name:os.getcwd a", "config", 1, "no use for YAML tags"),
        ("name: a\n---\nname: b", "config", 3, "a file holds one team"),
        ("# nothing", "config", 1, "holds no team"),
        ("agents: &self [*self]", "config", 1, "there is no anchor"),
        ("[" * 5000, "limit", 1, "100 levels"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 10}]\n" for n in range(30)),
         "limit", 6, "more than 200,000 values"),
        (f"a: &a {'x' * 2000}\nb: [{'*a,' * 1000}]", "limit", 2, "1,000,000 characters"),
        ("#" * 1_000_001, "limit", 1, "longer than"),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_a_fault_is_refused_at_its_line_before_any_call(file, text, kind, line, message):
    path, model = file(text), Model()
    with pytest.raises(LampiError) as caught:
        lampi.run(path, "x", model=model)
    found = caught.value.diagnostic
    assert message in found.render()
    assert (found.kind, found.span.source.name, found.span.line, model.calls) == (kind, str(path), line, [])


def test_the_manual_shows_a_real_error(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "team.yml").write_text("type: groupchat\nmaxRound: 4\n" + TWO)
    shown = command("source", "team.yml")
    assert shown.exit_code == 2
    assert f"```text\n{shown.stderr}```" in (EXAMPLES.parent / "docs/teams.md").read_text(encoding="utf-8")


def test_any_damaged_team_ends_in_a_program_or_a_diagnostic():
    texts = [*TEAMS, GUARD, *[path.read_text(encoding="utf-8") for path in sorted(EXAMPLES.glob("teams/*.yml"))]]
    words = sorted({word for text in texts for word in text.replace(",", " ").split()})
    words += [
        *"[]{}:,-?&*!|>'\"%@`#\t\n\x85\ufeff",
        "<<: ",
        "&a ",
        "*a",
        "~",
        "-1",
        "1e999",
        '"\\U99999999"',
        "%YAML 9.9\n",
    ]
    chance, loaded = random.Random(0), 0
    for _ in range(600):
        pieces = chance.choice(texts).split(" ")
        for _ in range(chance.randint(1, 2)):
            at = chance.randrange(len(pieces))
            pieces[at : at + chance.randint(0, 1)] = [chance.choice(words) + "\n" * pieces[at].endswith("\n")]
        try:
            admit(open_source(Source("fuzz.yml", " ".join(pieces))).program)
            loaded += 1
        except LampiError as problem:
            assert problem.diagnostic.span.source.name == "fuzz.yml" and problem.diagnostic.render()
    assert 20 < loaded < 580
