"""The laws that hold each way of running a program to the same meaning."""

from collections.abc import Sequence

from attrs import evolve
from hypothesis import strategies as st

from cek.requests import Use
from cek.values.data import canonical_json
from proofs.generate.author import Author
from proofs.generate.programs import Sample, programs
from proofs.generate.vocabulary import ANY, NUMBER, Features, Scope
from proofs.generate.writers import scramble, standstill
from proofs.laws.world import SEEDS, WORLDS, World, require_same, run, specified, story, without_message
from proofs.runs import Run
from proofs.search import Refuted, require


def specification(data: st.DataObject) -> None:
    """On any schedule, either engine ends in a way that reduction by substitution allows, with or without overlap."""
    features = Features(extras=False)
    samples = programs(features=features) | programs(4, ["racy"], features, scramble)
    sample, world = data.draw(samples | programs(1, ["racy"], features, standstill)), data.draw(WORLDS)
    allowed = specified(sample, world)
    for seed in (0, 1, data.draw(SEEDS)):
        for engine, overlap in (("cek", False), ("recursive", False), ("cek", True)):
            ending = without_message(run(sample, world, seed, engine=engine, overlap=overlap).ending)
            if ending not in allowed:
                told = {f"by substitution ({n}) it": one for n, one in enumerate(sorted(allowed), start=1)}
                told[f"on {engine}, schedule {seed}{', with overlap' * overlap}, it"] = ending
                raise Refuted(story(sample, world, told))


def engines(data: st.DataObject) -> None:
    """On one schedule, the CEK machine, in coarse or fine steps, and the recursive evaluator call and end alike."""
    sample, world, seed = data.draw(programs(20, ANY)), data.draw(WORLDS), data.draw(SEEDS)
    cek = run(sample, world, seed)
    for engine in ("recursive", "fine"):
        other = run(sample, world, seed, engine=engine)
        require_same(sample, world, {f"on schedule {seed}, cek": cek.ending, engine: other.ending})
        _require_calls(sample, world, _calls(cek), _calls(other))


def _require_calls(sample: Sample, world: World, first: Sequence[object], second: Sequence[object]) -> None:
    require(first == second, lambda: f"{story(sample, world)}\n# one run's calls: {first}\n# the other's: {second}")


def _calls(found: Run) -> list[tuple[str, str, str]]:
    return [
        (request.id, request.tool.name, canonical_json(request.argument))
        if isinstance(request, Use)
        else (request.id, request.agent.name, canonical_json(list(request.messages)))
        for request in found.requests
    ]


def _script(author: Author, size: int) -> str:
    return f"let main = {author.script(Scope(), size)}; {author.term(NUMBER, Scope(), 2)}"


def overlap(data: st.DataObject) -> None:
    """Overlap changes no value, store, failure or change to the world, however calls fail and complete."""
    samples = programs(24, ["independent"]) | programs(16, ["independent"], write=_script)
    sample, world = data.draw(samples), evolve(data.draw(WORLDS), remembers=True)
    plain = run(sample, world)
    may_fail = world.faults or any(word in sample.source for word in ("gauge", "assert"))
    for seed in (0, 1, data.draw(SEEDS)):
        eager = run(sample, world, seed, overlap=True)
        require_same(
            sample, world, {"without overlap, it": plain.ending, f"with, on schedule {seed}, it": eager.ending}
        )
        before, after = sorted(_calls(plain)), sorted(_calls(eager))
        if may_fail:  # only after a call or an assertion that fails may a call have been started in vain
            before, after = ([call for call in _calls(found) if call[1] == "post"] for found in (plain, eager))
        _require_calls(sample, world, before, after)
