"""Calls overlap wherever they can, and nothing else changes."""

from random import Random

import pytest

from calculus.program import load
from cek.machine import Machine
from cek.requests import Answer, Ask, Fault, Timer
from cek.simulation import finish, simulate

HEAD = """
agent a {} agent b {} agent bad {} agent vote -> Bool {} agent grade -> {score: Int, pair: (Int, Text)} {}
tool look : Text -> Text { python: "x:look", readonly: true }
tool save : Text -> () { python: "x:save" }
tool risky : Text -> () { python: "x:risky", approval: true }
agent finder { tools: [look] } agent keeper { tools: [save] } agent lost { tools: [look] }
shared log = ""
let note text = update log (\\old. old ++ text)
let remembering ask = let seen = ref "" in \\x. let r = ask (read seen ++ x) in update seen (\\s. s ++ r); r
let main =
"""


def name(request):
    return request.agent.name if isinstance(request, Ask) else request.tool.name


def answer(request):
    """`bad` and `lost` fail, and an agent with tools uses one before it answers."""
    if isinstance(request, Ask) and request.agent.tools and len(request.messages) == 1:
        use = {"id": "1", "name": request.agent.tools[0].name, "arguments": '{"input": "q"}'}
        return Answer(message={**request.messages[0], "role": "assistant", "uses": [use]})
    return Fault("provider", request.id) if name(request) in ("bad", "lost") else simulate(request)


def rounds(body):
    """The calls that are in flight together, when each takes the same time."""
    machine, found = Machine(load(HEAD + body).term(), overlap=True), []
    out = machine.advance()
    while not machine.outcome:
        calls, out = [request for request in out if not isinstance(request, Timer)], []
        assert calls
        found.append(" ".join(sorted(map(name, calls))))
        for request in calls:
            machine.complete(request.id, answer(request))
            out += machine.advance()
    return found


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ('let x = a 1 in let y = a 2 in b f"{x} {y}"', ["a a", "b"]),
        ("map (a >> b) [1, 2, 3]", ["a a a", "b b b"]),
        ('b (fold (\\all x. all ++ trim (a x)) "" [1, 2, 3])', ["a a a", "b"]),
        ('let team = map remembering [a, b] in map (\\m. m "1") team; map (\\m. m "2") team', ["a b", "a b"]),
        ("let g = grade 1 in let (n, _) = g.pair in a (n + g.score) ++ b 2", ["b grade", "a"]),
        ("a 0; (a 1 | a 2); b (pmap b [1])", ["a a a b", "b"]),
        ("note (a 1); b 2; b (read log)", ["a b", "b"]),
        ("a 1; (try number \"1\" catch _ -> 0); b 2", ["a b"]),
        ('look "x"; look "y"; a 1', ["a look look"]),
        ("(finder 1, finder 2, a 3)", ["a finder finder", "look look", "finder finder"]),
        ("assert (vote 1); a 2; b 3", ["a b vote"]),
        ("let g = grade 1 in assert (vote 1 and g.score < 9 or not g.score == 0); a 2", ["a grade vote"]),
        # What has to wait
        ('assert (vote 1); save "x"; a 2', ["a vote", "save"]),
        ("assert (vote 1 and vote 2); a 2", ["vote", "a vote"]),
        ("if vote 1 then a 2 else b 2", ["vote", "a"]),
        ("a 1; if vote 1 then b 2 else a 2", ["a vote", "b"]),
        ('(try a 1 catch _ -> ""); b 2', ["a", "b"]),
        ('a 1; save "x"; look "y"; look "z"; b 2', ["a b", "save", "look look"]),
        ('look "x"; save "y"; save "z"', ["look", "save", "save"]),
        ('a 1; risky "x"; b 2', ["a", "risky", "b"]),
        ("nu(c, 1). a 1; c!(2); b 3", ["a", "b"]),
        ("pmap_limit 2 a [1, 2, 3]", ["a a", "a"]),
        ("a 1; timeout 5 (\\_. a 2); b 3", ["a", "a", "b"]),
        ('keeper 1; look "x"; a 2', ["a keeper", "save", "keeper", "look"]),
    ],
)  # fmt: skip
def test_the_calls_in_flight_together(body, expected):
    assert rounds(body) == expected


@pytest.mark.parametrize(
    "body",
    [
        'note "1"; bad 1; note "2"; save "x"; a 1',
        "a 1; note (bad 2); bad 3",
        'try (note "1"; bad 1; note "2"; "") catch e -> note e.message; read log',
        'try (bad 1; fail "later") catch e -> e.kind',
        "bad 1; 1 // 0",
        'note "1"; assert (not vote 1); note "2"; save "x"; keeper 1',
        'try (assert (not vote 1); a 2; bad 3) catch e -> note e.kind; bad 4',
        'try (bad 1; assert (not vote 2); "") catch e -> bad e.kind',
        'try ((assert (vote 1) | assert (not vote 2)); save "x") catch e -> save e.kind',
        'let g = grade 1 in assert (vote 1 or g.score + 1e300 * 1e300 > 0); save "x"',
        "bad 1; let rec spin n = spin n in spin 0",
        '(a 1; note "left" | bad 2); note "after"; save "x"',
        '((a 1 | bad 2); note "no" | a 3); (a 4 | a 5); keeper 1',
        '(bad 1 | fail "right")',
        'try ((note (a 1) | fail "right"); "") catch _ -> read log',
        'bad 1; (note "x" | save "y")',
        "bad 1; let r = ref 0 in (write r 1 | read r)",
        'nu(c, 1). (bad 1; c!("seen") | c?(x). note x)',
        "nu c. (bad 1; close c | try (c?(_). ()) catch e -> note e.kind)",
        'racy (bad 1; write log "no" | a 1; a 2; save (read log))',
        'try timeout 5 (\\_. note "1"; bad 1; note "2") catch e -> note e.kind',
        'nu c. try timeout 5 (\\_. note (a 1); c?(x). x) catch e -> note e.kind',
        'lost 1; note "no"; keeper 2; finder 3',
        "bad 1; lost 2; keeper 3",
        "(try finder (lost 1) catch e -> e.message) ++ keeper (finder 2)",
        "let x = a 1 in (converse finder [user_says x]).messages",
        "bad 1\nshared late = 1\nlet main = 2",
    ],
)  # fmt: skip
def test_a_failure_undoes_all_that_ran_ahead_of_it(body):
    term = load(HEAD + body).term()

    def seen(**options):
        machine, saved = Machine(term, overlap=bool(options)), []
        machine.observer = lambda what, _, *more: what == "request" and saved.append(more[0])
        outcome = finish(machine, answer, **options)
        changes = [request.argument for request in saved if getattr(request, "tool", 0) and name(request) == "save"]
        assert machine.unconfirmed == 0
        return outcome.status, outcome.value, outcome.error, machine.store(), changes

    plain = seen()
    for seed in range(25):
        assert seen(choose=Random(seed).randrange, hasty=True) == plain


def test_a_long_computation_on_a_pending_answer_waits_for_it():
    source = (
        HEAD + "let rec count left n = if left == 0 then n else count (left - 1) (n + 1) in count 30000 (length (a 1))"
    )
    machine = Machine(load(source).term(), overlap=True)
    (request,) = machine.advance(10**6)
    waited_at = machine.steps
    machine.complete(request.id, answer(request))
    assert finish(machine).value == 30004
    assert machine.steps > 1.3 * waited_at
