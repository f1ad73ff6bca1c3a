"""The laws of composition, recursion, pairs and channels, and false claims that look like them."""

from collections.abc import Callable, Sequence

from attrs import evolve
from hypothesis import assume
from hypothesis import strategies as st

from cek.values.data import canonical_json
from proofs.generate.author import Author
from proofs.generate.programs import Sample, programs
from proofs.generate.vocabulary import FUNCTION, NUMBER, Features, Scope, Sharing
from proofs.generate.writers import conversation
from proofs.laws.world import SEEDS, WORLDS, World, require_same, run, story
from proofs.runs import Ending
from proofs.search import require

_Writer = Callable[[Author, int], str]
_PLAIN = Features(channels=False, cells=False, failures=False, calls=False)


def _draw(
    data: st.DataObject, write: _Writer, features: Features | None = None, sharing: Sharing = "independent"
) -> tuple[Sample, World]:
    return data.draw(programs(12, [sharing], features or Features(), write)), data.draw(WORLDS)


def _require_equal(data: st.DataObject, sample: Sample, world: World, texts: Sequence[str]) -> None:
    """Each expression runs on a schedule of its own."""
    require_same(sample, world, {f"`{text}`": run(sample, world, data.draw(SEEDS), text).ending for text in texts})


def _require_confluent(data: st.DataObject, sample: Sample, world: World, text: str = "main") -> None:
    seeds = (0, 1, data.draw(SEEDS), data.draw(SEEDS))
    endings = {run(sample, world, seed, text).ending: seed for seed in reversed(seeds)}
    require_same(sample, world, {f"on schedule {seed}, `{text}`": ending for ending, seed in endings.items()})


def _functions(author: Author, size: int) -> str:
    return "\n".join(f"let {name} = {author.term(FUNCTION, Scope(), size)}" for name in "fgh")


def _halves(author: Author, size: int, scopes: Sequence[Scope] = ()) -> str:
    left, right = (author.branch(scope.bind(n=NUMBER), size) for scope in scopes or author.split(Scope()))
    return f"let f n = {left}\nlet g n = {right}"


def composition(data: st.DataObject) -> None:
    """`>>` is associative, and `id` is its unit on both sides."""
    sample, world = _draw(data, _functions)
    _require_equal(data, sample, world, ["((f >> g) >> h) 2", "(f >> (g >> h)) 2", "h (g (f 2))"])
    _require_equal(data, sample, world, ["(id >> f) 2", "(f >> id) 2", "f 2"])


def unfolding(data: st.DataObject) -> None:
    """`Y_0 f x = x`, and `Y_n f x = f (Y_(n-1) f) x`."""
    sample, world = _draw(data, lambda author, size: f"let f = {author.unfolding(Scope(), size)}")
    n = data.draw(st.integers(1, 4))
    _require_equal(data, sample, world, ["Y_0 f 2", "2"])
    _require_equal(data, sample, world, [f"Y_{n} f 2", f"f (Y_{n - 1} f) 2"])


def pair_confluence(data: st.DataObject) -> None:
    """A pair has one outcome if no branch in it writes a cell that a parallel one uses, and none chooses by timing."""
    _require_confluent(data, *_draw(data, _halves, Features(channels=False)), "Pair(f, g) 2")


def forked_store(data: st.DataObject) -> None:
    """Independent branches behave as if each had a copy of the store, and the copies were merged at the end."""
    sample, world = _draw(data, _halves)
    start, left, right = (run(sample, world, 0, text) for text in ("()", "f 2", "g 2"))
    changes = {
        name: value for half in (left, right) for name, value in half.store.items() if value != start.store[name]
    }
    ranked = [
        half.ending for status in ("failed", "deadlock") for half in (left, right) if half.ending.status == status
    ]
    merged = next(iter(ranked), Ending("ok", canonical_json([left.value, right.value]), "", ""))
    together = run(sample, world, data.draw(SEEDS), "(f 2 | g 2)").ending
    apart = evolve(merged, store=canonical_json(start.store | changes))
    require_same(sample, world, {"`(f 2 | g 2)`": together, "`f 2` and `g 2` apart": apart})


_MIRRORED = ("Pair(f, g) 2", "let (b, a) = Pair(g, f) 2 in (a, b)")


