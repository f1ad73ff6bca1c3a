import pytest

from calculus.check import admit, argument_types, check, takes_input
from calculus.diagnostics import LampiError
from calculus.library import prelude
from calculus.program import load
from calculus.syntax.printer import show_signature
from calculus.syntax.terms import App, Lit, Var


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        (r'let twice f z = f (f z) let main = (twice (\n. n + 1) 0, twice (\s. s ++ "!") "")', "(Number, Text)"),
        ("let main r = r.name", "{name: a, ..} -> a"),
        ("let main r = {r with n: r.n + r.m}", "{n: Number, m: Number, ..} -> {n: Number, m: Number, ..}"),
        ('let name r = r.name let main = (name {name: 1}, name {age: 3, name: "b"})', "(Number, Text)"),
        ("let main p q = p ++ q", "a -> a -> a where a is a text or a list"),
        ("let main p q = [p] == [q]", "a -> a -> Bool where a holds no function"),
        ('let size s = length s let main = size "a" + size [1]', "Number"),
        ('let main = sort [(2, "b"), (1, "a")]', "[(Number, Text)]"),
        ("let main = (a 1, a [true], judge ())", "(Text, Text, Bool)"),
        ('let short = Lam("s", "") let main = (short 1, short "")', "(Text, Text)"),
        ("let main = nu c. (c!(ref 1) | c?(r). r)", "((), Cell Number)"),
        ("let main = Y_3", "((a -> a) -> a -> a) -> a -> a"),
        ("let main = try 1 catch e -> length e.kind", "Number"),
        ("let (f, g) = (id, id) let main = (f 1, f true)", "(Number, Bool)"),
        (r"let same : t -> t = \z. z let main = (same 1, same true)", "(Number, Bool)"),
        ('agent v -> {n: Int, pick: "a" | "b"} { tools: [look, offer act] } let main = v 1', "{n: Number, pick: Text}"),
        ("let main = x == y", "Bool"),
    ],
)
def test_inferred(report, source, expected):
    assert report(source).type == expected


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ('let main = 1 + "a"', "expected `Number`, but found `Text` (`+` takes `Number`)"),
        ('let main = if true then 1 else ""', "the other branch is `Number`"),
        ("let main = if 1 then 1 else 2", "`if` tests `Bool`"),
        ('let main = [1, "a"]', "the first item is `Number`"),
        ("let main = 1 2", "expected `a -> b`, but found `Number`"),
        ("let main = {k: 1}.j", "`{k: Number}` has no field `j`"),
        ("let main = {{k: 1} with j: 1}", "has no field `j`"),
        ("let main = [{k: 1}, {k: 1, j: 2}]", "with the field `j` too"),
        ("let main = [id] == [id]", "functions cannot"),
        ("let same p = p == p let main = same {k: a}", "`same` needs values that can be compared"),
        ("let main = sort [{k: 1}]", "`sort` needs values with an order"),
        ("let main = () < ()", "needs values with an order"),
        ("let main = length 1", "`length` needs a text or a list"),
        ("let main f = f f", "no type can contain itself"),
        ("let main r = {r with me: r}", "no type can contain itself"),
        ('let r = ref [] let main = write r [1]; write r [""]', "`write r` takes `[Number]`"),
        ('let f = (let r = ref [] in \\z. write r [z]) let main = f 1; f ""', "`f` takes `Number`"),
        ('let main = nu c. c!(1); c!("")', "`c` carries `Number`"),
        ("let main = look 1", "`look` takes `Text`"),
        ("let main = judge >> look", "the next stage takes `Text`"),
        (r"let f : t -> t = \n. n + 1 let main = 1", "expected `Number`, but found `t`"),
        ("agent c { max_tokens: true } let main = 1", "the setting `max_tokens` is `Number`"),
        ("tool t : Text -> Bool { run: a } let main = 1", "the setting `run` is `Text -> Bool`"),
        ("claim odd n = n + 1 let main = 1", "a claim is `Bool`"),
        ('let main = case 1 of "" -> 1 end', "it must match `Number`"),
    ],
)
def test_refused(refusal, source, words):
    found = refusal(source)
    assert (found.kind, found.span.line) == ("type", 3)
    assert words in found.message


def test_an_error_shows_the_demand_and_the_offence():
    with pytest.raises(LampiError) as caught:
        admit(load('shared count = 42\nlet main = write count "hello"'))
    assert caught.value.diagnostic.render().splitlines() == [
        "error: expected `Number`, but found `Text` (`write count` takes `Number`)",
        " --> <source>:2:24",
        "  |",
        '2 | let main = write count "hello"',
        "  |                        ^^^^^^^ this is `Text`",
        "  |            ----------- `write count` takes `Number`",
        "hint: `number` reads a number from a text",
    ]


def test_the_whole_prelude_has_types():
    assert check(load(f"({', '.join(prelude())})")).type.count("->") > len(prelude())


def test_inputs():
    program = load("claim c n r xs = n + r.k > length xs  let main = length >> (\\n. n + 1)")
    assert takes_input(program) and not takes_input(load("1"))
    assert [show_signature(one) for one in argument_types(program)] == ["Text"]
    assert [show_signature(one) for one in argument_types(program, program.claims[0])] == [
        "Number",
        "{k: Number}",
        "Text",
    ]
    admit(program, App(Var("main"), Lit("text")))
    with pytest.raises(LampiError, match="needs a text or a list"):
        admit(program, App(Var("main"), Lit(1)))


def test_types_that_explode_are_refused(refusal):
    doubling = "".join(f"let f{n + 1} s = f{n} (f{n} s) " for n in range(40))
    assert refusal(f"let f0 s = (s, s) {doubling} let main = 1").kind == "limit"


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        (f"({' >> '.join(['a'] * 10_000)}) s", 10_000),
        ("let s = a s in " * 2_000 + "s", 2_000),
        (f"map a [{', '.join(['1'] * 100_000)}]", 100_000),
    ],
    ids=["pipeline", "nested lets", "list"],
)
def test_large_programs(report, body, calls):
    assert report(f"let main s = {body}").cost.calls == calls
