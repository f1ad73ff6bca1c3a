"""The laws that hold the checker to what runs really do."""

from collections import Counter
from functools import partial
from itertools import pairwise

from attrs import evolve
from hypothesis import assume, reject
from hypothesis import strategies as st

from calculus.check import admit, check
from calculus.check.report import Report
from calculus.diagnostics import LampiError
from calculus.program import Program
from calculus.reduction.processes import Cell, Configuration, address, successors
from calculus.reduction.values import Stuck
from calculus.syntax import terms as t
from calculus.syntax.printer import show_term
from calculus.syntax.signatures import NUMBER, Arrow, Node, Signature
from calculus.syntax.walk import call, rewrite, subterms
from cek.requests import FREE, Ask
from cek.values.decoding import Mismatch, decode
from proofs.generate.programs import Sample, programs
from proofs.generate.vocabulary import ANY, Features
from proofs.generate.writers import loops, protocol, scramble
from proofs.laws.world import RATES, SEEDS, WORLDS, require_same, run, specified, story
from proofs.runs import play, schedule
from proofs.search import Refuted, require

_RETYPINGS = 12


def _report(sample: Sample) -> Report:
    """The example is skipped if the checker refuses it."""
    try:
        return check(sample.program, prices=lambda model, base_url: RATES)
    except LampiError:
        reject()


def acceptance(data: st.DataObject) -> None:
    """The checker accepts a well-typed program whose branches are independent or `racy`."""
    sample = data.draw(programs(20))
    try:
        admit(sample.program)
    except LampiError as problem:
        raise Refuted(f"{sample}# refused with {problem.diagnostic.kind}: {problem.diagnostic.message}") from None


def type_safety(data: st.DataObject) -> None:
    """A program that the checker accepts never gets stuck, gives a value of its type, and keeps each cell's type."""
    sample, world = data.draw(programs(5, features=Features(slips=True))), data.draw(WORLDS)
    report = _report(sample)
    assume(not isinstance(report.signature, Arrow))
    found = run(sample, world, data.draw(SEEDS))
    explain = partial(story, sample, world, {f"checked as {report.type}, it": found.ending})
    require(found.ending.result != "type", explain)
    typed: list[tuple[Signature, object]] = [(NUMBER, value) for value in found.store.values()]
    typed += [(report.signature, found.value)] if found.ending.status == "ok" else []
    try:
        for signature, value in typed:
            decode(signature, value)
    except Mismatch:
        raise Refuted(explain()) from None


def _closed(now: Configuration, signature: Signature) -> t.Term:
    """A configuration as one term, which has a type only if the configuration has that of the signature."""
    term: t.Term = t.Let(t.Binding(t.Name("result"), now.term, signature=signature), t.Var("result"))
    for index, item in enumerate(now.heap):
        for value in () if isinstance(item, Cell) else item.buffer:
            term = t.Seq(t.Send(address(index), value), term)
    for index, item in enumerate(now.heap):
        name = t.Name(address(index).name)
        if isinstance(item, Cell):
            term = t.Let(t.Binding(name, call(t.Var("ref"), item.value)), term)
        else:
            term = t.Nu(name, t.Lit(item.capacity), term)
    return term


