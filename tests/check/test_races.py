import pytest

from calculus.check import admit
from calculus.diagnostics import LampiError
from calculus.program import load
from calculus.syntax.terms import Lit

HELPERS = r"let both f g = (f () | g ()) let set c _ = write c 1 let main s = "


@pytest.mark.parametrize(
    "body",
    [
        "(write x 1 | read x)",
        "(read x | 2 | write x 3)",
        "both (set x) (set x)",
        "Pair(set x, set y >> set x) ()",
        "((1 | read y) | (write y 1 | 2))",
        "nu c. (c!(x); write x 1 | c?(alias). read alias)",
        "nu c. (c?(alias). read alias | c!(x); write x 1)",
        "let box = ref y in write box x; (write (read box) 1 | read x)",
        "(write (if judge s then x else y) 1 | read x)",
        "pmap (write x) [1, 2]",
        'pmap_limit 1 (set x) (split "," s)',
        "pmap (write x) (range 0 1000000)",
        r"Y_1000 (\again n. (write x n | again n); n) 0",
        r"let rec f n = if n > 5000 then write x n else f (n + 1) in (f 0 | read x)",
        r"(racy (write x 1 | write x 2) | read x)",
        r"(racy (write x 1) | racy (write x 2))",
        r"let f = racy (\_. (write x 1 | read x)) in f ()",
        r"let f _ = (write x 1 | read x) in racy (f ()); f ()",
        r"let t = tool t : () -> () { run: set x } in ((agent c { tools: [t] }) s | read x)",
        r"let k = fold (\f _. f >> id) (set x) (range 0 1000) in (k () | read x)",
        "let r = ref 0 in (write r 1 | read r)",
        r"pmap (\c. write c 1) (filter (\_. judge s) [x, y, x])",
        r"pmap (\c. write c 1) (take (length s) [x, y] ++ [x])",
        r"pmap (\c. write c 1) (if judge s then [x, y, y] else [y])",
        r"pmap (\c. write c (read x)) (take (length s) [x, y])",
        r"pmap (\c. write c 1) (Y_1000 (\again cs. again (cs ++ take (length s) [x])) [])",
        "nu c. nu d. (c!(ref x); write x 1; d?(n). n | c?(box). write (read box) 2; d!(1))",
        "nu c. nu d. (c?(box). write (read box) 2; d!(1) | c!(ref x); write x 1; d?(n). n)",
    ],
)
def test_refused(refusal, report, body):
    assert refusal(HELPERS + body).kind == "conflict"
    assert not report(HELPERS + body, conflicts=False).confluent


@pytest.mark.parametrize(
    "body",
    [
        "(read x | read x | write y 1)",
        "write x 1; (read x | read x); write x 2",
        "both (set x) (set y); both (set y) (set x)",
        r"pmap (\f. f 1) [write x, write y]",
        r"pmap (\i. write (at i [x, y]) 1) (range 0 2)",
        r"pmap (\i. if i == 0 then write x 1 else ()) (range 0 120)",
        "pmap (set x) (take 1 (split s s))",
        r"pmap (\n. let r = ref 0 in write r n; nu c. (c!(read r) | c?(m). m)) (range 0 (length s))",
        r"let new _ = ref 0 in both (set (new ())) (set (new ()))",
        r"let cells = map ref [1, 2, 3] in pmap (\c. write c 1) cells",
        r"Y_1000 (\again n. let r = ref n in (write r 1 | again n); n) 0",
        r"nu c. nu d. (c!(1); close c | serve c (\n. d!(n)); close d | serve d a)",
        "pmap_limit 2 (a >> look) (split s s)",
        "(act s | a s)",
        "racy (read x | read x)",
        r"pmap (\c. write c 1) (filter (\_. judge s) [x, y])",
        r"pmap (\c. write c 1) (take (length s) [x, y])",
        r"pmap (\c. write c 1) (take 1 (filter (\_. judge s) [x, x]))",
        r"pmap (\c. write c 1) (if judge s then [x, y] else [y])",
        r"pmap (\c. write c 1) ([x] ++ (if judge s then [y] else []))",
        r"pmap (\(c, _). write c 1) (zip [x, y] (split s s))",
        r'pmap (\n. write (if starts_with "x" n then x else y) 1) (sort (filter judge ["ys", "xs"]))',
        r"pmap (\n. write (if n == (0, 1) then x else y) 1) [(0, 1), (1, 0)]",
    ],
)
def test_certified(report, body):
    assert report(HELPERS + body).confluent


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("racy (write x 1 | read x)", "inside `racy` share `x`"),
        ("racy (pmap (write x) [1, 2])", "inside `racy` share `x`"),
        ("nu c. (c!(1) | c!(2) | c?(m). c?(n). m)", "send on `c`"),
        ("nu(c, 2). c!(1); c!(2); (c?(m). m | c?(n). n)", "receive from `c`"),
        ("nu(c, 1). (c!(1) | close c)", "send on and close `c`"),
        ("nu c. nu d. select c?(m) -> m, d?(n) -> n end", "`select`"),
        (r"timeout 1 (\_. a s)", "`timeout`"),
        ("(act s | look s)", "call tools"),
        ("pmap (agent c { tools: [act] }) [1, 2]", "call tools"),
        ("let p = ref 0 in let q = ref 0 in (write (if judge s then p else q) 1 | read p)", "may share `p`"),
        (r"let p = ref 0 in pmap (\c. write c 1) (filter (\_. judge s) [p, p])", "may share `p`"),
        (r"pmap (\c. write c 1) (map ref (range 0 (length s)))", "may share a cell"),
    ],
)
def test_legal_but_not_certified(report, body, why):
    found = report(HELPERS + body)
    assert not found.confluent
    assert why in found.reasons[0].message
    assert found.reasons[0].span.line == 3


def test_a_conflict_shows_both_branches():
    source = 'shared outline = ""\nlet plan s = write outline s\nlet draft _ = read outline\n'
    with pytest.raises(LampiError) as caught:
        admit(load(source + "let main topic = (plan topic | draft ())"))
    assert caught.value.diagnostic.render().splitlines()[:6] == [
        "error: these branches race on `outline`",
        " --> <source>:4:32",
        "  |",
        "4 | let main topic = (plan topic | draft ())",
        "  |                                ^^^^^^^^ reads `outline` (line 3)",
        "  |                   ---------- writes `outline` (line 2)",
    ]


def test_the_verdict_does_not_depend_on_the_input():
    program = load('shared x = 0 let main s = if s == "race" then fst (write x 1 | read x) else ()')
    with pytest.raises(LampiError, match="race on `x`"):
        admit(program, input=Lit("calm"))
    admit(program, conflicts=False)
