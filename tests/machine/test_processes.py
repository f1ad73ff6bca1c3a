"""Mixed choice, replicated input and free choice: in each engine, the reducer, the checker and `verify`."""

import pytest

import lampi
from calculus.program import link
from calculus.reduction.processes import endings
from calculus.reduction.values import is_failure, unquote
from calculus.source import Source
from calculus.syntax.parser import parse
from cek.values.data import canonical_json

MODES = [{}, {"overlap": False}, {"engine": "recursive"}, {"seed": 1}, {"seed": 2}, {"seed": 3, "engine": "recursive"}]
CALL = "let call s n = nu reply. s!((n, reply)); reply?(x). x\nlet main = "
DEADLOCK, CLOSED = "ends in deadlock", "ends in closed"

OUTCOMES = [
    # Sends in `select`
    ("nu a. nu b. (select a!(1) -> 1, b?(x) -> x end | select a?(x) -> x + 2, b!(5) -> 4 end)", [(1, 3), (5, 4)]),
    ("nu a. select a!(1) -> 1, a?(x) -> 2 end", [DEADLOCK]),
    ("nu a. (select a!(1) -> 0, a?(x) -> x end | select a!(2) -> 0, a?(x) -> x end)", [(0, 1), (2, 0)]),
    ("nu a. snd (select a!(1) -> (), a!(2) -> () end | a?(x). x)", [1, 2]),
    ("nu a. nu(b, 1). fst (select b!(1) -> a?(x). 1, a?(x) -> 2 end | a!(0))", [1, 2]),
    ("nu a. nu(b, 1). fst (select b!(1) -> a!(0); 1, a!(0) -> 2 end | a?(x). x)", [1, 2]),
    ("nu a. nu(b, 2). (select a!(1) -> 1, b!(0) -> 2 end | select a?(_) -> 1, b!(0) -> 2 end)", [(2, 2)]),
    ("nu a. snd (select a!(1) -> (), a!(2) -> () end | select a?(x) -> x, a?(x) -> x * 10 end)", [1, 2, 10]),
    ("nu(a, 1). nu(b, 1). a!(0); select a!(1) -> 1, b!(2) -> 2 end", [2]),
    ("nu(a, 1). a!(7); nu b. (select a!(1) -> 1, b!(2) -> 2 end | a?(x). a?(y). x + y)", [(1, 8)]),
    ("nu a. nu b. (select a!(1) -> 1, b!(2) -> 2 end | close a; b?(x). x)", [(2, 2)]),
    ("nu a. nu b. (select a!(1) -> 1, b?(x) -> x end | close a; close b)", [CLOSED]),
    ("nu(a, 2). a!(3); close a; select a!(1) -> 1, a?(x) -> x end", [3]),
    ("nu a. nu b. (select a!(1) -> 1, b!(2) -> 2 end | a?(x). b?(y). 0)", [DEADLOCK]),
    ("nu(a, 1). nu b. select a!(1) -> 1, b!(1 // 0) -> 2 end", ["ends in arithmetic"]),
    # Replicated input
    ("nu c. !c?(x). x + 1", [None]),
    (CALL + "nu s. (!s?((n, r)). r!(n * n) | call s 2 | call s 3)", [(None, 4, 9)]),
    (CALL + "nu s. (!s?((n, r)). r!(if n < 2 then 1 else n * call s (n - 1)) | call s 3)", [(None, 6)]),
    ("nu s. nu r. (!s?(n). if n > 1 then r!(n) else () | s!(1); r?(x). x)", [DEADLOCK]),
    ("nu s. nu r. (!s?(n). r!(n) | s!(1))", [DEADLOCK]),
    ("nu(s, 2). nu(r, 2). s!(1); s!(1); close s; (!s?(n). r!(n)); r?(a). r?(b). a + b", [2]),
    ("nu s. nu r. ((!s?(_). ()); r!(1) | close s; r?(x). x)", [(None, 1)]),
    ("nu s. nu r. ((!s?(_). ()); r!(1) | r?(x). x)", [DEADLOCK]),
    ("nu s. nu r. ((!s?(_). () | ()); r!(1) | r?(x). x)", [(None, 1)]),
    ("nu s. nu r. (racy (!s?(_). ()); r!(1) | r?(x). x)", [DEADLOCK]),
    ("nu a. nu b. ((!a?(_). ()); b!(1) | !b?(_). ())", [DEADLOCK]),
    ("nu a. nu b. ((!a?(_). () | ()); b!(1); 2 | !b?(_). ())", [(2, None)]),
    ("nu a. nu b. nu r. (!a?(c). !c?(x). r!(x) | a!(b); b!(4); r?(x). x)", [(None, 4)]),
    ('nu s. try (!s?(k). raise {kind: k, message: ""} | s!("a"); s!("b")); "" catch e -> e.kind', ["a"]),
    ('nu s. nu r. (!s?(_). fail "no" | s!(1); r?(x). x)', ["ends in fail"]),
    ("nu s. (!s?(1). () | s!(2))", ["ends in match"]),
    ("nu s. nu(r, 1). fst (!s?(n). r!(n) | s!(1); s!(2); r?(x). x); r?(x). x", [1, 2]),
    # Free choice
    ("one_of [1, 2] + one_of [10, 20]", [11, 12, 21, 22]),
    ("one_of [] + 1", ["ends in index"]),
    ("let c = ref 1 in update c (\\n. n + one_of [1, 2]); read c", [2, 3]),
    ("nu a. nu b. ((one_of [a, b])!(1) | a?(x). x)", [(None, 1), DEADLOCK]),
]


