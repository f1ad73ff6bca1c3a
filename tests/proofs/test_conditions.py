"""Programs that show why a theorem needs one of its conditions, and that `check` and `verify` are right about them."""

import lampi
from calculus.program import load
from calculus.reduction.processes import endings
from calculus.reduction.values import unquote
from proofs.laws.world import World
from proofs.runs import play

STALL = 'try fst (fail "held" | nu never. never?(_). ()) catch _ -> ()'


def outcomes(source):
    return {str(outcome) for outcome in lampi.verify(source, everything=True).outcomes}


def test_a_select_inside_one_half_gives_a_pair_two_outcomes():
    source = "(nu(a, 1). nu(b, 1). a!(1); b!(2); select a?(x) -> x, b?(x) -> x end | 0)"
    assert outcomes(source) == {"[1, 0]", "[2, 0]"}
    assert not lampi.check(source).confluent


def test_a_timeout_gives_one_process_three_stores():
    source = "shared x = 0  let main = try timeout 1 (\\_. write x 1; write x 2) catch _ -> ()"
    assert len(outcomes(source)) == 3
    assert not lampi.check(source).confluent


def test_the_order_of_releases_shows_which_half_is_on_the_left():
    halves = f"""
    let f c = {STALL}; c!(1)
    let g c = try fst (fail "held" | c?(_). ()) catch _ -> ()
    """
    one, other = (f"{halves} let main = nu c. {pair}" for pair in ("(f c | g c)", "(g c | f c)"))
    assert (outcomes(one), outcomes(other)) == ({"[null, null]"}, {"deadlock"})
    assert lampi.check(one).confluent and lampi.check(other).confluent


def test_a_third_process_shows_it_even_if_the_halves_share_no_channel():
    halves = f"""
    let f a = {STALL}; a!(1)
    let g b = try fst (fail "held" | b?(_). ()) catch _ -> ()
    """
    one, other = (
        f"{halves} let main = nu a. nu b. snd ({pair} | a?(n). b!(n))" for pair in ("(f a | g b)", "(g b | f a)")
    )
    assert (outcomes(one), outcomes(other)) == ({"null"}, {"deadlock"})


def test_overlap_makes_a_call_in_vain_after_a_false_assertion_though_no_call_fails():
    term = load('agent m {}  let main = assert (m "first" == "never"); m "second"').term()
    plain, eager = (play(term, World(0), overlap=overlap) for overlap in (False, True))
    assert plain.ending == eager.ending
    assert (len(plain.requests), len(eager.requests)) == (1, 2)


def test_a_sender_that_waited_through_a_standstill_goes_first_on_the_machine_alone():
    source = f"nu c. snd (c!(1) | {STALL}; snd (c!(2) | c?(a). c?(b). a * 10 + b))"
    assert outcomes(source) == {"12"}
    assert {unquote(last.term) for last in endings(load(source).term(), world=None)} == {12, 21}
