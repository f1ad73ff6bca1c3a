"""A timeline gives the same states however it gets to them, and the same run as the machine."""

from random import Random

from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from calculus.program import load
from cek.machine import Machine
from cek.simulation import finish, simulate
from lampi.viewer import timeline as timelines
from lampi.viewer.page import page
from lampi.viewer.timeline import Timeline
from lampi.viewer.views import Viewer, meaning_of, rule_of
from proofs.generate.programs import programs


def described(timeline):
    viewer = Viewer(timeline, library=True, limit=40, rows=3)
    processes = [(process.name, viewer.view(process)) for process in timeline.processes()]
    things = [(label, viewer.contents(thing)) for thing, label in timeline.labels.items()]
    outcome = timeline.outcome and timeline.outcome.status
    return meaning_of, rule_of(timeline), processes, things, len(timeline.events), timeline.cost, outcome


@settings(
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
@given(programs(), st.integers(0, 99), st.booleans(), st.booleans())
def test_every_way_to_a_position_gives_the_same_state(monkeypatch, sample, seed, fine, overlap):
    monkeypatch.setattr(timelines, "_SPARSE", 23)
    monkeypatch.setattr(timelines, "_NEAR", 4)

    def run(kind):
        random = Random(seed)
        machine = kind(sample.program.term(), fine=fine, overlap=overlap, choose=random.randrange)
        outcome = finish(machine, lambda request: simulate(request, random.randrange), random.randrange, hasty=True)
        return machine, (outcome.status, outcome.value, machine.store(), machine.cost)

    (timeline, recorded), (_, plain) = run(Timeline), run(Machine)
    assert recorded == plain
    end, states = timeline.frontier, {}
    timeline.goto(0)
    for position in range(end + 1):
        timeline.goto(position)
        assert timeline.position == position and bool(meaning_of(timeline)) == (timeline.outcome is None)
        if position < 200 or position == end:
            states[position] = described(timeline)
    assert (timeline.outcome.status, timeline.outcome.value, timeline.store(), timeline.cost) == plain
    for position in Random(seed).choices(list(states), k=12):
        timeline.goto(position)
        assert described(timeline) == states[position]
    assert page(timeline, "") and described(timeline) == states[position]


def test_a_step_back_in_a_long_run_replays_little(monkeypatch):
    timeline = Timeline(load("let rec loop n = if n == 0 then 0 else loop (n - 1) in loop 70000").term())
    finish(timeline)
    replayed, compute = [], Machine.compute

    def counted(machine, fuel):
        before = machine.steps
        compute(machine, fuel)
        replayed.append(machine.steps - before)

    monkeypatch.setattr(Machine, "compute", counted)
    for _ in range(20):
        timeline.backward(lambda: True)
    assert timeline.frontier > 1_000_000 and timeline.position == timeline.frontier - 20
    assert 0 < sum(replayed) < 70_000