def told(ending):
    return canonical_json(f"ends in {ending.error.kind}" if ending.error else ending.value)


def reduced(last):
    if is_failure(last.term):
        return f"ends in {unquote(last.term.argument)['kind']}"
    return unquote(last.term) if last.finished else DEADLOCK


@pytest.mark.parametrize(("source", "outcomes"), OUTCOMES)
def test_reduction_and_verify_find_just_these_outcomes_and_every_run_has_one(source, outcomes):
    expected = set(map(canonical_json, outcomes))
    text = Source("test", source)
    assert {canonical_json(reduced(last)) for last in endings(link(parse(text), text).term(), world=None)} == expected
    assert set(map(told, lampi.verify(source, everything=True).outcomes)) == expected
    assert {told(lampi.run(source, simulate=True, **mode)) for mode in MODES} <= expected
    report = lampi.check(source)
    assert not (report.confluent and len(expected) > 1)
    assert not (report.deadlock_free and DEADLOCK in outcomes)


def test_a_server_that_clients_call_for_ever_has_few_states():
    source = (
        CALL + "nu s. let rec client n = assert (call s n == n); client n in (!s?((n, r)). r!(n) | client 1 | client 2)"
    )
    assert lampi.verify(source, safety=True).verdict == "safe"


def test_a_server_does_not_grow_with_the_messages_that_it_has_handled():
    source = CALL + "nu s. snd (!s?((n, r)). r!(n) | sum (map (call s) (range 0 12000)))"
    assert lampi.run(source, simulate=True).value == sum(range(12000))


def test_an_idle_server_does_not_wait_for_a_timeout():
    source = CALL + r"timeout 3600 (\_. nu s. snd (!s?((n, r)). r!(n) | call s 7))"
    assert lampi.run(source).value == 7
    assert lampi.verify(source).verdict == "confluent"


@pytest.mark.parametrize("mode", MODES)
def test_a_server_inside_a_tool_ends_with_its_own_group(mode):
    tool = r"tool t : Int -> Int { run: \n. nu s. nu r. snd (!s?(k). r!(length (a k)) | s!(n); r?(x). x) }"
    assert lampi.run(f"agent a {{}} {tool} let main = (t 1 | t 100)", simulate=True, **mode).value == [4, 6]


def test_copies_that_write_one_cell_race():
    source = "let c = ref 0 in nu s. (!s?(n). write c n | s!(1); s!(2)); read c"
    with pytest.raises(lampi.LampiError, match="race on"):
        lampi.check(source)
    assert lampi.run(source, untyped=True).error.kind == "conflict"


def test_a_server_is_certified_and_costs_once_for_each_message():
    report = lampi.check("agent a {} let main = nu s. (!s?(n). a n | s!(1); s!(2); select s!(3) -> () end)")
    assert (report.confluent, report.cost.calls) == (True, 3)


def test_a_server_that_feeds_itself_has_no_bound():
    assert lampi.check("agent a {} let main = nu s. (!s?(n). s!(a n) | s!(a 1))").cost.calls is None


def test_a_free_choice_costs_the_certificate_and_the_dearest_item():
    report = lampi.check(r"agent a {} let main = one_of [a, a >> a >> a] (a 1)")
    assert (report.confluent, report.cost.calls) == (False, 4)


def test_a_pick_hangs_on_the_seed_alone():
    source = r"agent a {} let main = pmap (\n. a n; try a n; fail (a 0) catch _ -> one_of (range 0 1000)) [1, 2, 3]"
    picks = {
        seed: {str(lampi.run(source, simulate=True, seed=seed, **mode).value) for mode in MODES[:3]}
        for seed in (None, 1, 2)
    }
    assert [len(one) for one in picks.values()] == [1, 1, 1] and len(set.union(*picks.values())) == 3


@pytest.mark.parametrize("seed", [None, 5])
def test_a_resume_and_a_replay_pick_the_same_again(seed):
    pick = "one_of (range 0 1000)"
    source = f"tool ok : Int -> Int {{ human: true }} let main = let n = {pick} in (n, ok n, {pick})"
    stopped = lampi.run(source, seed=seed)
    [question] = stopped.pending
    first, answer, _ = value = lampi.resume(stopped.run, answer=7).value
    assert (first, answer) == (question.argument, 7)
    assert lampi.replay(stopped.run).value == value


def test_show_does_not_give_a_private_name_away():
    assert lampi.run("nu secret. let hidden = ref 0 in show (secret, hidden)").value == '["<channel>", "<cell>"]'


def test_an_arm_must_start_with_a_send_or_a_receive():
    with pytest.raises(lampi.LampiError, match="starts with a receive or a send"):
        lampi.check("nu c. select c -> 1 end")
