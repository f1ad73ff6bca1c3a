"""However a program passes an outage on, one resume goes on from it, and repeats nothing that was done or paid for."""

import asyncio
import signal

import pytest

import lampi
from lampi import GroupChat, Handoff, Lam, Reply, Route, Vote

HEAD = """
agent a {} agent down {} agent flaky {}
tool do : Text -> Text { python: "do" }
tool ask : Text -> Text { run: down }
agent lead { tools: [ask] }
let alert e = do "alert"
let main ="""


class World:
    """`down` and `flaky` are out until the resume."""

    def __init__(self):
        self.out, self.asked, self.done = True, [], []
        self.options = {"model": self.model, "tools": {"do": self.do}}

    async def model(self, call):
        if self.out and call.agent in ("down", "flaky"):
            return Reply("overloaded", stop="error")
        self.asked.append((call.agent, call.text))
        if call.agent == "lead" and len(call.messages) == 1:
            return Reply(uses=[{"id": n, "name": "ask", "arguments": f'{{"input": "{n}"}}'} for n in "12"])
        return "a"

    def do(self, what):
        self.done.append(what)
        return what

    def resume(self, failed):
        assert failed.status in ("failed", "deadlock")
        self.out = False
        result = lampi.resume(failed.run, **self.options)
        assert lampi.replay(failed.run).status == result.status
        assert len(set(self.asked)) == len(self.asked)
        return result


@pytest.mark.parametrize(
    ("body", "done"),
    [
        ("try down 1 catch e -> raise e", []),
        ("try (down 1; a 2) catch e -> raise e", []),
        ('try down 1 catch e -> fail f"It broke: {e.message}"', []),
        ('try down 1 catch _ -> fail "no answer"', []),
        ('let got = try [down 1] catch _ -> [] in at 0 got', []),
        ('let got = try [down 1] catch _ -> [] in a 2; at 0 got', []),
        ("try down 1 catch _ -> flaky 2", []),
        ("let got = map (\\n. try [down n, a n] catch _ -> (a (-n); [])) [1, 2] in map (at 0) got", []),
        ("pmap (\\n. try down n catch e -> raise e) [1, 2, 3]", []),
        ("(down 1 | try flaky 2 catch e -> raise e)", []),
        ("let lost = map (\\f. try (f 1; []) catch e -> [e]) [down, a, flaky] in map raise (flatten lost)", []),
        ('nu c. (try c!(down 1) catch _ -> () | c?(x). x)', []),
        ('lead "go"', []),
        ('try down 1 catch e -> (alert e; raise e)', ["alert"]),
        ('try down 1 catch _ -> (do "alert"; fail "no answer")', ["alert"]),
        ('let lost = try (down 1; []) catch e -> [e] in do "log"; map raise lost', ["log"]),
        ('do (try flaky 1 catch _ -> "default"); try down 2 catch e -> raise e', ["default"]),
        ('do (try down 1 catch _ -> "default"); try down 2 catch e -> (alert e; raise e)', ["default", "alert"]),
    ],
)  # fmt: skip
def test_one_resume_goes_on_however_the_outage_was_passed_on(body, done):
    world = World()
    assert world.resume(lampi.run(HEAD + body, **world.options)).ok
    assert world.done == done


@pytest.mark.parametrize(
    "team",
    [
        Route(Lam("down"), {"a": Lam("a")}, Lam("other")),
        Handoff(Lam("down"), {"a": Lam("a")}, Lam("other")),
        Vote([Lam("a"), Lam("b"), Lam("c"), Lam("down"), Lam("flaky")], ["a", "z"]),
        GroupChat([Lam("a"), Lam("b")], 1, scheduler=Lam("down")),
    ],
    ids=type,
)
def test_a_pattern_fails_with_the_outage_and_goes_on(team):
    world = World()
    failed = team.run("task", model=world.model)
    assert failed.error.kind == "provider" and world.resume(failed).ok


def test_an_outage_that_the_run_has_acted_on_is_left_alone():
    world = World()
    failed = lampi.run(HEAD + 'do (try down 1 catch _ -> "default"); assert false', **world.options)
    assert (world.resume(failed).error.kind, world.done, world.asked) == ("assert", ["default"], [])


@pytest.mark.parametrize("last", ["down 2", "try down 2 catch e -> raise e"])
def test_an_earlier_outage_that_the_run_got_over_costs_no_answer(last):
    world = World()
    assert world.resume(lampi.run(HEAD + f'a (try down 1 catch _ -> "default"); {last}', **world.options)).ok
    assert world.asked == [("a", "default"), ("down", "2")]


def test_a_resume_during_the_outage_fails_again_and_can_be_resumed():
    world = World()
    failed = lampi.run(HEAD + 'try down 1 catch e -> (a 2; do "alert"; raise e)', **world.options)
    again = lampi.resume(failed.run, **world.options)
    assert world.resume(again).ok and world.done == ["alert"]


def test_a_result_from_before_the_resume_serves_only_once():
    world = World()
    body = 'let lost = try (down 1; []) catch e -> [e] in do "x"; map raise lost; flaky 2; do "x"'
    failed = lampi.run(HEAD + body, **world.options)
    half_out = {"model": lambda call: "a" if call.agent == "down" else Reply(stop="error")}
    stopped = lampi.resume(failed.run, **world.options | half_out)
    assert world.resume(stopped).ok and world.done == ["x", "x"]


