"""`lampi verify`, from Python and the command line."""

from random import Random

import pytest

import lampi
from lampi.files import program_of
from proofs import explore
from tests.helpers import command, report

AGENTS = """
agent text {} agent vote -> Bool {} agent grade -> {score: Int, mood: "glad" | "sad"} {} agent many -> [Text] {}
tool look : Text -> Text { python: "missing:look", readonly: true }
shared x = 0
agent counter { tools: [tool count : () -> () { run: \\_. update x (\\n. n + 1) }] }
let hang _ = nu c. c?(). ()
"""
READERS = "shared x = 0 let main = racy (write x 1 | pmap (\\_. read (ref 0); read x) (range 0 N)); ()"
LASTZERO = """
let cells = map (\\_. ref 0) (range 0 (N + 1))
let rec scan i = if read (at i cells) == 0 then () else scan (i - 1)
let main = racy (scan N | pmap (\\i. write (at (i + 1) cells) (read (at i cells) + 1)) (range 0 N)); ()"""


def verify(body, **options):
    return lampi.verify(f"{AGENTS}let main = {body}", **options)


@pytest.mark.parametrize(
    ("body", "verdict"),
    [
        ("nu c. (c!(1) | c?(n). n)", "confluent"),
        ("nu c. (c!(1) | c!(2) | c?(n). c?(m). n * m)", "confluent"),
        ("nu c. (c!(1) | c!(2) | c?(n). c?(m). n - m)", "racy"),
        ("nu c. (c!(1) | c!(2) | c?(n). n)", "deadlock"),
        ("(write x 1 | read x)", "racy"),
        ("(write x 1 | write x 1)", "conflict"),
        ('let t = text 1 in if t == "a" and t == "b" then (write x 1 | write x 1); 1 else 2', "conflict"),
        ("racy (update x (\\n. n + 1) | update x (\\n. n + 2))", "confluent"),
        ("racy (write x 1 | assert (read x == 0))", "failure"),
        ("(vote 1 | grade 2 | text 3)", "confluent"),
        ('if (grade 1).mood == "sad" then hang () else ()', "deadlock"),
        # Free text and numbers
        ('let t = text 1 in assert (not (starts_with "A" t and ends_with "Z" t and length t > 40))', "failure"),
        ('if signals "DONE" (upper (text 1)) then hang () else ()', "deadlock"),
        ('case text 1 of "a" -> (), "b" -> () end', "failure"),
        ("if text 1 == text 1 then () else hang ()", "deadlock"),
        ("assert ((grade 1).score * 2 != 14)", "failure"),
        ("10 / ((grade 1).score - 7)", "failure"),
        ("let n = (grade 1).score in if n > 0 then 10 / n else 0", "confluent"),
        ('let t = text 1 in if contains "x" t then assert (contains "x" t) else ()', "confluent"),
        ('let t = text 1 in if t == "a" and t == "b" then hang () else ()', "confluent"),
        ('let t = text 1 in if contains "abc" t and not (contains "b" t) then hang () else ()', "confluent"),
        ("let n = (grade 1).score in if n > 3 and n < 4 then hang () else assert (n < 3 or n >= 3)", "confluent"),
        ('\\input. if contains "!" input then hang () else ()', "deadlock"),
        ("racy (write x 1 | write x 2); let said = text (read x) in write x 0; said", "racy"),
        # What cannot be explored in full
        ("assert (length (show (map length (many 1))) > 1)", "incomplete"),
        ('at 0 (split "," (text 1))', "incomplete"),
        ("number (text 1)", "failure"),
        ("let n = (grade 1).score in assert (n * n != -1)", "incomplete"),
        ('let rec ask t = if contains "x" t then t else ask (text t) in ask "go"', "confluent"),
        ("let rec spin n = spin (n + 1) in spin 0", "incomplete"),
        # Failures of calls, and timeouts
        ('try (text 1; ()) catch _ -> hang ()', "deadlock"),
        ('try (look "a"; ()) catch _ -> hang ()', "deadlock"),
        ('try text 1 catch e -> if e.kind == "truncated" then (assert false; "") else ""', "failure"),
        ("try text 1 catch e -> raise e", "confluent"),
        ('try text 1 catch e -> raise {e with kind: "mine"}', "confluent"),
        ('try text 1 catch _ -> try text 2 catch _ -> fail "gave up"', "confluent"),
        ('try (try text 1 catch _ -> fail "first") catch _ -> fail "second"', "confluent"),
        ('let give_up e = fail f"no: {e.message}" in try text 1 catch e -> give_up e', "confluent"),
        ('try (assert (vote 1); "") catch _ -> fail "mine"', "failure"),
        ('try (assert (vote 1); "") catch _ -> (write x 1; write x 2; fail "mine")', "failure"),
        ('(try text 1 catch _ -> "") == "a" or fail "after the handler"', "failure"),
        ('nu(c, 2). (c!(1) | c!(2) | c?(n). try text 1 catch e -> if n == 1 then raise e else "none")', "racy"),
        ('try text 1 catch e -> if e.kind == "provider" then "" else at 0 []', "failure"),
        ('try text 1 catch e -> case (e.kind, 1) of ("refused", _) -> at 0 [], _ -> "" end', "failure"),
        ('try counter 1 catch e -> if e.kind == "tools" then at 0 [] else ""', "failure"),
        ('try text 1 catch e -> if e.kind == "tool" or e.kind == "declined" then at 0 [] else ""', "confluent"),
        ('try (text 1; ()) catch e -> if contains "429" e.message then hang () else ()', "deadlock"),
        ("try timeout 1 (\\_. ()) catch _ -> hang ()", "deadlock"),
        ("timeout 1 (\\_. text 1)", "confluent"),
        ("timeout 1 hang", "failure"),
        ("try timeout 1 (\\_. write x 1) catch _ -> ()", "racy"),
        # An agent's use of its tools
        ("(agent a { tools: [look] }) 1", "confluent"),
        ("(agent a { tools: [tool t : Int -> () { run: \\n. if n == 7 then hang () else () }] }) 1", "deadlock"),
        ("counter 1; assert (read x < 8)", "failure"),
        ("counter 1; assert (read x < 9)", "confluent"),
    ],
)  # fmt: skip
def test_verdicts_and_that_each_story_replays(body, verdict):
    source = f"{AGENTS}let main = {body}"
    found = lampi.verify(source, max_steps=100_000)
    assert found.verdict == verdict
    assert bool(found.unexplored) >= (verdict == "incomplete")
    assert len(found.examples) == {"deadlock": 1, "failure": 1, "racy": 2}.get(verdict, 0)
    replays = [lampi.follow(source, example.story) for example in found.examples]
    statuses = {"failure": {"failed"}, "racy": {"ok", "failed"}}.get(verdict, {verdict})
    assert {replay.status for replay in replays} <= statuses
    if verdict == "racy":
        assert replays[0].to_json() != replays[1].to_json()


