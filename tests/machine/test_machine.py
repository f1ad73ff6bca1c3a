"""The machine as its drivers use it."""

import gc
from decimal import Decimal

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from calculus.program import load
from cek.engine.frames import frames, kind_of
from cek.engine.recursive import Recursive
from cek.machine import Machine
from cek.requests import Answer, Cost
from cek.simulation import finish, simulate
from cek.values.lists import List


def machine(source, **options):
    return Machine(load(source).term(), **options)


def test_the_halves_of_a_pair_run_under_their_own_frames():
    running = machine("(1 + 2 | 3)", fine=True)
    bottoms = []
    while not running.outcome:
        bottoms.append(kind_of(list(frames(running.ready[0].state[2]))[-1]).name)
        running.advance(1)
    assert list(dict.fromkeys(bottoms)) == ["HaltK", "PairLK", "PairRK"]


@pytest.mark.parametrize("engine", ["cek", "recursive"])
@pytest.mark.parametrize(
    "loop",
    [
        "let rec loop n = if n == 0 then 0 else loop (n - 1) in loop TURNS",
        "Y_TURNS (\\again n. nu(c, 1). c!(n); c?(m). again (read (ref m))) 0",
        "let rec loop n = if n == 0 then 0 else id ((n | n); loop) (n - 1) in loop TURNS",
    ],
)
def test_a_loop_runs_in_constant_memory(engine, loop):
    running = machine(loop.replace("TURNS", "10000000"), engine=engine)

    def objects_after(steps):
        running.advance(steps)
        gc.collect()
        return len(gc.get_objects())

    early = objects_after(1_000)
    assert objects_after(40_000) < early + 100
    assert running.busy


def test_a_completion_cannot_lower_the_cost():
    running = machine('Lam("a", "") 1')
    (request,) = running.advance()
    with pytest.raises(ValueError, match="cannot lower"):
        running.complete(request.id, Answer("x", Cost(calls=1, usd=Decimal(-1))))


def test_a_join_goes_on_once_with_its_results_in_order_whichever_ends_first():
    source = """agent a {} shared joins = 0
    let main = let both = (a "l" | let x = a "r" in if x == "" then x else a (a x)) in
      update joins (\\n. n + 1); both"""
    for overlap in (False, True):
        for pick in (0, -1):
            running, out = machine(source, overlap=overlap), []
            while out.extend(running.advance()) or not running.outcome:
                request = out.pop(pick)
                running.complete(request.id, simulate(request))
            assert (running.outcome.value, running.store()) == (["a(l)", "a(a(a(r)))"], {"joins": 1})


def test_requests_have_the_same_ids_with_and_without_overlap():
    source = """tool look : Text -> Text { python: "x:y", readonly: true } agent a {} agent b { tools: [look] }
    let main = (a 1, pmap (a >> b) [1, 2], b 3, a 4)"""

    def asked(**options):
        seen = {}
        finish(machine(source, **options), lambda r: seen.update({r.id: r.messages[0]["text"]}) or simulate(r))
        return seen

    assert asked() == asked(overlap=True) == asked(engine="recursive")
    assert len(asked()) == 7


@pytest.mark.parametrize("overlap", [False, True])
def test_rewinding_to_any_step_gives_the_same_end(overlap):
    source = """agent a {} shared log = []
    let main = nu(c, 1).
      (map (\\x. c!(a x)) [1, 2]; close c | serve c (\\t. update log (\\xs. xs ++ [a t]))); read log"""
    running, points = machine(source, overlap=overlap, fine=True), []

    def go_on(keep):
        while not running.outcome:
            keep(running.snapshot())
            if running.busy:
                running.advance(1)
            else:
                id, call = next(iter(running.calls.items()))
                running.complete(id, simulate(call.request))
        return running.outcome.value, running.store(), running.cost, running.steps

    end = go_on(points.append)
    assert end[0] == ["a(a(1))", "a(a(2))"]
    for point in points[::-7]:
        running.rewind(point)
        assert go_on(lambda _: None) == end


def test_adaptive_takes_the_recursive_engine_only_for_a_small_sequential_program():
    sources = ["1 + 2", "(1 | 2)", "pmap id [1]", "+".join("1" * 300)]
    assert [isinstance(machine(one, engine="adaptive").engine, Recursive) for one in sources] == [True] + [False] * 3


@settings(derandomize=True, database=None, deadline=None)
@given(st.lists(st.tuples(st.sampled_from("+hsa"), st.integers(0, 50), st.integers(0, 50)), max_size=25))
def test_lists_that_share_their_items_never_change(operations):
    made = [(List([number]), [number]) for number in range(3)] + [(List([]), [])]
    for operation, i, j in operations:
        (ours, model), (other, its) = made[i % len(made)], made[j % len(made)]
        if operation == "+":
            made.append((ours + other, model + its))
        elif operation == "h" and model:
            assert ours.split()[0] == model[0]
            made.append((ours.split()[1], model[1:]))
        elif operation == "s":
            start, stop = sorted([i % (len(model) + 1), j % (len(model) + 1)])
            made.append((ours.slice(start, stop), model[start:stop]))
        elif model:
            assert ours.at(j % len(model)) == model[j % len(model)]
    assert [(list(ours), len(ours)) for ours, _ in made] == [(model, len(model)) for _, model in made]
