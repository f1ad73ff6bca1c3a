"""Writes source text from the wanted type down. The first choice at each point is the plainest, so that it shrinks."""

import re
from collections.abc import Callable, Sequence
from functools import cache
from typing import TypeVar

from attrs import evolve, frozen
from hypothesis import strategies as st

from proofs.generate.vocabulary import (
    BOOL,
    CONSTANTS,
    DATA,
    DETOURS,
    FUNCTION,
    NUMBER,
    NUMBERS,
    RECORD,
    STASHES,
    TEXT,
    TREE,
    UNIT,
    Features,
    Scope,
    Sharing,
    less,
)

T = TypeVar("T")


@frozen
class Author:
    draw: st.DrawFn
    sharing: Sharing
    features: Features

    @property
    def chooses(self) -> bool:
        return self.sharing != "independent" if self.features.choices is None else self.features.choices

    def pick(self, options: Sequence[T]) -> T:
        return options[self.draw(_index(len(options)))] if len(options) > 1 else options[0]

    def one_of(self, *forms: tuple[object, Callable[[], str]]) -> str:
        """Each form has a weight. One that is false leaves it out."""
        weighted = [form for weight, form in forms for _ in range(weight if isinstance(weight, int) else 0)]
        return f"({self.pick(weighted)()})"

    def leaf(self, kind: str, scope: Scope) -> str:
        if self.features.slips and self.pick(range(8)) == 7:
            kind = self.pick((*DATA, FUNCTION))
        names = [name for name, found in scope.variables.items() if found == kind]
        cells = [f"(read {cell})" for cell in scope.reads] if kind == NUMBER and self.features.cells else []
        return self.pick([*CONSTANTS[kind][:1], *names * 4, *cells * 2, *CONSTANTS[kind][1:]])

    def term(self, kind: str, scope: Scope, size: int) -> str:
        """An expression of a type, with about `size` forms."""
        if size <= 0:
            return self.leaf(kind, scope)
        half, has, acts = size // 2, self.features, not scope.pure

        def part(wanted: str = kind, inner: Scope = scope) -> str:
            return self.term(wanted, inner, half)

        def let() -> str:
            bound = self.pick((*DATA, FUNCTION, FUNCTION))
            name = self.pick("abn" if bound == NUMBER else "ab")  # the templates count on `n` being a number
            return f"let {name} = {part(bound)} in {part(kind, scope.bind(**{name: bound}))}"

        def cell() -> str:
            name = self.pick("rq")
            inner = evolve(scope, reads=(*less(scope.reads, name), name), writes=(*less(scope.writes, name), name))
            aliased = self.pick(["", *scope.writes]) if self.sharing != "independent" else ""
            made = f"if {self.term(BOOL, scope, 1)} then {aliased} else ref 0" if aliased else "ref 2"
            return f"(\\{name}. {self.term(kind, inner, size - 1)}) ({self.pick([aliased or made, made])})"

        def unpack() -> str:
            inner = scope.bind(a=NUMBER, b=NUMBERS)
            return f"case {self.term(NUMBERS, scope, half // 2)} of [a, ..b] -> {part(kind, inner)}, _ -> {part()} end"

        def prune() -> str:
            tree, inner = self.term(TREE, scope, half), scope.bind(a=NUMBER, b=TREE)
            arms = [f"Fork (Tip a, b) -> {part(kind, inner)}", f"Tip a -> {part(kind, scope.bind(a=NUMBER))}"]
            rest = self.pick(["_", f"Bare -> {self.leaf(kind, scope)}, Fork _"])
            return f"case {tree} of {', '.join(arms)}, {rest} -> {self.leaf(kind, scope)} end"

        def attempt() -> str:
            handled = self.term(kind, scope.bind(b=TEXT), half // 2)
            return f"try {self.pick([failure, part])()} catch e -> (let b = e.kind in {handled})"

        def loop() -> str:
            bounded = self.pick(["Y_", "Y_", "at_most "] if has.failures else ["Y_"])
            unfolded = f"{bounded}{self.pick('2013')} {self.unfolding(scope, half)} 1"
            return f"let n = {unfolded} in {part(kind, scope.bind(n=NUMBER))}"

        def failure() -> str:
            raised = self.pick(['fail "no"', 'raise {kind: "k1", message: "no"}', 'raise {kind: "k2", message: "no"}'])
            return f"if {self.term(BOOL, scope, half // 2)} then {raised} else {part()}"

        return self.one_of(
            (1 if size < 4 else 0, lambda: self.leaf(kind, scope)),
            (8, lambda: self.particular(kind, scope, size - 1)),
            (3, let),
            (acts and 2, lambda: f"{part(UNIT)}; {part()}"),
            (acts and 3, lambda: f"{self.script(scope, half)}; {part()}"),
            (acts and size > 1 and 4, lambda: self.combined(kind, scope, size - 1, self.parallel)),
            (acts and size > 1 and has.channels and 6, lambda: self.combined(kind, scope, size - 1, self.conversation)),
            (2, lambda: f"if {self.term(BOOL, scope, half // 2)} then {part()} else {part()}"),
            (1, unpack),
            (2, prune),
            (2, loop),
            (acts and has.cells and 1, cell),
            (has.failures and 3, attempt),
            (has.failures and 1, failure),
            (acts and has.channels and self.chooses and 1, lambda: f"one_of [{part()}, {part()}]"),
            (acts and has.extras and self.chooses and 1, lambda: f"timeout 1 (\\_. {part()})"),
        )

    def particular(self, kind: str, scope: Scope, size: int) -> str:
        """The forms that belong to one type."""
        has, calls = self.features, self.features.calls and not scope.pure

        def part(wanted: str = NUMBER, inner: Scope = scope) -> str:
            return self.term(wanted, inner, size // 2)

        if kind == FUNCTION:
            again = scope.bind(n=NUMBER)
            return self.one_of(
                (3, lambda: f"\\n. {self.term(NUMBER, again, size)}"),
                (1, lambda: f"{part(FUNCTION)} >> {part(FUNCTION)}"),
                (2, lambda: f"Y_{self.pick('2013')} {self.unfolding(scope, size)}"),
                (2, lambda: self.pick(DETOURS[: 4 if scope.pure else None]).format(part(kind), part(kind), part())),
            )
        if kind == NUMBER:
            return self.one_of(
                (3, lambda: f"{part()} {self.pick(['+', '-', '* 3 +'])} {part()}"),
                (4, lambda: f"{part(FUNCTION)} {part()}"),
                (1, lambda: f"length {part(TEXT)}"),
                (1, lambda: f"{part(RECORD)}.n"),
                (1, lambda: f"let ({{n}} : {RECORD}) = {part(RECORD)} in {part(NUMBER, scope.bind(n=NUMBER))}"),
                (1, lambda: f"default {part()} (find (\\n. n > 1) {part(NUMBERS)})"),
                (calls and 2, lambda: f"case review {part()} of {{more: Some b}} -> sum b, {{n}} -> n end"),
                (2, lambda: f"fold (\\a n. a * 2 + {part(NUMBER, scope.bind(a=NUMBER, n=NUMBER))}) 0 {part(NUMBERS)}"),
                (1, lambda: f"let rec go n = if n < 1 then 0 else go (n - 1) + {part(FUNCTION)} n in go 2"),
                (has.failures and 1, lambda: f"{part()} {self.pick(['//', '%'])} {part()}"),
                (calls and 3, lambda: f'case route {part(TEXT)} of "a" -> {part()}, "b" -> {part()} end'),
                (calls and 3, lambda: f"if {self.call(scope, size // 2)} then {part()} else 4"),
                (calls and has.free_text and 2, lambda: f"length (writer {part()})"),
                (has.slips and not scope.pure and 4, lambda: self.pick(STASHES).format(part(self.pick(DATA)))),
                (calls and has.free_text and has.extras and 2, lambda: f"length {self.particular(TEXT, scope, size)}"),
                (bool(scope.receives) and 2, lambda: f"{self.pick(scope.receives)}?(n). n"),
            )
        if kind == TEXT:
            free = calls and has.free_text
            return self.one_of(
                (2, lambda: f"{part(TEXT)} ++ {part(TEXT)}"),
                (2, lambda: f'f"{{{part()}}}/{{{part(TEXT)}}}"'),
                (1, lambda: f"{part(RECORD)}.t"),
                (2, lambda: f"show (sort [{part(TREE)}, {part(TREE)}, Bare])"),
                (free and 5, lambda: f"writer {part(TEXT)}"),
                (calls and 2, lambda: f"route {part()}"),
                (free and has.extras and "look" in scope.tools and 4, lambda: f"helper {part(TEXT)}"),
                (free and has.extras and "post" in scope.tools and 2, lambda: f"courier {part(TEXT)}"),
                (free and has.extras and has.cells and "x" in scope.writes and 4, lambda: f"clerk {part(TEXT)}"),
                (calls and has.extras and 1, lambda: f'choose writer ["a", "b", {part(TEXT)}] {part()}'),
            )
        if kind == BOOL:
            return self.one_of(
                (3, lambda: f"{part()} {self.pick(['<', '==', '!=', '>='])} {part()}"),
                (2, lambda: f"{part(BOOL)} {self.pick(['and', 'or'])} not {part(BOOL)}"),
                (1, lambda: f'contains "a" {part(TEXT)}'),
                (1, lambda: f"{part(TREE)} {self.pick(['==', '<'])} {part(TREE)}"),
                (calls and 4, lambda: self.call(scope, size)),
            )
        if kind == NUMBERS:
            return self.one_of(
                (2, lambda: f"[{part()}, {part()}]"),
                (1, lambda: f"take 2 ({part(NUMBERS)} ++ {part(NUMBERS)})"),
                (2, lambda: f"map {part(FUNCTION)} {part(NUMBERS)}"),
                (not scope.pure and 3, lambda: self.mapped(scope, size)),
            )
        if kind == TREE:
            return self.one_of(
                (2, lambda: f"Tip {part()}"),
                (2, lambda: f"Fork ({part(TREE)}, {part(TREE)})"),
                (1, lambda: f"fold (\\a b. Fork (b, a)) Bare (map Tip {part(NUMBERS)})"),
                (calls and has.free_text and 2, lambda: f"grow {part()}"),
            )
        if kind == RECORD:
            return self.one_of(
                (1, lambda: f"{{n: {part()}, t: {part(TEXT)}}}"), (1, lambda: f"{{{part(RECORD)} with n: {part()}}}")
            )
        return self.action(scope, size)

    def action(self, scope: Scope, size: int) -> str:
        has, writes = self.features, self.features.cells and bool(scope.writes)
        pure = scope.without_effects().bind(n=NUMBER)
        return self.one_of(
            (1, lambda: "()"),
            (writes and 4, lambda: f"write {self.pick(scope.writes)} {self.term(NUMBER, scope, size)}"),
            (writes and 4, lambda: f"update {self.pick(scope.writes)} (\\n. n * 2 + {self.term(NUMBER, pure, 1)})"),
            (has.calls and not scope.pure and 4, lambda: f"{self.call(scope, size)}; ()"),
            (has.failures and 1, lambda: f"assert {self.term(BOOL, scope, size)}"),
            (bool(scope.sends) and 2, lambda: f"{self.pick(scope.sends)}!({self.term(NUMBER, scope, size)})"),
            (bool(scope.sends) and 1, lambda: f"close {self.pick(scope.sends)}"),
            (has.failures and has.channels and not scope.pure and size > 0 and 2, lambda: self.stall(scope)),
            (has.fatal and not scope.pure and 2, lambda: "agent hot { temperature: 1000 }; ()"),
        )

    def stall(self, scope: Scope) -> str:
        """An action after a failure, which is held while the other branch waits for a message that may never come."""
        waits = self.pick([*[f"{channel}?(_). ()" for channel in scope.receives], "nu never. never?(_). ()"])
        held = self.par('fail "held"', waits)
        return f"(try fst {held} catch _ -> {self.action(scope, 0)})"

    def script(self, scope: Scope, size: int) -> str:
        """Actions in a row that seldom look at an answer, so that overlap can run ahead of them."""
        has = self.features
        if size <= 1:
            target = self.pick(scope.writes) if has.cells and has.calls and has.free_text and scope.writes else ""
            return self.one_of(
                (4, lambda: self.action(scope, 0)),
                (has.calls and has.free_text and not scope.pure, lambda: f"{self.particular(TEXT, scope, 0)}; ()"),
                (bool(target), lambda: f"write {target} (read {target} + length (writer {self.leaf(NUMBER, scope)}))"),
            )
        return self.one_of(
            (4, lambda: f"{self.script(scope, size // 2)}; {self.script(scope, size - size // 2)}"),
            (has.failures and 2, lambda: f"try {self.script(scope, size - 1)} catch _ -> {self.script(scope, 1)}"),
            (1, lambda: f"{self.par(*[self.script(side, size // 2) for side in self.split(scope)])}; ()"),
        )

    def call(self, scope: Scope, size: int) -> str:
        """One that gives a `Bool`."""
        callee = self.pick(["vote", *scope.tools, *["gauge"] * (self.features.failures and "look" in scope.tools)])
        if callee == "gauge":  # whether its argument fits may hang on an answer that has not arrived
            return f"gauge {{n: (review {self.leaf(NUMBER, scope)}).n + {self.term(NUMBER, scope, size // 2)}}}"
        return f"{callee} {self.term(TEXT if callee == 'post' else NUMBER, scope, size // 2)}"

    def unfolding(self, scope: Scope, size: int) -> str:
        """A function for `Y_n`."""
        inner = scope.bind(n=NUMBER)
        test, step = self.term(BOOL, inner, size // 3), self.term(NUMBER, inner, size // 2)
        return f"(\\again n. {self.pick(['', f'if {test} then n else ', '1 + '])}again (n + {step}))"

    def combined(self, kind: str, scope: Scope, size: int, branches: Callable[[Scope, int], str]) -> str:
        """Run two branches that give numbers, and go on with both in view."""
        rest = self.term(kind, scope.bind(a=NUMBER, b=NUMBER), size // 4)
        seen = {NUMBER: "a * 7 + b + ", TEXT: 'f"{a},{b}" ++ ', NUMBERS: "[a, b] ++ "}.get(kind, "")
        return f"let (a, b) = {branches(scope, size - size // 4)} in {seen}{rest}"

    def split(self, scope: Scope) -> tuple[Scope, Scope]:
        """The scopes of two branches."""
        if self.sharing != "independent":
            return scope, scope
        owner = {cell: self.pick([0, 1, None]) if cell in scope.writes else None for cell in scope.reads}
        sender, receiver = ({name: self.pick([0, 1]) for name in names} for names in (scope.sends, scope.receives))
        worker = self.pick([None, 0, 1]) if "post" in scope.tools and self.features.calls else None
        left, right = (
            evolve(
                scope.without_functions(),
                reads=tuple(cell for cell in owner if owner[cell] in (side, None)),
                writes=tuple(cell for cell in owner if owner[cell] == side),
                sends=tuple(name for name in sender if sender[name] == side),
                receives=tuple(name for name in receiver if receiver[name] == side),
                tools=less(scope.tools, "post") if worker is None else scope.tools if worker == side else (),
            )
            for side in (0, 1)
        )
        return left, right

    def par(self, *branches: str) -> str:
        return f"({'racy ' * (self.sharing == 'racy')}({' | '.join(branches)}))"

    def branch(self, scope: Scope, size: int) -> str:
        """A number, most often after an action."""
        first = self.pick([None, self.action, self.script])
        return f"({first(scope, size // 3) + '; ' if first else ''}{self.term(NUMBER, scope, size // 2)})"

    def parallel(self, scope: Scope, size: int) -> str:
        if self.pick([False, False, False, True]):
            halves = ", ".join(self.term(FUNCTION, side, size // 2) for side in self.split(scope))
            return f"(let both = Pair({halves}) in {'racy ' * (self.sharing == 'racy')}(both 1))"
        return self.par(*[self.branch(side, size) for side in self.split(scope)])

    def copied(self, scope: Scope) -> Scope:
        """The scope of code that runs beside copies of itself."""
        if self.sharing != "independent":
            return scope
        return evolve(scope.without_functions(), writes=(), sends=(), receives=(), tools=less(scope.tools, "post"))

    def mapped(self, scope: Scope, size: int) -> str:
        inner = self.copied(scope)
        items = f"(take 3 {self.term(NUMBERS, scope, size // 3)})"
        pmap = self.pick(["pmap", "pmap", "pmap_limit 2", "pmap_limit 1"] if self.features.extras else ["pmap"])
        return f"{'racy ' * (self.sharing == 'racy')}({pmap} (\\n. {self.branch(inner.bind(n=NUMBER), size)}) {items})"

    def conversation(self, scope: Scope, size: int) -> str:
        """Two branches that follow a protocol, with stray sends and receives that may break it."""
        c, d = self.pick([("c", "d"), ("d", "c")])
        left, right = self.split(scope.hide(c).hide(d))
        if self.pick([False, False, True]):
            left, right = evolve(left, sends=(*left.sends, c)), evolve(right, receives=(*right.receives, c))
        shares = self.sharing != "independent"

        def number(inner: Scope = left) -> str:
            return self.branch(inner, size // 2)

        def heard(*names: str) -> str:
            return f"{' * 3 + '.join(names)} + {number(right.bind(**dict.fromkeys(names, NUMBER)))}"

        def reply() -> str:
            """A private channel is sent out, to a receiver that has one of the same name."""
            asks = f"nu {d}. link!({d}); {d}?(n). n + {number()}"
            return "nu link. " + self.par(asks, f"nu({d}, 1). link?(back). {d}!(1); back!({number(right)}); {d}?(n). n")

        def stream() -> str:
            gather = f"let total = ref 0 in serve {c} (\\n. write total (read total * 2 + {heard('n')})); read total"
            return self.par(f"map (\\n. {c}!(n)) {self.term(NUMBERS, left, size // 3)}; close {c}; 0", gather)

        def closing() -> str:
            listen = f"(try ({c}?(n). n) catch e -> length e.kind)"
            closes = self.par(f"close {c}", f"try {c}!(4) catch _ -> ()") if shares else f"close {c}"
            return self.par(f"{c}!({number()}); {closes}; 0", f"{listen} * 3 + {listen} + {number(right)}")

        def rivals(second: str, listener: str) -> str:
            return self.par(f"{self.par(f'{c}!({number()})', f'{second}!({number()} + 1)')}; 0", listener)

        def takers() -> str:
            both = self.par(f"{c}?(n). {heard('n')}", f"{c}?(n). n")
            return self.par(f"{c}!(1); {c}!({number()}); 0", f"let (a, b) = {both} in a * 3 + b")

        def latecomer() -> str:
            """One sender has joined the queue before a standstill, and the other comes after it."""
            both = self.par(f"{c}!(2)", f"{c}?(a). {c}?(b). {heard('a', 'b')}")
            return f"nu {c}. " + self.par(f"{c}!(1); 0", f"{self.stall(right)}; snd {both}")

        def served() -> str:
            """Two requests are out at once. The server ends when its channel is closed, or else when it is idle."""
            copy = f"back!({number(self.copied(right).bind(n=NUMBER))})"
            server = f"(!link?((n, back)). {self.pick([copy, copy, f'if n > 1 then {copy} else ()'])}); {number(right)}"
            asks = f"link!(({number()}, {c})); link!((2, {d})); {self.pick(['', 'close link; '])}"
            return "nu link. " + self.par(f"{asks}{d}?(a). {c}?(b). a * 3 + b", server)

        def mixed() -> str:
            offers = f"{c}!({number()}) -> 0, {d}?(n) -> n", f"{c}?(n) -> {heard('n')}, {self.pick([d, c])}!(5) -> 1"
            return self.par(*[f"select {arms} end" for arms in offers])

        either = f"select {c}?(n) -> n, {d}?(n) -> n + 10 end"
        twice = f"let a = {either} in let b = {either} in "
        protocol = self.one_of(
            (2, lambda: self.par(f"{c}!({number()}); {number()}", f"{c}?(n). {heard('n')}")),
            (2, lambda: self.par(f"{c}!({number()}); {c}!(7); 0", f"{c}?(a). {c}?(b). {heard('a', 'b')}")),
            (1, lambda: self.par(f"{c}!({number()}); {d}?(n). n", f"{c}?(n). {d}!({heard('n')}); 0")),
            (2, lambda: self.par(f"if {self.term(BOOL, left, size // 3)} then {c}!(1) else (); 0", f"{c}?(n). n")),
            (1, lambda: self.par(f"{self.pick([c, d])}!({number()}); 0", either)),
            (1, reply),
            (2, stream),
            (3, served),
            (self.chooses and 3, mixed),
            (self.features.failures and 3, closing),
            (shares and 6, lambda: rivals(c, f"{c}?(a). {c}?(b). {heard('a', 'b')}")),
            (shares and self.chooses and 6, lambda: rivals(d, twice + heard("a", "b"))),
            (self.chooses and 3, lambda: self.par(f"{self.par(f'{c}!(1)', f'{d}!(2)')}; 0", twice + heard("a", "b"))),
            (self.chooses and 1, lambda: self.par(f"close {d}; {c}!({number()}); close {c}; 0", either)),
            (shares and self.features.failures and 3, latecomer),
            (shares and 1, takers),
        )
        opened = [name for name in (c, d) if re.search(rf"\b{name}\b", protocol)]
        return "(" + "".join(f"nu({name}, {self.pick('012')}). " for name in opened) + protocol + ")"


@cache
def _index(length: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(length))
