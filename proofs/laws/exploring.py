"""The laws that hold `lampi verify` to searches that take no short cuts."""

from functools import partial

from attrs import evolve
from hypothesis import assume
from hypothesis import strategies as st

from calculus.reduction.processes import Steps, moves, successors
from cek.values.data import canonical_json
from proofs.explore import Verdict, verify
from proofs.explore.exploration import Method
from proofs.explore.proved import Proved
from proofs.generate.programs import Sample, programs
from proofs.generate.vocabulary import ANY, Features
from proofs.generate.writers import conversation, scramble, standstill, timed
from proofs.laws.world import SEEDS, World, run, specified, story
from proofs.runs import Ending
from proofs.search import require

_EXECUTIONS, _STATES = 400, 2_000
_SEARCHES: tuple[Method, ...] = "depth", "breadth"
_NO_CALLS = Features(calls=False, extras=False)
_CONVERSATIONS = programs(2, ["racy"], _NO_CALLS, conversation)


def _outcomes(verdict: Verdict) -> set[Ending]:
    return {
        Ending(found.status, canonical_json(found.value), "", canonical_json(found.store))
        if found.error is None
        else Ending(found.status, found.error.kind * (found.status == "failed"), "", "{}")
        for found in verdict.outcomes
    }


def _explored(sample: Sample, method: Method) -> Verdict:
    verdict = verify(sample.program, everything=True, method=method, max_executions=_EXECUTIONS, max_states=_STATES)
    assume(not verdict.unexplored)
    return verdict


def _require_found(sample: Sample, least: set[Ending], most: set[Ending]) -> None:
    lines = []
    for method in _SEARCHES:
        found = _outcomes(_explored(sample, method))
        lines += [f"# by {method}, `verify` misses a run that {ending}" for ending in sorted(least - found)]
        lines += [f"# by {method}, `verify` invents a run that {ending}" for ending in sorted(found - most)]
    require(not lines, lambda: sample.source + "\n".join(lines))


def order_reduction(data: st.DataObject) -> None:
    """Each search of `verify --all` finds exactly the outcomes that running every interleaving does."""
    sample = data.draw(
        programs(3, ["racy"], Features(calls=False), scramble) | programs(6, ANY, Features(free_text=False))
    )
    whole = _explored(sample, "plain")
    _require_found(sample, _outcomes(whole), _outcomes(whole))
    words = {method: _explored(sample, method).verdict for method in _SEARCHES}
    require({*words.values()} == {whole.verdict}, lambda: f"{sample}# {whole.verdict}, but if reduced {words}")


def _reduced(sample: Sample, step: Steps) -> set[Ending]:
    """`verify` gives the store only with a value."""
    return {one if one.status == "ok" else evolve(one, store="{}") for one in specified(sample, World(0), step)}


def exploration(data: st.DataObject) -> None:
    """`verify --all` finds only outcomes that reduction allows, and all that it reaches without a standstill."""
    aimed = programs(4, ["racy"], _NO_CALLS, scramble) | programs(1, ["racy"], _NO_CALLS, standstill) | _CONVERSATIONS
    sample = data.draw(aimed | programs(10, ANY, _NO_CALLS))
    _require_found(sample, _reduced(sample, moves), _reduced(sample, successors))


def exploration_is_exact(data: st.DataObject) -> None:
    """`verify --all` finds every outcome that reduction by substitution allows."""
    sample = data.draw(_CONVERSATIONS)
    allowed = _reduced(sample, successors)
    _require_found(sample, allowed, allowed)


def timeouts_do_not_race(data: st.DataObject) -> None:
    """With no channels and no race on a cell, a program has one outcome, even if it uses `timeout`."""
    sample = data.draw(programs(4, ["independent"], Features(channels=False, calls=False), timed))
    found = sorted(_outcomes(_explored(sample, "both")))
    require(len(found) == 1, lambda: sample.source + "\n".join(f"# some run {ending}" for ending in found))


def verdicts(data: st.DataObject) -> None:
    """If `verify` says `confluent`, then whatever the answers are, runs give one value and one store."""
    sample = data.draw(programs(8, ANY))
    assume(verify(sample.program, max_executions=_EXECUTIONS, max_states=_STATES).verdict == "confluent")
    for world in map(World, data.draw(st.lists(SEEDS, min_size=3, max_size=3))):
        endings = {f"on schedule {seed} it": run(sample, world, seed).ending for seed in (0, 1, data.draw(SEEDS))}
        holds = {ending.status for ending in endings.values()} == {"ok"} and len(set(endings.values())) == 1
        require(holds, partial(story, sample, world, endings))


def proofs_hold(data: st.DataObject) -> None:
    """Where `verify` takes a program as proved and makes no search, a search finds no fault."""
    sample = data.draw(programs(8, ANY))
    assume(Proved(sample.program, None, None, checked=True, trusted=True).settles(safety=False))
    found = verify(sample.program, everything=True, max_executions=_EXECUTIONS, max_states=_STATES)
    require(not found.examples, lambda: f"{sample}# taken as proved, but a search finds {found.verdict}")