def preservation(data: st.DataObject) -> None:
    """A well-typed term is finished, waits on a channel, or takes a step by substitution to a term of its type."""
    sample, world, pick = data.draw(programs(10)), data.draw(WORLDS), schedule(data.draw(SEEDS))
    signature, trail = _report(sample).signature, [Configuration(sample.program.term())]
    try:
        while following := successors(trail[-1], world.by_substitution):
            trail.append(following[pick(len(following))])
    except Stuck:
        raise Refuted(f"{sample}# is stuck at {show_term(trail[-1].term)}") from None
    for now in trail[:: -max(1, len(trail) // _RETYPINGS)]:
        try:
            admit(Program((), sample.program.sources), _closed(now, signature), conflicts=False)
        except LampiError as problem:
            raise Refuted(f"{sample}# reduces to {show_term(now.term)}\n# {problem.diagnostic.message}") from None


def _cells(term: t.Term) -> list[t.Shared]:
    return [found for found in subterms(term) if isinstance(found, t.Shared)]


def _disturb(cell: str, node: Node) -> Node:
    return evolve(node, value=t.Lit(17)) if isinstance(node, t.Shared) and node.name == cell else node


def effects(data: st.DataObject) -> None:
    """A run calls, changes and depends on nothing that `check` did not list."""
    sample, world, seed = data.draw(programs(sharing=ANY)), data.draw(WORLDS), data.draw(SEEDS)
    listed, start = _report(sample).effects, {cell.name: cell.value for cell in _cells(sample.program.term())}
    found = run(sample, world, seed)
    seen = {"llm" if isinstance(request, Ask) else f"tool {request.tool.name}" for request in found.requests}
    seen |= {f"write {cell}" for cell, value in found.store.items() if t.Lit(value) != start[cell]}  # type: ignore[arg-type]
    for cell in start:
        other = play(rewrite(sample.program.term(), partial(_disturb, cell)), world, seed).ending
        seen |= (
            {f"read {cell}"} if (other.status, other.result) != (found.ending.status, found.ending.result) else set()
        )
    require(seen <= set(listed), lambda: f"{story(sample, world)}\n# listed: {listed}\n# seen: {sorted(seen)}")


def cost_bound(data: st.DataObject) -> None:
    """No run makes more calls, or spends more tokens or dollars, than `check` allowed for."""
    _require_bounded(data, data.draw(programs(20, ANY)))


def loop_bound(data: st.DataObject) -> None:
    """The bound on cost also holds for loops that are too long for the checker to follow turn by turn."""
    _require_bounded(data, data.draw(programs(8, ["racy"], write=loops)))


def _require_bounded(data: st.DataObject, sample: Sample) -> None:
    world = data.draw(WORLDS)
    bound = _report(sample).cost
    assume(bound.calls is not None)
    found = run(sample, world, data.draw(SEEDS), overlap=data.draw(st.booleans()))
    spent, asked = found.costs[-1], Counter(ask.agent.name for ask in found.requests if isinstance(ask, Ask))
    pairs = {
        name: (getattr(spent, name), getattr(bound, name)) for name in ("calls", "input_tokens", "output_tokens", "usd")
    }
    pairs |= {name: (count, bound.agents[name].calls if name in bound.agents else 0) for name, count in asked.items()}
    for name, (used, allowed) in pairs.items():
        if allowed is not None and used > allowed:
            raise Refuted(f"{story(sample, world)}\n# {name}: the bound is {allowed}, but a run used {used}")


def cost_monotonicity(data: st.DataObject) -> None:
    """No step lowers the cost, and a run costs what its calls cost together, failed ones included."""
    sample, world = data.draw(programs(20)), data.draw(WORLDS)
    found = run(sample, world, data.draw(SEEDS), overlap=data.draw(st.booleans()))
    total = sum((completion.cost for completion in found.completions), FREE)
    holds = all(before <= after for before, after in pairwise(found.costs)) and found.costs[-1] == total
    require(holds, lambda: f"{story(sample, world)}\n# the calls cost {total}\n# the machine: {found.costs}")


def certificate(data: st.DataObject) -> None:
    """A program that `check` calls confluent has one outcome on every schedule, and it is not a conflict."""
    scrambled = programs(3, ["reckless"], Features(calls=False, extras=False), scramble)
    samples = programs(8, ANY) | scrambled | programs(12, ["independent"], Features(fatal=True))
    sample, world = data.draw(samples), data.draw(WORLDS)
    assume(_report(sample).confluent)
    seeds = (0, 1, data.draw(SEEDS), data.draw(SEEDS), data.draw(SEEDS))
    endings = {f"certified, on schedule {seed} it": run(sample, world, seed).ending for seed in seeds}
    endings[f"with overlap, on schedule {seeds[-1]} it"] = run(sample, world, seeds[-1], overlap=True).ending
    require_same(sample, world, endings)
    require(all(ending.result != "conflict" for ending in endings.values()), lambda: story(sample, world, endings))


def deadlock_freedom(data: st.DataObject) -> None:
    """A program that `check` calls free of deadlock reaches none, on the machine or by any reduction."""
    small = Features(extras=False)
    samples = programs(1, ["racy"], write=protocol), programs(3, ["racy"], small, scramble), programs(8, ANY, small)
    sample, worlds = data.draw(st.one_of(samples)), data.draw(st.lists(WORLDS, min_size=4, max_size=4))
    assume(_report(sample).deadlock_free)
    for world, seed in zip(worlds, (0, 1, data.draw(SEEDS), data.draw(SEEDS)), strict=True):
        ending = run(sample, world, seed).ending
        require(ending.status != "deadlock", partial(story, sample, world, {f"on schedule {seed} it": ending}))
    if "serve" not in sample.source:  # those have too many reductions
        stuck = [ending for ending in specified(sample, worlds[0]) if ending.status == "deadlock"]
        require(not stuck, lambda: story(sample, worlds[0], {"by some reduction it": stuck[0]}))


def footprints(data: st.DataObject) -> None:
    """With no channels, `racy` or choices, an unchecked program has one outcome or always fails with `conflict`."""
    sample, world = data.draw(programs(8, ["reckless"], Features(channels=False, choices=False))), data.draw(WORLDS)
    seeds = (0, 1, data.draw(SEEDS), data.draw(SEEDS))
    endings = {f"on schedule {seed} it": run(sample, world, seed).ending for seed in seeds}
    if any(ending.result != "conflict" for ending in endings.values()):
        require_same(sample, world, endings)