@pytest.mark.parametrize(("source", "size", "executions"), [(READERS, 8, 256), (LASTZERO, 5, 64)])
def test_no_two_executions_are_the_same_up_to_commuting_moves(source, size, executions):
    program = program_of(source.replace("N", str(size)))
    assert explore.verify(program, everything=True, method="depth").executions == executions


def tangle(random):
    """A small program that is dense in ways for branches to meet."""

    def act(depth):
        cell, one, other, n = random.choice("xy"), *random.sample("cd", 2), random.randrange(1, 4)
        simple = [
            f"write {cell} {n}; 0", f"read {cell}", f"update {cell} (\\v. v * 2 + {n}); 0", f"{one}!({n}); 0",
            f"{one}!({n}); 0", f"{one}?(v). v", f"{one}?(v). v", f"close {one}; 0",
            f"select {one}?(v) -> v, {other}?(v) -> v + 5 end", f'if read {cell} == 0 then fail "{n}" else 1',
        ]  # fmt: skip
        nested = [
            "10 * A + A", "10 * A + A", "try A catch _ -> 9", "try timeout 1 (\\_. A) catch _ -> 8", "fst (A | A)",
            "if vote 1 then A else 7", "sum (pmap_limit 2 (\\f. f ()) [\\_. A, \\_. 0, \\_. A])",
        ]  # fmt: skip
        first, *rest = random.choice(nested if depth and random.random() < 0.55 else simple).split("A")
        return "(" + first + "".join(act(depth - 1) + part for part in rest) + ")"

    branches = " | ".join(act(random.choice([1, 1, 2])) for _ in range(random.choice([2, 3, 3])))
    channels = f"nu(c, {random.randrange(3)}). nu(d, {random.randrange(2)})."
    return f"agent vote -> Bool {{}} shared x = 0 shared y = 0 let main = {channels} racy ({branches})"


