"""The laws that hold `lampi verify` to searches that take no short cuts."""

from functools import partial

from attrs import evolve
from hypothesis import assume
from hypothesis import strategies as st

from proofs.author import Author
from proofs.explore import Verdict, verify
from proofs.laws.world import SEEDS, World, run, specified, story
from proofs.programs import Sample, programs
from proofs.runs import Ending, canonical
from proofs.search import require
from proofs.vocabulary import ANY, Features

_EXECUTIONS = 400
_MOVES = (
    *("read x", "write x #; 0", "c!(#); 0", "c?(n). n", "d!(#); 0", "d?(n). n", "close c; 0", "close d; 0"),
    *("select c?(n) -> n, d?(n) -> n + 1 end", "update x (\\n. n * 2 + #); 0", "if read y == 1 then 0 else read x"),
    *("write y #; 0", "c!(#); 0", "c?(n). n", 'if read x == 0 then fail "no" else 0'),
)


def _scramble(author: Author, size: int) -> str:
    """A few processes that do nothing but use two cells and two channels, and keep all that they see."""
    numbers = iter(range(2, 100))

    def move() -> str:
        text = author.pick(_MOVES).replace("#", str(next(numbers)))
        return author.pick([f"({text})", f"(try ({text}) catch _ -> -1)"])

    def branches(budget: int, nested: bool) -> str:
        count = author.pick([2, 2, 3])
        rows = [[move() for _ in range(1 + author.pick(range(budget // count + 1)))] for _ in range(count)]
        if nested and author.pick([False, False, True]):
            rows[0].append(f"try show {branches(0, False)} catch e -> e.kind")
        return author.par(*[f"({', '.join(row)})" for row in rows])

    return f"let main = nu(c, {author.pick('012')}). nu(d, {author.pick('10')}). {branches(size, True)}"


def _outcomes(verdict: Verdict) -> set[Ending]:
    return {
        Ending(found.status, canonical(found.value), "", canonical(found.store))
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
    sample = data.draw(programs(3, ["racy"], write=_scramble) | programs(6, ANY, Features(free_text=False)))
    whole, reduced = _explored(sample, reduce=False), _explored(sample)
    _require_found(sample, _outcomes(whole), reduced)
    require(whole.verdict == reduced.verdict, lambda: f"{sample}# {whole.verdict}, but {reduced.verdict} if reduced")


def exploration(data: st.DataObject) -> None:
    """`verify --all` finds exactly the outcomes that reduction by substitution allows."""
    sample = data.draw(programs(4, ["racy"], write=_scramble) | programs(10, ANY, Features(calls=False, extras=False)))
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
