"""The laws that hold `verify` and `check` to real runs, so that their idea of the world cannot drift."""

from hypothesis import assume, reject
from hypothesis import strategies as st

from calculus.check import check
from cek.values.data import canonical_json
from lampi.laws.models import Arbitrary, Retold
from lampi.running.result import Result
from proofs.explore import verify
from proofs.generate.probes import PROBES, WORDS
from proofs.generate.programs import programs
from proofs.generate.vocabulary import ANY, Features
from proofs.laws.world import SEEDS
from proofs.search import Refuted, require

_EXECUTIONS, _STATES = 400, 2_000
_WORLDS = 12  # for one probe
_UNTIMED = programs(8, ANY, Features(choices=False))
"""A real `timeout` takes real time."""


def _ending(result: Result) -> str:
    if result.status == "ok":
        return f"gives {canonical_json(result.value)}, with the store {canonical_json(result.store)}"
    return f"ends as `{result.status}`, with `{result.error and result.error.kind}`"


def real_runs(data: st.DataObject) -> None:
    """What `check` and `verify` promise holds of real runs, whatever the models, the tools and the people do."""
    sample = data.draw(_UNTIMED)
    report = check(sample.program, conflicts=False)
    verdict = verify(sample.program, max_executions=_EXECUTIONS, max_states=_STATES)
    assume(verdict.conflict is None)  # `run` would refuse it
    world = Arbitrary(sample.program, data.draw(SEEDS))
    results = [world.run(), world.run(data.draw(SEEDS), overlap=False)]
    statuses, endings = {result.status for result in results}, sorted(set(map(_ending, results)))
    is_right, most = verdict.verdict == "confluent", report.cost.calls
    asserted = any(result.error and result.error.kind == "assert" for result in results)
    promises = {
        "that it cannot deadlock": not (report.deadlock_free or is_right) or "deadlock" not in statuses,
        "one outcome": not (report.confluent or is_right) or len(endings) == 1,
        "no failure of its own": not is_right or statuses == {"ok"} or (world.erred and not asserted),
        f"at most {most} calls": most is None or all(result.cost.calls <= most for result in results),
    }
    broken = [f"# promised: {promise}" for promise, is_kept in promises.items() if not is_kept]
    told = [f"# in the world {world.seed}, a run {ending}" for ending in endings]
    require(not broken, lambda: sample.source + "\n".join([*broken, *told]))


def real_answers(data: st.DataObject) -> None:
    """`verify` rules out nothing that a real call can come to."""
    probe, first = data.draw(PROBES), data.draw(SEEDS)
    program = probe.program()
    for word in sorted({Arbitrary(program, seed).run().value for seed in range(first, first + _WORLDS)}):
        main = f'assert (word != "{word}")'
        if verify(probe.program(main)).verdict == "confluent":
            raise Refuted(f"{probe.source(main)}# `verify` says `confluent`, but a real run fails")


def real_stories(data: st.DataObject) -> None:
    """A failure that `verify` reports also happens in a real run, where the model says what the story does."""
    probe = data.draw(PROBES)
    main = f'assert (word != "{data.draw(st.sampled_from(WORDS[:2]) | st.sampled_from(WORDS))}")'
    story = verify(probe.program(main)).story
    if story is None:
        reject()
    result = Retold(probe.program(main), story).run()
    fails = result.error is not None and result.error.kind == "assert"
    require(fails, lambda: f"{probe.source(main)}# on the answers {story.answers}, a real run {_ending(result)}")
