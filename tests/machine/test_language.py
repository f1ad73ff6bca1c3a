"""What programs mean, on both engines, with and without overlap."""

import pytest

import lampi
from calculus.builtins import BUILTINS
from calculus.check.flow.control import CONTROL
from calculus.check.flow.operations import PURE
from cek.engine import builtins

MODES = {"cek": {}, "no overlap": {"overlap": False}, "recursive": {"engine": "recursive"}}


@pytest.fixture(params=MODES)
def run(request):
    return lambda source, **options: lampi.run(source, simulate=True, **MODES[request.param], **options)


VALUES = [
    (r"(\a b c. a - b * c) 20 3 4", 8),
    (r"let k = 5 in let add n = n + k in let k = 0 in add k", 5),
    ("(9 / 3, 9 / 2, -9 // 2, -9 % 4, 2.5 * 2 == 5, -(1 + 1))", [3, 4.5, -5, 3, True, -2]),
    ("let rec power n = if n == 0 then 1 else 2 * power (n - 1) in power 100", 2**100),
    ("length (show (fold (\\n _. n * 10) 1 (range 0 5000)))", 5001),
    ('("b" < "c", (1, "z") < (2, "a"), [1, 2] <= [1], 3 >= 3, {a: 1, b: [2]} == {b: [2], a: 1})', [1, 1, 0, 1, 1]),
    ("(false and 1 // 0 == 0, true or 1 // 0 == 0, not true)", [False, True, False]),
    ('f"{[1, 2]} {()} {{x}} {{a: "é"}.a}"'.replace("{{a:", "{ {a:"), "[1, 2] null {x} é"),
    ('let r = {a: 1, b: "x"} in ({r with a: 2}, r.a)', [{"a": 2, "b": "x"}, 1]),
    ('case [(1, "a"), (2, "b")] of [] -> "", [(1, x), (n, y), ..more] -> f"{x}{n}{y}{more}", _ -> "?" end', "a2b[]"),
    ('(take 2 "abc", drop 2 [1, 2, 3], last 5 [1], take (-1) "a", at 1 [4, 5])', ["ab", [3], [1], "", 5]),
    ('(split "," "a,b", split "" "ab", replace "a" "bb" "aca", trim " a ")', [["a", "b"], ["a", "b"], "bbcbb", "a"]),
    ('(upper "é", lower "A", starts_with "a" "ab", ends_with "a" "ab")', ["É", "a", True, False]),
    ('(number " 12 ", number "1.5e1", floor 2.7, sort [(2, "a"), (1, "b")])', [12, 15.0, 2, [[1, "b"], [2, "a"]]]),
    ('map (signals "DONE") ["ok\\n**DONE**", "not DONE yet", "ABANDONED", "DONE."]', [True, False, False, True]),
    ("(hash {a: 1, b: 2} == hash {b: 2.0, a: 1}, hash 1 == hash 2)", [True, False]),
    ("(reverse [1, 2], flatten [[1], [2]], zip [1, 2] [3], min 1 2, max 1 2)", [[2, 1], [1, 2], [[1, 3]], 1, 2]),
    ("let xs = [1] ++ [2] in (xs ++ [3], xs ++ [4], [0] ++ xs, xs)", [[1, 2, 3], [1, 2, 4], [0, 1, 2], [1, 2]]),
    (r"map (\n. Y_n (\again x. again (x * 2)) 1) [0, 1, 4]", [1, 2, 16]),
    (r"((\x. x + 1) >> show >> length) 99", 3),
    ('try raise {kind: "limit", message: "mine"} catch e -> e', {"kind": "limit", "message": "mine"}),
    ('try (try fail "a" catch e -> fail (e.message ++ "b")) catch e -> e.message', "ab"),
    (r"let c = ref 1 in update c (\n. n * 7); write c (read c + 1); read c", 8),
    ("let c = ref 1 in (c == c, c == ref 1)", [True, False]),
    ('agent a {} agent b -> {n: Int, ok: Bool} {} let main = (a [1], b "x")', ["a([1])", {"n": 0, "ok": True}]),
    ('choose (\\_. "**b**") ["a", "b"] ()', "b"),
    ('(converse (Lam("a", "")) [user_says "x", user_says "y"]).answer', "a(y)"),
    ('(converse upper [user_says "x", user_says "y"]).answer', "X\n\nY"),
    ("tool twice : Int -> Int { run: \\n. 2 * n } let main = twice 4", 8),
    # Processes
    ("nu c. (c?(x). c?(y). [x, y] | c!(1); c!(2))", [[1, 2], None]),
    ("nu a. (nu c. a!(c); c?(v). v | nu(c, 1). a?(d). c!(1); d!(2); c?(v). v)", [2, 1]),
    ("nu(a, 1). nu(b, 1). b!(2); select a?(x) -> x, b?(y) -> y * 10 end", 20),
    ("nu a. nu b. close a; (select a?(x) -> x, b?(y) -> y end | b!(3))", [3, None]),
    ('nu a. nu b. (try select a?(x) -> x, b?(y) -> y end catch e -> e.kind | close a; close b)', ["closed", None]),
    ('nu c. (try (c!(1); "sent") catch e -> e.kind | close c; close c)', ["closed", None]),
    ("(pmap id [], pmap_limit 2 (\\n. n * n) [1, 2, 3, 4, 5])", [[], [1, 4, 9, 16, 25]]),
    ('nu c. try (c?(x). fail x | fail "held"); "" catch e -> e.message', "held"),
    ('try (fail "a" | (fail "b" | fail "c")); "" catch e -> e.message', "a"),
    ('nu c. (try (c?(x). x | fail "inner"); "" catch e -> (c!("x"); e.message) | c?(y). y)', ["inner", "x"]),
    ('nu c. try timeout 0.01 (\\_. c?(x). x) catch e -> e.kind', "timeout"),
    ("timeout 60 (\\_. 1)", 1),
    ('let rec spin n = spin (n + 1) in try timeout 0.01 (\\_. spin 0) catch e -> e.kind', "timeout"),
    ("let go = ref 0 in let rec wait _ = if read go > 0 then 1 else wait () in racy (wait () | write go 1)", [1, None]),
]  # fmt: skip


