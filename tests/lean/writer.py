"""Writers for `programs` that stay inside the core. What a branch sees goes into its result, so that it shows."""

from itertools import count
from random import Random

from attrs import evolve, frozen
from hypothesis import strategies as st

from proofs.generate.author import Author
from proofs.generate.vocabulary import FUNCTION, NUMBER, Scope, less

_MOVES = (
    "c!(#); 0",
    "c?(n). n",
    "write x #; 0",
    "read x",
    "c!(#); 0",
    "c?(n). n",
    "d!(#); 0",
    "d?(n). n",
    "close c; 0",
)


@frozen
class _EvenAuthor(Author):
    """Hypothesis draws one seed for all the choices. When it draws each, it spends most examples on near copies."""

    random: Random

    @classmethod
    def like(cls, author, size):
        """Hypothesis often changes just one of its draws, so each goes into the seed."""
        seed = f"{author.sharing} {size} {author.draw(st.integers(0, 2**32))}"
        return cls(author.draw, author.sharing, author.features, Random(seed))

    def pick(self, options):
        return self.random.choice(options)


def core_program(author, size):
    """Any form of the core."""
    author = _EvenAuthor.like(author, size)
    writer = _Writer(author)
    main = author.pick([writer.number, writer.branches, writer.conversation, writer.conversation])
    return f"agent oracle -> Int {{}}\nlet main = {main(Scope(), size)}"


def core_race(author, size):
    """Three branches that share everything. The channels are closed at a standstill, so each shows what it saw."""
    author, numbers = _EvenAuthor.like(author, size), count(2)

    def branch():
        moves = [author.pick(_MOVES).replace("#", str(next(numbers))) for _ in range(author.pick([2, 1, 1]))]
        return " * 20 + ".join(f"(try ({move}) catch _ -> 19)" for move in moves)

    closer = _stall("close c; close d; 0")
    opened = f"nu(c, {author.pick('102')}). nu(d, {author.pick('01')})."
    return f"let main = {opened} racy (({branch()} | {branch()}) | ({branch()} | {closer}))"


def core_alone(author, size):
    """One process that catches each failure. No deadlock hides what its functions, buffers and calls did."""
    author = _EvenAuthor.like(author, size)
    writer, scope = _Writer(author), Scope(reads=("x",), writes=("x",))

    def queue():
        sends = f"c!({writer.leaf(scope)}); c!(7); {author.pick(['close c', 'c!(8)'])}"
        return f"nu(c, 3). {sends}; c?(a). c?(b). a * 10 + b"

    def move():
        return author.one_of(
            (3, lambda: f"{writer.function(scope, 1)} {writer.leaf(scope)}"),
            (2, lambda: f"oracle {writer.leaf(scope)}; {writer.action(scope, 0)}; 0"),
            (1, queue),
        )

    moves = [writer.attempt(move(), "40") for _ in range(3)]
    return f"agent oracle -> Int {{}}\nlet main = {' * 5 + '.join(moves)}"


def _stall(then):
    """A failure that is held until nothing can move."""
    return f"try fst ({_failure('k1')} | nu never. never?(n). n) catch _ -> ({then})"


def _failure(kind):
    return f'raise {{kind: "{kind}", message: ""}}'


