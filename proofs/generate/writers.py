"""Writers for `programs`, each aimed at what the general one seldom reaches."""

from collections.abc import Sequence

from attrs import frozen

from proofs.generate.author import Author
from proofs.generate.vocabulary import Scope

_BOUNDS = ("2", "5", "40", "150", "(min (max n 0) 40)", "(length xs)")
_MOVES = (
    *("read x", "write x #; 0", "c!(#); 0", "c?(n). n", "d!(#); 0", "d?(n). n", "close c; 0", "close d; 0"),
    "select d?(n) -> n, c?(n) -> n end",
    *("select c?(n) -> n, d?(n) -> n + 1 end", "update x (\\n. n * 2 + #); 0", "if read y == 1 then 0 else read x"),
    *("write y #; 0", "update x (\\n. n + #); 0", "c!(#); 0", "c?(n). n", 'if read x == 0 then fail "no" else 0'),
    *("select c!(#) -> 0, d?(n) -> n end", "select d!(#) -> 0, c!(#) -> 1, c?(n) -> n end", "one_of [0, #]"),
    *("(!c?(n). write x n); read x", "(!d?(n). c!(n)); 0"),
    'try fst (fail "held" | nu never. never?(n). n) catch _ -> 0',
)


def conversation(author: Author, size: int) -> str:
    return f"let main = {author.conversation(Scope(), size)}"


def timed(author: Author, size: int) -> str:
    """Actions that a clock may cut short at any point."""
    return f"let main = try timeout 1 (\\_. {author.script(Scope(), size)}) catch _ -> ()"


def standstill(author: Author, size: int) -> str:
    """Branches that go on only once nothing else can move, and then show in which order they did."""
    waits = "()", "(!c?(n). ())", '(try fst (fail "held" | nu never. never?(n). n) catch _ -> ())'

    def branch(number: int) -> str:
        action = author.pick([f"write x {number}; 0", "read x", f"d!({number}); 0", "d?(n). n"])
        return f"({author.pick(waits)}; {action})"

    return f"let main = nu c. nu d. {author.par(branch(1), branch(2))}"