@pytest.mark.parametrize(("source", "value"), VALUES)
def test_values(run, source, value):
    assert run(source).value == value


@pytest.mark.parametrize(
    ("source", "kind", "column"),
    [
        ("1 + 4 % 0", "arithmetic", 5),
        ('1 + number "x"', "arithmetic", 5),
        ("1 + length (take 0.5 [1])", "arithmetic", 12),
        ("nu(c, -1). 1", "arithmetic", 1),
        ("1 + at 2 [1]", "index", 5),
        ("1 + (case 2 of 1 -> 1 end)", "match", 5),
        ("let [x] = [1, 2] in x", "match", 5),
        ("1; assert (1 > 2)", "assert", 4),
        ('1; map fail ["x"]', "fail", 4),
        ('1; choose id ["a"] "b"', "invalid", 4),
        ("nu c. close c; c!(1)", "closed", 16),
    ],
)
def test_a_failure_has_its_kind_and_a_place_in_the_users_code(run, source, kind, column):
    result = run(source)
    assert (result.status, result.error.kind, result.error.span.column) == ("failed", kind, column)
    assert run(f'try (({source}); "") catch e -> e.kind').value == kind


@pytest.mark.parametrize(
    "source", ["1 2", "if 1 then 2 else 3", '1 + "a"', "true + 1", "{a: 1}.b", "id == id", "read 1", "fst 1", "1!(2)"]
)
def test_an_unchecked_program_gets_stuck_past_any_try(run, source):
    result = run(f"try {source} catch _ -> 0", untyped=True)
    assert (result.status, result.error.kind) == ("failed", "type")


def test_a_deadlock_names_each_process_channel_and_line(run):
    result = run("nu ask. nu reply.\n(reply?(x). ask!(x)\n| serve ask id)")
    assert result.status == "deadlock"
    assert [(label.span.line, label.text) for label in result.error.labels] == [
        (2, "branch 1 waits to receive on `reply`"),
        (3, "branch 2 waits to receive on `ask`"),
    ]


def test_a_failure_names_its_branch_after_the_others_have_finished(run):
    result = run('shared n = 0\nlet main = (1 | fail "broke" | write n 5)')
    assert "in branch 2" in result.error.render()
    assert result.store == {"n": 5}


RACES = [
    "(write r 1 | read r)",
    "(read r | write r 1)",
    "(update r id | update r id)",
    "((read r | read r) | write r 1)",
    "((read r | (read r; 1)); write r 1 | read r)",
    "(read r | (read r | read r); write r 1)",
    "(racy (write r 1 | write r 2) | read r)",
    "try (write r 1 | read r); 1 catch _ -> 0",
]
NO_RACES = [
    "(read r | read r); write r 1; (read r | read r)",
    "((read r | read r); write r 1 | 2)",
    "(write r 1 | 2); (1 | write r 2)",
    "racy (write r 1 | (read r | write r 2))",
    "(racy (pmap (write r) [1, 2]); read r | 2)",
]


@pytest.mark.parametrize("body", RACES + NO_RACES)
def test_the_machine_itself_catches_a_race_on_every_schedule(run, body):
    for seed in (None, *range(6)):
        result = run(f"let r = ref 0 in {body}", untyped=True, seed=seed)
        assert (result.error and result.error.kind) == ("conflict" if body in RACES else None)


def test_the_leftmost_branch_goes_first_unless_a_seed_says_otherwise(run):
    source = "shared log = [] let main = racy (pmap (\\n. update log (\\xs. xs ++ [n])) [1, 2, 3]); read log"
    assert run(source).value == [1, 2, 3]
    assert len({tuple(run(source, seed=seed).value) for seed in range(12)}) > 2
    assert run(source, seed=5).value == run(source, seed=5).value


def test_every_documented_builtin_has_a_meaning():
    assert {name for name in builtins.BUILTINS if not name.endswith("'")} == set(BUILTINS)
    assert set(BUILTINS) <= {*PURE, *CONTROL}
