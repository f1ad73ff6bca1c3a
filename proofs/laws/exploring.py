"""The laws that hold `lampi verify` to searches that take no short cuts."""

from functools import partial

from attrs import evolve
from hypothesis import assume
from hypothesis import strategies as st

from cek.values.data import canonical_json
from proofs.explore import Verdict, verify
from proofs.generate.programs import Sample, programs
from proofs.generate.vocabulary import ANY, Features
from proofs.generate.writers import scramble
from proofs.laws.world import SEEDS, World, run, specified, story
from proofs.runs import Ending
from proofs.search import require

_EXECUTIONS = 400


def _outcomes(verdict: Verdict) -> set[Ending]:
    return {
        Ending(found.status, canonical_json(found.value), "", canonical_json(found.store))
        if found.error is None
        else Ending(found.status, found.error.kind * (found.status == "failed"), "", "{}")
        for found in verdict.outcomes
    }


def _explored(sample: Sample, reduce: bool = True) -> Verdict:
    verdict = verify(sample.program, everything=True, reduce=reduce, max_executions=_EXECUTIONS)
    assume(not verdict.unexplored)
    return verdict


def _require_found(sample: Sample, expected: set[Ending], verdict: Verdict) -> None:
    found = _outcomes(verdict)
    lines = [f"# `verify` misses a run that {ending}" for ending in sorted(expected - found)]
    lines += [f"# `verify` invents a run that {ending}" for ending in sorted(found - expected)]
    require(not lines, lambda: sample.source + "\n".join(lines))


def order_reduction(data: st.DataObject) -> None:
    """`verify --all` finds exactly the outcomes of the same search without partial-order reduction."""
    sample = data.draw(
        programs(3, ["racy"], Features(calls=False), scramble) | programs(6, ANY, Features(free_text=False))
    )
    whole, reduced = _explored(sample, reduce=False), _explored(sample)
    _require_found(sample, _outcomes(whole), reduced)
    require(whole.verdict == reduced.verdict, lambda: f"{sample}# {whole.verdict}, but {reduced.verdict} if reduced")


def exploration(data: st.DataObject) -> None:
    """`verify --all` finds exactly the outcomes that reduction by substitution allows."""
    features = Features(calls=False, extras=False)
    sample = data.draw(programs(4, ["racy"], features, scramble) | programs(10, ANY, features))
    allowed = {one if one.status == "ok" else evolve(one, store="{}") for one in specified(sample, World(0))}
    _require_found(sample, allowed, _explored(sample))


def verdicts(data: st.DataObject) -> None:
    """If `verify` says `confluent`, then whatever the answers are, runs give one value and one store."""
    sample = data.draw(programs(8, ANY))
    assume(verify(sample.program, max_executions=_EXECUTIONS).verdict == "confluent")
    for world in map(World, data.draw(st.lists(SEEDS, min_size=3, max_size=3))):
        endings = {f"on schedule {seed} it": run(sample, world, seed).ending for seed in (0, 1, data.draw(SEEDS))}
        holds = {ending.status for ending in endings.values()} == {"ok"} and len(set(endings.values())) == 1
        require(holds, partial(story, sample, world, endings))