def scramble(author: Author, size: int) -> str:
    """A few processes that do nothing but use two cells and two channels, and keep all that they see."""
    numbers = iter(range(2, 100))

    def move() -> str:
        text = author.pick(_MOVES).replace("#", str(next(numbers)))
        if author.features.calls:
            text = author.pick([text, text, f"vote {next(numbers)}; {text}"])
        if author.features.extras:
            text = author.pick([text, text, text, f"timeout 1 (\\_. {text})"])
        return author.pick([f"({text})", f"(try ({text}) catch _ -> -1)"])

    def branches(budget: int, nested: bool) -> str:
        count = author.pick([2, 2, 3])
        rows = [[move() for _ in range(1 + author.pick(range(budget // count + 1)))] for _ in range(count)]
        if nested and author.pick([False, False, True]):
            rows[0].append(f"try show {branches(0, False)} catch e -> e.kind")
        return author.par(*[f"({', '.join(row)})" for row in rows])

    capacities = {"c": author.pick("012"), "d": author.pick("10")}
    filled = author.pick([False, True])
    opened = "".join(f"nu({name}, {room}). " for name, room in capacities.items())
    sent = "".join(f"{name}!({next(numbers)}); " for name, room in capacities.items() if filled and room != "0")
    return f"let main = {opened}{sent}{branches(size, True)}"


def protocol(author: Author, size: int) -> str:
    """A pipeline, a pool or a server with its clients. Most parts are right, and a few may leave a process waiting."""

    def usually(right: Sequence[str], *doubtful: str) -> str:
        return author.pick(doubtful) if author.pick(range(6)) == 5 else author.pick(right)

    def step(text: str) -> str:
        return usually(
            [text, f"(vote 1; {text})"],
            f"(if vote n then {text} else ())",
            f"({text}; {text})",
            f"(try (assert (vote n); {text}) catch _ -> ())",
            f"(try (terse n; {text}) catch _ -> {text})",
            f"(try timeout 1 (\\_. {text}) catch _ -> ())",
            f"(try snd (assert (vote n) | {text}) catch _ -> ())",
        )

    def for_items(text: str) -> str:
        items = author.pick(["[1, 2]", "[1]", "default [] (review 1).more", "filter vote [1, 2, 3]"])
        return author.pick([
            *[f"({each} (\\n. {text}) ({items}); ())" for each in ("map", "pmap", "pmap_limit 1")],
            f"(fold (\\_ n. {text}) () ({items}))",
            f"(Y_200 (\\again n. if n < 3 and vote n then ({text}; again (n + 1)) else n) 0; ())",
        ])  # fmt: skip

    def serving(channel: str, pattern: str, text: str) -> str:
        one = f"serve {channel} (\\{pattern}. {text})"
        pools = [f"({each} (\\_. {one}) [1, 2]; ())" for each in ("pmap", "pmap_limit 1")]
        pools.append(f"(pmap (\\_. {one}) (filter vote [1, 2]); ())")  # it may have no worker
        once = f"(try {channel}?({pattern}). {text} catch _ -> ())"
        return usually([one, one, f"(!{channel}?({pattern}). {text})", *pools], once, f"(try {one} catch _ -> ())")

    def closing(channel: str, text: str) -> str:
        return usually(
            [f"({text}; close {channel})"],
            text,
            f"(close {channel}; {text})",
            f"(try ({text}; close {channel}) catch _ -> ())",
        )

    def pipeline() -> list[str]:
        stage = closing("d", serving("c", "n", step("d!(n)")))
        return [closing("c", for_items(step("c!(n)"))), stage, serving("d", "n", "()")]

    def calls() -> list[str]:
        call = f"(nu(r, {author.pick('001')}). {step('c!((n, r))')}; {step('(r?(_). ())')})"
        return [closing("c", for_items(step(call))), serving("c", "(n, r)", step("r!(n)"))]

    def turns() -> list[str]:
        client = closing("c", for_items(f"({step('c!(n)')}; {step('(d?(_). ())')})"))
        return [client, serving("c", "n", step("d!(n)"))]

    opened = "".join(f"nu({name}, {author.pick('0012')}). " for name in "cd")
    whole = f"({opened}racy ({' | '.join(author.pick([pipeline, calls, turns])())}); ())"
    return "let main = " + author.pick([whole, whole, f"try {whole} catch _ -> ()", for_items(whole)])


def loops(author: Author, size: int) -> str:
    """The number of calls hangs on arithmetic, on the lengths of lists, and on long loops.

    Everywhere in the program `n` is a number, `xs` a list of them and `t` a text.
    """
    return f'let main = let (n, xs, t) = (3, [1, 2], "a") in {_Loops(author).work(size)}; 0'


@frozen
class _Loops:
    author: Author

    def choice(self, size: int, *templates: str) -> str:
        """One of the templates, where each `<<hole>>` is filled by the method of that name."""
        first, *rest = self.author.pick(templates).split("<<")
        for piece in rest:
            hole, after = piece.split(">>", 1)
            first += getattr(self, hole)(size // 2) + after
        return f"({first})"

    def bound(self, size: int) -> str:
        return self.author.pick(_BOUNDS)

    def number(self, size: int) -> str:
        plain = "n", "n + 1", "n - 1", "1", "3", "length xs", "read x", "n + 2"
        computed = (
            *("<<number>> % 4", "<<number>> // 2", "5 - <<number>>", "<<number>> + 1", "min <<number>> <<number>>"),
            *("if <<test>> then <<number>> else <<number>>", "length <<list>>", "min 9 (length <<text>>)"),
        )
        return self.choice(size, *plain, *computed * (size > 0))

    def list(self, size: int) -> str:
        computed: tuple[str, ...] = (
            *("range 0 (min 9 <<number>>)", "take <<number>> <<list>>", "drop <<number>> <<list>>", "last 3 <<list>>"),
            *("filter (\\n. <<test>>) <<list>>", "<<list>> ++ [<<number>>]", "if <<test>> then <<list>> else <<list>>"),
        )
        computed += "sort_by (\\n. 0 - n) <<list>>", "map length (chunks 4 <<list>>)", "default xs (review n).more"
        return self.choice(size, "xs", "xs ++ [n]", "[]", "range 0 150", *computed * (size > 0))

    def text(self, size: int) -> str:
        computed = 'f"{<<text>>} and {<<list>>}"', "terse <<text>>", 'join "," (map show <<list>>)', "take 5 <<text>>"
        carried = 'f"{<<text>>} {file "memo"}"', "trim <<text>>", 'show (to_json (to_map [("k", <<text>>)]))'
        return self.choice(size, "t", 't ++ "some more"', "t ++ terse t", *(computed + carried) * (size > 0))

    def test(self, size: int) -> str:
        return self.choice(size, "vote n", "<<number>> < <<number>>", "<<number>> == <<number>>", "n < 30", "xs == []")

    def state(self, size: int) -> str:
        return self.choice(size, "<<number>>, <<list>>, <<text>>", "n + 1, xs, t")

    def work(self, size: int) -> str:
        def loop(bound: str, body: str) -> str:
            return f"let (n, xs, t) = Y_{bound} (\\again (n, xs, t). {body}) <<state>> in <<work>>"

        compound = (
            "<<work>>; <<work>>",
            "if <<test>> then <<work>> else <<work>>",
            "map (\\n. <<work>>) <<list>>; ()",
            "map (\\n. <<work>>) (default [] (review n).more); ()",
            "racy (pmap (\\n. <<work>>) <<list>>); ()",
            "try (<<work>>; assert <<test>>) catch e -> (let t = e.message in <<work>>)",
            "let (n, xs, t) = <<state>> in <<work>>",
            loop("<<bound>>", "<<work>>; again <<state>>"),
            loop("<<bound>>", "if <<test>> then again <<state>> else (<<work>>; <<state>>)"),
            loop("<<bound>>", "let (n, xs, t) = again <<state>> in <<work>>; <<state>>"),
            "try at_most <<bound>> (\\again (n, xs, t). <<work>>; again <<state>>) <<state>> catch _ -> <<work>>",
            loop("5", "<<work>>; again (again <<state>>)"),
            "let (n, xs, t) = fold (\\(_, xs, t) n. <<work>>; <<state>>) <<state>> <<list>> in <<work>>",
            "let tree = Y_<<bound>> (\\again tree. again (Fork (Tip (\\_. <<work>>), tree))) Bare in "
            "(Y_40 (\\again tree. case tree of Fork (Tip f, rest) -> f (); again rest, _ -> tree end) tree; ())",
            "let rec go n = if n < 1 then () else (<<work>>; go (n - 1)) in go (min 9 <<number>>)",
        )
        plain = "terse <<text>>; ()", "map terse xs; ()", "map vote (range 0 (min n 200)); ()", "write x <<number>>"
        return self.choice(size, *plain, *compound * (3 if size > 1 else 0))