def pair_symmetry(data: st.DataObject) -> None:
    """Swapping independent halves swaps the results, if they share no channel and neither fails."""
    sample, world = _draw(data, _halves)
    assume(all(run(sample, world, 0, half).ending.status != "failed" for half in ("f 2", "g 2")))
    _require_equal(data, sample, world, _MIRRORED)


def determinacy(data: st.DataObject) -> None:
    """Independent branches have one outcome if each channel has one sender and one receiver, and no `select`."""
    _require_confluent(data, *_draw(data, conversation))


def scope_extrusion(data: st.DataObject) -> None:
    """`(nu c. P | Q)` is `nu c. (P | Q)` if `c` is not free in `Q`, even when `P` sends `c` to `Q`."""

    def write(author: Author, size: int) -> str:
        left, right = author.split(Scope())
        owner = author.branch(evolve(left, receives=("c",)).bind(n=NUMBER), size)
        guest = author.branch(evolve(right, sends=("d",)), size)
        return f"let p link c = link!(c); c?(n). n + {owner}\nlet q link = link?(d). d!({guest}); 0"

    sample, world = _draw(data, write)
    nu = f"nu(c, {data.draw(st.integers(0, 2))})."
    narrow, wide = f"nu link. ({nu} p link c | q link)", f"nu link. {nu} (p link c | q link)"
    _require_equal(data, sample, world, [narrow, wide, f"{nu} nu link. (p link c | q link)"])


def disjoint_writes(data: st.DataObject) -> None:
    """A pair has one outcome if its halves write different cells."""
    scopes = Scope(writes=("x",)), Scope(writes=("y",))

    def write(author: Author, size: int) -> str:
        return f"let main = {author.par(*[author.branch(scope, size // 4) for scope in scopes])}"

    _require_confluent(data, *_draw(data, write, evolve(_PLAIN, cells=True), "racy"))


def independent_halves(data: st.DataObject) -> None:
    """A pair has one outcome if its halves share nothing, whatever each does inside."""

    def write(author: Author, size: int) -> str:
        left, right = author.split(Scope())
        return f"let main = {author.par(author.conversation(left, size // 4), author.branch(right, 0))}"

    _require_confluent(data, *_draw(data, write, evolve(_PLAIN, channels=True, choices=True)))


def symmetry_over_channels(data: st.DataObject) -> None:
    """Swapping independent halves that do not fail swaps the results, even if they talk over a channel."""

    def write(author: Author, size: int) -> str:
        left, right = author.split(Scope())
        ends = evolve(left, sends=("c",)), evolve(right, receives=("c",))
        f, g = (f"{author.stall(scope)}; {author.branch(scope, size // 4)}" for scope in ends)
        return f"let c = nu c. c\nlet f _ = {f}\nlet g _ = {g}"

    sample, world = _draw(data, write, evolve(_PLAIN, channels=True, failures=True))
    endings = {f"`{text}`": run(sample, world, 0, text).ending for text in _MIRRORED}
    assume(all(ending.status != "failed" for ending in endings.values()))
    require_same(sample, world, endings)


def symmetry_of_failures(data: st.DataObject) -> None:
    """Swapping independent halves swaps the results, even if they fail."""
    sample, world = _draw(data, _halves, evolve(_PLAIN, failures=True))
    require_same(sample, world, {f"`{text}`": run(sample, world, 0, text).ending for text in _MIRRORED})


def channels_are_enough(data: st.DataObject) -> None:
    """Branches that share nothing but channels have one outcome."""
    features = evolve(_PLAIN, channels=True, choices=False)
    _require_confluent(data, *_draw(data, lambda author, size: conversation(author, size // 4), features, "racy"))


def determinate_is_live(data: st.DataObject) -> None:
    """A program with one sender and one receiver on each channel never deadlocks."""
    sample, world = _draw(data, lambda author, size: conversation(author, size // 2), evolve(_PLAIN, channels=True))
    ending = run(sample, world).ending
    require(ending.status != "deadlock", lambda: story(sample, world, {"`main`": ending}))


def beta_for_effects(data: st.DataObject) -> None:
    """`(\\n. n + n) e` is `e + e`, whatever `e` does."""
    features = evolve(_PLAIN, cells=True)
    sample, world = _draw(data, lambda author, size: f"let e _ = {author.branch(Scope(), size // 4)}", features)
    texts = ("(\\n. n + n) (e ())", "e () + e ()")
    require_same(sample, world, {f"`{text}`": run(sample, world, 0, text).ending for text in texts})