@frozen
class _Writer:
    author: Author

    def leaf(self, scope):
        names = [name for name, kind in scope.variables.items() if kind == NUMBER]
        cells = [f"(read {cell})" for cell in scope.reads]
        return self.author.pick(["1", *names * 3, *cells, "0", "2", "5"])

    def number(self, scope, size):
        if size <= 0:
            return self.leaf(scope)
        pick = self.author.pick

        def part(inner=scope):
            return self.number(inner, size // 2)

        def joined(pair):
            rest = self.number(scope.bind(a=NUMBER, b=NUMBER), size // 4)
            return f"let (a, b) = {pair(scope, size - 1)} in a * 7 + b + {rest}"

        def cell():
            names = {"reads": (*less(scope.reads, "r"), "r"), "writes": (*less(scope.writes, "r"), "r")}
            return f"let r = ref {self.leaf(scope)} in {self.number(evolve(scope, **names), size - 1)} + read r"

        return self.author.one_of(
            (1, lambda: self.leaf(scope)),
            (2, lambda: f"{part()} {pick(['+', '-', '* 3 +'])} {part()}"),
            (1, lambda: f"let n = {part()} in {part(scope.bind(n=NUMBER))}"),
            (1, lambda: f"let f = {self.function(scope, size // 2)} in {part(scope.bind(f=FUNCTION))} + f 2"),
            (3, lambda: f"{self.function(scope, size // 2)} {part()}"),
            (1, lambda: f"{pick(['fst', 'snd'])} ({part()}, {part()})"),
            (1, lambda: f"if {self.test(scope, size // 3)} then {part()} else {part()}"),
            (4, lambda: f"{self.action(scope, size // 2)}; {part()}"),
            (2, lambda: f"oracle {part()}"),
            (1, lambda: f"if {self.test(scope, 0)} then {self.failure()} else {part()}"),
            (2, lambda: self.attempt(self.number(scope, size - 1), self.number(scope, size // 3))),
            (1, cell),
            (size > 1 and 3, lambda: joined(self.branches)),
            (size > 1 and self.author.features.channels and 2, lambda: joined(self.conversation)),
            (bool(scope.receives) and 3, lambda: f"{pick(scope.receives)}?(n). n * 3 + {part(scope.bind(n=NUMBER))}"),
        )

    def test(self, scope, size):
        return f"{self.number(scope, size)} {self.author.pick(['<', '=='])} {self.number(scope, size)}"

    def failure(self):
        return _failure(self.author.pick(["k1", "k2"]))

    def attempt(self, body, handler):
        return f'(try {body} catch e -> if e.kind == "{self.author.pick(["closed", "k1"])}" then 20 else {handler})'

    def function(self, scope, size):
        pick, inner = self.author.pick, scope.bind(n=NUMBER)

        def loop():
            before = pick(["", f"if {self.test(inner, 0)} then n else ", "1 + "])
            return f"Y_{pick('2013')} (\\again n. {before}again (n + {self.number(inner, size // 2)}))"

        return self.author.one_of(
            (2, lambda: f"\\n. n * {pick('234')} + {self.number(inner, size)}"),
            (2, loop),
            (size > 0 and 2, lambda: f"{self.function(scope, size // 2)} >> {self.function(scope, size // 2)}"),
            (size > 0 and 1, lambda: f"read (ref {self.function(scope, size - 1)})"),
            (scope.variables.get("f") == FUNCTION and 2, lambda: "f"),
        )

    def action(self, scope, size):
        pick = self.author.pick
        return self.author.one_of(
            (1, lambda: "()"),
            (bool(scope.writes) and 4, lambda: f"write {pick(scope.writes)} {self.number(scope, size)}"),
            (bool(scope.sends) and 4, lambda: f"{pick(scope.sends)}!({self.number(scope, size)})"),
            (bool(scope.sends) and 1, lambda: f"close {pick(scope.sends)}"),
        )

    def branches(self, scope, size):
        return self.author.par(*[self.script(side, size // 2) for side in self.author.split(scope)])

    def conversation(self, scope, size):
        """Branches with a new channel each way. Unless they are independent, either may use any end."""
        if not self.author.features.channels:
            return self.branches(scope, size)
        pick, names = self.author.pick, ("c", "d")
        sides = self.author.split(scope.hide("c").hide("d"))
        ends = pick([(("c",), ()), (("c",), ("d",)), *[(names, names)] * (self.author.sharing != "independent")])
        left, right = (
            self.script(evolve(side, sends=(*side.sends, *sends), receives=(*side.receives, *receives)), size // 2)
            for side, (sends, receives) in zip(sides, (ends, ends[::-1]), strict=True)
        )
        talk = self.author.one_of(
            (3, lambda: self.author.par(left, right)),
            (2, lambda: self.author.par(right, left)),
            (1, lambda: "nu link. " + self.author.par(f"link!(c); {left}", f"link?(c). {right}")),
            (1, lambda: f"nu(unused, {self.leaf(scope)} - 1). {self.author.par(left, right)}"),  # it may be negative
        )
        return f"(nu(c, {pick('2013')}). nu(d, {pick('01')}). {talk})"

    def script(self, scope, size):
        """A number, after a few uses of cells, channels and the oracle."""
        pick, channels = self.author.pick, self.author.features.channels

        def burst():
            channel = pick(scope.sends)
            sends = [f"{channel}!({number})" for number in "346"[: pick([2, 1, 3])]]
            return "; ".join([*sends, *pick([[], [f"close {channel}"]]), "0"])

        def twins():
            """Two branches that clash in just one way, if at all."""
            form = pick([self.failure, lambda: self.action(scope, 0), *[burst] * bool(scope.sends)])
            return f"{self.author.par(form(), form())}; 0"

        def step():
            move = self.author.one_of(
                (bool(scope.sends) and 5, burst),
                (bool(scope.receives) and 7, lambda: f"{pick(scope.receives)}?(n). n"),
                (2, lambda: f"{self.action(scope, 0)}; 0"),
                (2, lambda: f"oracle {self.leaf(scope)}; {self.action(scope, 0)}; 0"),
                (2, lambda: self.number(scope, size // 2)),
                (2, lambda: f"{self.function(scope, 1)} {self.leaf(scope)}"),
                (1, lambda: f"if {self.test(scope, 0)} then 0 else {self.failure()}"),
                (1, self.failure),
                (self.author.sharing != "independent" and 4, twins),
                (channels and 3, lambda: _stall(f"{self.action(scope, 0)}; 9")),
                (size > 1 and 2, lambda: f"let (a, b) = {self.branches(scope, size // 2)} in a * 7 + b"),
            )
            return pick([self.attempt(move, "40"), move])

        return "(" + " * 5 + ".join(step() for _ in range(pick([2, 1, 3]))) + ")"