@pytest.mark.parametrize("seed", range(60))
def test_reduction_loses_no_outcome(seed):
    source = tangle(Random(seed))
    full = lampi.verify(source, everything=True, reduce=False, max_executions=400)
    for method in "depth", "breadth":
        reduced = explore.verify(program_of(source), everything=True, method=method)
        found, all_found = ({str(outcome) for outcome in way.outcomes} for way in (reduced, full))
        assert found >= all_found if full.unexplored else (found, reduced.verdict) == (all_found, full.verdict), source
        assert not reduced.unexplored
    assert lampi.verify(source).verdict == reduced.verdict, source


def test_the_certificate_saves_schedules_unless_all_are_asked_for():
    body = "let texts = pmap_limit 12 text (range 0 24) in assert (hash texts == hash texts)"
    assert verify(body, max_executions=50).verdict == "confluent"
    assert verify(body, max_executions=50, everything=True).verdict == "incomplete"


@pytest.mark.parametrize("limit", [{"max_executions": 1}, {"seconds": 0}, {"max_steps": 20}, {"max_states": 3}])
def test_a_limit_never_gives_confluent(limit):
    found = lampi.verify(READERS.replace("N", "4"), **limit)
    assert (found.verdict, len(found.unexplored)) == ("incomplete", 1)


def test_an_unchecked_operation_on_an_answer_is_not_called_safe():
    assert verify("text 1 + 1", untyped=True).verdict == "incomplete"


def test_the_story_of_a_lost_update_is_told_saved_and_replayed(tmp_path):
    program, story = tmp_path / "lost.lampi", tmp_path / "story.json"
    program.write_text("""agent step -> Bool {}
shared n = 0
let bump _ = let old = read n in step old;
  write n (old + 1)
let main = racy (bump () | bump ()); assert (read n == 2)""")
    status, output = command("verify", program, "--save", story)
    told = [line.split(". ", 1)[1] for line in output.splitlines() if line[:5].strip(" .").isdigit()]
    assert status == 1
    deeds = "calls `step`, which answers true", "reads 0 from `n`"
    assert sorted(told[:4]) == [f"branch {n} {deed}" for n in "12" for deed in deeds]
    assert told[-2:] == ["main reads 1 from `n`", "main fails with `assert`"]
    assert "lost.lampi:4 | write n (old + 1)" in output
    status, replayed = report("run", program, "--story", story)
    assert (status, replayed["error"]["kind"], replayed["store"]) == (1, "assert", {"n": 1})

    program.write_text("nu c. (c!(1) | c?(n). n)")
    assert "does not fit" in report("run", program, "--story", story)[1]["error"]["message"]
    for damaged in ("{", "[]", '{"story": 1}', '{"story": 1, "input": null, "answers": {}, "moves": [1]}'):
        story.write_text(damaged)
        assert "is not a story" in report("run", program, "--story", story)[1]["error"]["message"]


def test_the_report_says_when_calls_were_made_to_fail(tmp_path):
    program = tmp_path / "guarded.lampi"
    program.write_text('agent a {} let main = try a 1 catch _ -> "none"')
    status, found = report("verify", program)
    assert (status, found["executions"]) == (0, 2)
    assert [outcome["value"] for outcome in found["outcomes"]] == ["<answer 1 of a>", "none"]
    assert "made to fail" in found["notes"][0]


@pytest.mark.parametrize(
    ("answer", "gather", "verdict"),
    [
        ("Int", "x + y + z", "confluent"),
        ("Int", "sum [x, y, z]", "confluent"),
        ("Int", "x + y", "racy"),
        ("Int", "x + x + y + z", "racy"),
        ("Number", "x + y + z", "incomplete"),
        ("Text", "sort [x, y, z]", "confluent"),
        ("Text", "sort [x, y]", "racy"),
        ("Text", "x ++ y ++ z", "racy"),
    ],
)
def test_answers_gathered_in_any_order(answer, gather, verdict):
    main = rf"nu c. snd (pmap (\i. c!(a i)) [1, 2, 3] | c?(x). c?(y). c?(z). {gather})"
    assert lampi.verify(f"agent a -> {answer} {{}} let main = {main}").verdict == verdict
