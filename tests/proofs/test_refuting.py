"""`lampi test` refutes what is false, and passes the true claim beside it."""

import pytest

from calculus.diagnostics import LampiError
from lampi.testing import assert_claims, assert_confluent, assert_equivalent

AGENT = 'agent a { system: "Write." }\n'
PURE = "(f : Int -> Int ! {}) (g : Int -> Int ! {})"

FALSE = {
    "beta": ("claim c e = try (\\n. n + n) (e ()) == e () + e () catch _ -> true", "e = "),
    "order": ("claim c f g = f 1 + g 1 == g 1 + f 1", "f = "),
    "dead code": ('claim c e = try timeout 1 (\\_. e (); true) catch x -> x.kind != "fail"', "fail"),
    "a call inside": ("claim c (f : Int -> Int ! {llm}) = try (f 1; true) catch _ -> false", "fail"),
    "a shared cell": ("shared n = 0\nclaim c (f : () -> () ! {write n}) = f (); read n == 0", "write n"),
    "any shared cell": ("shared n = 0\nclaim c f = try timeout 1 (\\_. f (); read n == 0) catch _ -> true", "write n"),
    "a read": ("shared n = 0\nclaim c (f : () -> Int ! {read n}) = let x = f () in write n 1; f () == x", "read n"),
    "a send": ("let d = nu(d, 1). d\nclaim c (f : () -> () ! {send d}) = f (); d!(1); true", "d!("),
    "a race": (
        "shared n = 0\nclaim c (f : () -> () ! {write n}) (g : () -> Int ! {read n}) = (f () | g ()); true",
        "conflict",
    ),
    "many results": (f"claim c {PURE} = length (unique (map f (range 0 40))) < 30", "hash"),
    "a long answer": (AGENT + "claim c q = length (a q) < 50000", "50,000 characters"),
    "a large number": ("claim c n = n < 123456789", "n = 123456789"),
    "one number": ("let magic = 86400\nclaim c n = n != -magic", "n = -86400"),
    "far past a number": ("claim c n = n - 70000 < 5 * 70000", "n = 700001"),
    "a long list": ("claim c (xs : [Bool]) = length xs < 40", "xs = "),
    "a failed call": (AGENT + "claim c q = try (a q; true) catch _ -> false", "fails with `provider`"),
    "a fault after one": (AGENT + 'claim c q = at 0 (try [a q] catch _ -> []) != ""', "index"),
    "a slip": (
        "tool t : Int -> Int { run: \\x. x }\nagent u { tools: [t] }\n"
        'claim c = not (any (\\m. m.failed) (converse u [user_says "x"]).messages)',
        "calls ",
    ),
}
TRUE = {
    "pure beta": "claim c (e : () -> Number ! {}) = (\\n. n + n) (e ()) == e () + e ()",
    "pure pairs": f"claim c {PURE} x = Pair(f, g) x == (f x, g x)",
    "inside a tuple": "claim c ((f : a -> Int ! {}), x) = f x == f x",
    "two arguments": "claim c (f : Int -> Int -> Int ! {}) = f 1 2 == f 1 2",
    "another cell": "shared n = 0\nshared m = 0\nclaim c (f : () -> () ! {write n}) = f (); read m == 0",
    "no blank answer": AGENT + 'claim c q = trim (a q) != ""',
    "giving up": AGENT + 'claim c q = (try a q catch _ -> fail "no luck") == a q',
    "trying again": AGENT + "let rec ask q = try a q catch _ -> ask q\nclaim c q = ask q == ask q",
    "a file": AGENT + "claim c (f : File) = a f == a f",
}


@pytest.mark.parametrize("name", FALSE)
def test_a_false_claim_is_refuted(name):
    source, shown = FALSE[name]
    with pytest.raises(AssertionError, match="c fails") as caught:
        assert_claims(source)
    assert shown in str(caught.value)


@pytest.mark.parametrize("name", TRUE)
def test_a_true_claim_passes(name):
    assert_claims(TRUE[name], examples=40)


def test_a_caught_failure_that_skips_a_send_is_found():
    with pytest.raises(AssertionError, match="deadlock"):
        assert_confluent(AGENT + "let main q = nu c. ((try c!(a q) catch _ -> ()) | c?(x). x)")


def test_a_fallback_makes_another_program():
    with pytest.raises(AssertionError, match="passed on"):
        assert_equivalent(AGENT + "let main q = a q", AGENT + 'let main q = try a q catch _ -> ""')


def test_a_program_with_no_type_is_tested_when_asked():
    source = "let twice f x = f (f x)\nlet own f = f f\nclaim c (n : Int) = own twice (\\k. k + 1) n == n + "
    assert_claims(source + "4", untyped=True, examples=10)
    with pytest.raises(AssertionError, match="n = 0"):
        assert_claims(source + "2", untyped=True)
    with pytest.raises(LampiError, match="type"):
        assert_claims(source + "4")
    with pytest.raises(LampiError, match="the type of this parameter is not known"):
        assert_claims(source.replace("(n : Int)", "n") + "4", untyped=True)
