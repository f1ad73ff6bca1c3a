"""Forks: every paid answer is reused, and no change to the world is repeated unasked in a whole family."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

import lampi
from runtime.journal import store
from runtime.journal.database import database

TOOLS = """
tool do : Text -> Text { python: "do" }
tool log : Text -> Text { python: "log", idempotent: true }
tool count : () -> Int { python: "count", readonly: true }
agent a { system: "A." }
"""


@pytest.fixture
def world():
    done, keys, asked = [], [], []

    async def do(what):
        done.append(what)
        if what == "slow":
            await asyncio.Event().wait()
        if what == "broken":
            raise OSError("the line went dead")
        return f"did {what}"

    def log(what, idempotency_key):
        keys.append(idempotency_key)
        return what

    def model(call):
        asked.append(call.text)
        return f"{call.text}#{len(asked)}"

    class World:
        lent = {"model": model, "tools": {"do": do, "log": log, "count": lambda: len(done)}}  # noqa: RUF012

        def run(self, main, **options):
            return lampi.run(f"{TOOLS}let main = {main}", **{**self.lent, **options})

        def resume(self, run, **options):
            return lampi.resume(run, **self.lent, **options)

    World.done, World.keys, World.asked = done, keys, asked
    return World()


def waits(result):
    return [(call.argument, call.reason) for call in result.pending]


def test_a_change_that_timed_out_is_asked_about(world):
    main = '(try timeout 0.2 (\\_. do "slow") catch _ -> ""); do "ship"'
    forked = world.run(main, fork=world.run(main).run)
    assert waits(forked) == [("slow", "unknown")]
    assert world.resume(forked.run, assume="done").value == "did ship"
    assert world.done == ["slow", "ship"]


@pytest.mark.parametrize("new_step", ['log "new"', 'do "new"'])
@pytest.mark.parametrize("again", [True, False])
def test_after_a_new_change_an_old_one_is_asked_about(world, new_step, again):
    first = world.run('do "pay"')
    forked = world.run(f'{new_step}; do "pay"', fork=first.run)
    assert (waits(forked), world.done.count("pay")) == ([("pay", "unknown")], 1)
    assert first.run in forked.error.message
    assert world.resume(forked.run, approve=lambda _: again).value == "did pay"
    assert world.done.count("pay") == 1 + again


def test_a_fork_of_a_fork_has_all_that_the_first_run_had_although_both_are_deleted(world):
    first = world.run('(a "x", do "pay", a "y")')
    second = world.run('a "z"', fork=first.run)
    store.delete(first.run)
    third = world.run('(a "z"; (a "x", do "pay", a "y"))', fork=second.run, max_steps=0)
    store.delete(second.run)
    assert world.resume(third.run, max_steps=10**6).value == first.value
    assert (sorted(world.asked), world.done) == (["x", "y", "z"], ["pay"])


def test_two_forks_of_one_run_and_the_run_itself_make_a_change_once(world):
    first = world.run('do "ship"', max_steps=0)
    shipped = world.run('do "ship"', fork=first.run)
    assert shipped.ok
    store.delete(shipped.run)
    assert waits(world.run('do "ship"', fork=first.run)) == [("ship", "unknown")]
    assert waits(world.resume(first.run, max_steps=10**6)) == [("ship", "unknown")]
    assert world.done == ["ship"]
    store.delete(*store.run_ids())
    assert database().query("select * from changes") == []


def test_forks_at_the_same_moment_make_a_change_once(world):
    first, barrier = world.run("0"), threading.Barrier(4)

    def fork(_):
        return world.run('do (a "x")', fork=first.run, model=lambda _: barrier.wait() * 0 or "ship").status

    with ThreadPoolExecutor(4) as pool:
        assert sorted(pool.map(fork, range(4))) == ["ok", "stopped", "stopped", "stopped"]
    assert world.done == ["ship"]


def test_runs_that_are_not_kin_have_nothing_to_do_with_each_other(world):
    assert world.run('do "ship"').ok and world.run('do "ship"').ok
    assert world.done == ["ship", "ship"]


def test_a_call_that_is_made_twice_is_two_calls(world):
    first = world.run('[a "x", a "x", do "tick", do "tick"]')
    forked = world.run('[a "x", a "x", do "tick", do "tick", a "x", do "tick"]', fork=first.run)
    assert forked.value[:4] == first.value
    assert (world.asked, world.done) == (["x"] * 3, ["tick"] * 3)


def test_a_renamed_tool_makes_the_same_change(world):
    first = world.run('do "pay"')
    source = 'tool settle : Text -> Text { python: "other" }\nlet main = settle "pay"'
    forked = lampi.run(source, tools={"other": world.lent["tools"]["do"]}, fork=first.run)
    assert (waits(forked), world.done) == ([("pay", "unknown")], ["pay"])


@pytest.mark.parametrize("again", [{"cents": [5.0], "to": "ann"}, {"to": "ann", "cents": [5], "memo": None}])
def test_another_spelling_of_an_argument_or_an_input_is_the_same_change(again):
    paid, first = [], {"to": "ann", "cents": [5]}
    source = 'tool pay : Json -> () { python: "pay" }\nlet main order = pay order'
    tools = {"pay": lambda order: paid.append(order)}
    forked = lampi.run(source, again, tools=tools, fork=lampi.run(source, first, tools=tools).run)
    [line] = lampi.batch(source, [again], tools=tools, fork=lampi.batch(source, [first], tools=tools)[0].batch)
    assert waits(forked) == waits(line) == [(again, "unknown")]
    assert paid == [first, first]


def test_a_change_that_was_never_approved_is_no_change(world):
    guarded = TOOLS.replace('"do"', '"do", approval: true') + 'let main = do "pay"'
    for approve in (None, lambda _: False):
        first = lampi.run(guarded, approve=approve, **world.lent)
        assert world.run('do "pay"', fork=first.run).ok


def test_an_idempotent_tool_is_repeated_under_its_first_key(world):
    first = world.run('log "x"')
    second = world.run('do "new"; log "x"; log "y"', fork=first.run)
    assert world.run('do "newer"; log "x"', fork=second.run).ok
    assert [world.keys.index(key) for key in world.keys] == [0, 0, 2, 0]


def test_a_reading_from_before_a_change_is_not_handed_down(world):
    first = world.run('do "one"; count ()')
    second = world.run('do "one"; do "two"', fork=first.run)
    assert world.run('do "one"; do "two"; count ()', fork=second.run).value == 2


def test_a_failure_that_was_caught_is_reused_and_one_that_ended_the_run_is_asked_about(world):
    caught = '(try do "broken" catch _ -> ""); do "next"; fail "later"'
    assert world.run(caught, fork=world.run(caught).run).error.message == "later"
    for main in ('do "broken"', 'try do "broken" catch e -> raise e'):
        assert waits(world.run(main, fork=world.run(main).run)) == [("broken", "unknown")]
    assert world.done == ["broken", "next", "broken", "broken"]


def test_an_edited_function_that_may_change_the_world_is_asked_about_and_then_run():
    writer, model = lampi.Lam("writer", "Write."), lambda call: "tides"
    first = (writer >> (lambda text: text.upper())).run("x", model=model)
    forked = (writer >> (lambda text: f"<p>{text}</p>")).run("x", model=model, fork=first.run, approve=lambda _: True)
    assert (forked.value, forked.cost.calls) == ("<p>tides</p>", 0)
    declined = (writer >> (lambda text: text.title())).run("x", model=model, fork=first.run, approve=lambda _: False)
    assert declined.error.kind == "declined"


def test_a_function_that_was_mended_for_a_resume_has_only_its_own_results():
    source = 'tool f : Int -> Int { python: "f", readonly: true }\n'
    source += "let main = let x = f 1 in if x > 0 then (x, f 0) else (0, 0)"
    failed = lampi.run(source, tools={"f": lambda n: 1 // n})
    mended = {"f": lambda n: n + 5}
    assert lampi.resume(failed.run, tools=mended).value == [1, 5]
    assert lampi.run(source, tools=mended, fork=failed.run).value == [6, 5]


@pytest.mark.parametrize("late", [False, True])
@pytest.mark.parametrize(
    "main", ['[a "first"] ++ map a (range 0 9)', 'try [a "first"] ++ map a (range 0 9) catch _ -> []']
)
def test_answers_that_ran_ahead_of_a_failure_are_reused(world, main, late):
    paid = []

    async def model(call):
        await asyncio.sleep(0.1 if (call.text == "first") != late else 0)
        if call.text == "first":
            return lampi.Reply(stop="refused")
        paid.append(call.text)
        return "paid"

    first = world.run(main, model=model)
    assert world.run(main, fork=first.run).ok
    assert sorted(paid + world.asked) == [*"012345678", "first"]
    assert late or len(paid) == 9


def test_a_fork_has_the_notes_on_what_it_reuses():
    def model(call):
        return lampi.Reply("long", usage=lampi.Usage(0, 99 if call.agent == "a" else 1))

    source = 'agent a { max_tokens: 9 }\nagent b {}\nlet main = %s "x"'
    options = {"model": model, "price": {"input": 1, "output": 1}}
    first = lampi.run(source % "a", **options)
    second = lampi.run(source % "b", fork=first.run, **options)
    third = lampi.run(source % "a", fork=second.run, **options)
    assert first.notes and (second.notes, third.notes, third.cost.calls) == ([], first.notes, 0)


def test_a_simulated_change_is_no_change(write):
    write("shop.py", "done = []\ndef do(what):\n    done.append(what)\n    return 'real'\n")
    path = write("p.lampi", 'tool do : Text -> Text { python: "shop:do" }\nlet main = do "pay"')
    rehearsal = lampi.run(path, simulate=True, journal=True)
    assert lampi.run(path, fork=rehearsal.run).value == "real"


def test_an_approval_does_not_cover_a_change_that_another_run_has_made_since_the_question():
    paid = []
    tools = {"pay": lambda amount: paid.append(amount) or "paid"}
    source = 'tool pay : Int -> Text { python: "pay", approval: true }\nlet main = pay 5'
    first = lampi.run(source, tools=tools)
    fork = lampi.run(source, tools=tools, fork=first.run, approve=lambda question: True)
    again = lampi.resume(first.run, tools=tools, approve=True)
    assert (paid, again.pending[0].made_by) == ([5], fork.run)
    assert lampi.resume(first.run, tools=tools, approve=True).ok and paid == [5, 5]