def test_a_model_that_was_silent_until_a_timeout_is_asked_again():
    async def silent(call):
        await asyncio.Event().wait()

    world = World()
    failed = lampi.run(HEAD + "timeout 1 (\\_. a 1)", **{**world.options, "model": silent})
    assert failed.error.kind == "timeout" and world.resume(failed).ok


GUARDED = HEAD.replace("let alert", 'tool page : Text -> Text { python: "do", approval: true }\nlet alert')


def resume_on_a_loop(run, **options):
    return asyncio.run(lampi.aresume(run, **options))


@pytest.mark.parametrize("resume", [lampi.resume, resume_on_a_loop])
@pytest.mark.parametrize("last", ["raise e", 'fail "no answer"'])
def test_one_resume_is_enough_for_a_run_that_stopped_after_an_outage(last, resume):
    world = World()
    stopped = lampi.run(GUARDED + f'a 0; try down 1 catch e -> (page "help"; {last})', **world.options)
    world.out = False
    assert resume(stopped.run, approve=True, **world.options).ok and lampi.replay().ok
    assert (world.done, world.asked) == (["help"], [("a", "0"), ("down", "1")])


def test_one_resume_is_enough_after_an_interrupt_that_follows_an_outage():
    def interrupting(what):
        signal.raise_signal(signal.SIGINT)
        return what

    world = World()
    with pytest.raises(KeyboardInterrupt):
        lampi.run(HEAD + 'try down 1 catch e -> (a (do "x"); raise e)', model=world.model, tools={"do": interrupting})
    world.out = False
    assert lampi.resume(**world.options).ok and world.done == []


def test_such_a_resume_tries_the_outage_only_once():
    world, tried = World(), []
    stopped = lampi.run(GUARDED + 'try down 1 catch e -> (page "help"; raise e)', **world.options)
    still_out = {"model": lambda call: tried.append(call.agent) or Reply(stop="error")}
    failed = lampi.resume(stopped.run, approve=True, **world.options | still_out)
    assert (failed.error.kind, tried, world.done) == ("provider", ["down"], ["help"])


def test_a_failure_of_its_own_does_not_undo_what_a_person_has_answered():
    world = World()
    source = "tool user : Text -> Text { human: true }" + HEAD + 'assert (user (try down 1 catch _ -> "?") == "yes")'
    stopped = lampi.run(source, **world.options)
    world.out = False
    assert lampi.resume(stopped.run, answer="no", **world.options).error.kind == "assert"


QUOTED_LATER = [
    'let (x, lost) = try (down 1, []) catch e -> ("default", [e]) in TOOL x; map raise lost',
    'let (x, lost) = at 0 (pmap (\\n. try (down n, []) catch e -> ("default", [e])) [1]) in TOOL x; map raise lost',
]


@pytest.mark.parametrize("body", QUOTED_LATER)
@pytest.mark.parametrize("setting", ["", ", idempotent: true", ", idempotent: true, approval: true"])
def test_a_change_that_a_resume_goes_back_past_is_not_made_another_way_unasked(body, setting):
    world = World()
    source = f'tool pay : Text -> Text {{ python: "do"{setting} }}' + HEAD + body.replace("TOOL", "pay")
    stopped = world.resume(lampi.run(source, approve=lambda question: True, **world.options))
    assert world.done == ["default"] and "with another argument" in stopped.error.message
    assert lampi.resume(stopped.run, approve=True, **world.options).ok and world.done == ["default", "a"]


def test_a_change_that_only_reported_the_outage_holds_up_nothing():
    world = World()
    failed = lampi.run(HEAD + 'do (try down 1 catch e -> (do "alert"; raise e))', **world.options)
    assert world.resume(failed).ok and world.done == ["alert", "a"]


def test_changes_beside_the_outage_hold_up_nothing():
    world = World()
    body = 'pmap_limit 2 (\\n. do f"{n} {if n == 1 then down n else a n}") [1, 2, 3, 4]'
    assert world.resume(lampi.run(HEAD + body, **world.options)).ok and len(set(world.done)) == len(world.done) == 4


def test_an_approval_is_not_used_for_another_call_after_a_resume_has_gone_back():
    world = World()
    source = 'tool look : Text -> Text { python: "do", readonly: true, approval: true }' + HEAD
    failed = lampi.run(source + QUOTED_LATER[1].replace("TOOL", "look"), approve=lambda _: True, **world.options)
    assert [call.argument for call in world.resume(failed).pending] == ["a"] and world.done == ["default"]


@pytest.mark.parametrize("reader", ["echo", "look"])
def test_a_result_that_rests_on_an_outage_is_not_reused_when_the_call_differs_only_a_little(reader):
    world = World()
    source = f'''agent echo {{}} tool look : Text -> Text {{ python: "do", readonly: true }} {HEAD}
      let (x, lost) = at 0 (pmap (\\n. try (down n, []) catch e -> ("?", [e])) [1]) in
      let read = {reader} f"{"." * 200}{{x}}{"." * 200}" in map raise lost; read'''

    async def model(call):
        return call.text if call.agent == "echo" else await world.model(call)

    world.options["model"] = model
    assert world.resume(lampi.run(source, **world.options)).value.strip(".") == "a"
