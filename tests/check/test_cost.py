from decimal import Decimal

import pytest

from calculus.builtins import BUILTINS
from calculus.check.flow import analysis


@pytest.mark.parametrize(
    ("body", "calls"),
    [
        ("if length s > 3 then a s else a (a (a s))", 3),
        ("if length [1] > 3 then a s else s", 0),
        ("try a s catch _ -> b (b s)", 3),
        ("judge s", 3),
        ('choose a ["p", "q"] s', 3),
        ('choose (\\t. a t) ["p", "q"] s', 1),
        ("(agent c { retries: 5 }) s", 1),
        ("(agent c -> Int { retries: 0 }) s", 1),
        ("(agent c { tools: [look] }) s", 9),
        ("(agent c -> Int { tools: [tool t : Text -> Text { run: a >> b }], max_tool_calls: 2 }) s", 3 * 3 + 2 * 2),
        ("(converse judge [user_says s]).answer", 3),
        (r"Y_4 (\again t. again (again (a t))) s", 15),
        (r"Y_60 (\again t. again (again (a t))) s", 2**60 - 1),
        (r"Y_0 (\again t. again (a t)) s", 0),
        (r"Y_1000000 (\again t. again (a t)) s", 10**6),
        (r"Y_1000 (\again t. if t == s then a (a t) else again (a t)) s", 1001),
        (r"Y_1000 (\again t. Y_1000 (\inner u. inner (a u)) (again t)) s", 10**6),
        (r"Y_1000 (\again t. Y_1000 (\inner u. if u == s then again u else inner (a u)) t) s", 999 * 999 + 1000),
        (r"Y_30 (\again t. if t == s then again (t ++ a t) else again (t ++ b t)) s", 30),
        (r"Y_6 (\again n. at (n % 2) [a, a >> a] s; again (n + 1)) 0", 9),
        (r"Y_(min (length s) 7) (\again t. again (a t)) s", 7),
        (r"map a (Y_1000 (\again ts. again (ts ++ [b ts])) [])", 2000),
        (r"map a (Y_1000 (\again ts. [s] ++ again ts) [])", 1000),
        ("map a (reverse (range 0 1000000))", 10**6),
        (r"map a (flatten (map (\_. range 0 1000) (range 0 1000)))", 10**6),
        ('map a (reverse (take 5 (split "," s)))', 5),
        ('map a (split "," "p,q,r")', 3),
        (r"map a (filter (\n. n % 2 == 0) (range 0 10))", 5),
        (r"map (\(f, n). f n) (zip [a, a >> a] [1, 2, 3])", 3),
        (r"let rec go n t = if n == 0 then t else go (n - 1) (a t) in go 50 s", 50),
        (r"let rec on f ts = case ts of [] -> (), [t, ..r] -> f t; on f r end in on (on a) [[1], [2, 3]]", 3),
        (r"let two f t = f (f t) in two two two two a s", 65536),
        (r"let rec fib n = if n < 2 then n else fib (n - 1) + fib (n - 2) in a (fib 4000)", 1),
        (r"let log = ref [] in map (\n. update log (\l. l ++ [n])) [1, 2, 3]; map a (read log)", 3),
        (r"nu c. nu d. (map (\n. c!(n)) [1, 2, 3] | pmap (\_. serve c (\n. d!(a n); d!(s))) [1, 2] | serve d b)", 9),
        (r"map (\f. f s) (take (length s) [a, a >> a, id])", 3),
        (r"map (\f. f s) (take 1 (drop (length s) [a, a >> a, id]))", 2),
        (r"let n = ref 0 in map (\i. if i == 2 then (map a (range 0 (read n)); ()) else write n 4) (sort [2, 1])", 4),
        ('map a (filter (contains "p") ["p", "q", "pq"])', 2),
        (r'let ns = ["p", "q", "r"] in map (\m. map (\n. if m < n then a s else s) ns) ns', 3),
        ("nu c. nu d. (c!(ref s); d?(t). t | c?(box). d!(a (read box)))", 1),
        (r"nu c. nu d. (let r = ref s in c!(\_. read r); d?(t). t | c?(get). d!(a (get ())))", 1),
        (r"nu c. nu d. (c!(ref 5) | c?(n). Y_(read n) (\again t. again (a t)) s | d?(t). t | d!(s))", 5),
    ],
)  # fmt: skip
def test_calls_are_exact(report, body, calls):
    assert report(f"let main s = {body}").cost.calls == calls


@pytest.mark.parametrize(
    ("body", "why"),
    [
        ("let rec until t = if judge t then t else until (a t) in until s", "this recursion has no bound"),
        (r"let next = ref id in write next (\t. read next (a t)); read next s", "this recursion has no bound"),
        (r"let k = ref id in Y_500 (\again t. write k again; read k (a t)) s; Y_1 (\_. read k) s", "recursion"),
        (r"Y_(length s) (\again t. again (a t)) s", "the bound of this `Y`"),
        ("pmap a ((agent c -> [Text] {}) s)", "the length of this list"),
        (r"Y_1000 (\again t. again (again (a t))) s", "multiply at each turn"),
        ("(agent c -> Int { retries: length s }) s", "`retries`"),
        (r"nu(c, 1). c!(s); serve c (\t. c!(a t))", "the messages of `c`"),
    ],
)
def test_no_bound_says_why(report, body, why):
    cost = report(f"let main s = {body}").cost
    assert (cost.calls, cost.usd) == (None, None)
    assert why in cost.unbounded[0].message
    assert cost.unbounded[0].span.line == 3


def test_a_long_loop_takes_no_more_work_than_a_short_one(report, monkeypatch):
    monkeypatch.setattr(analysis, "DETAILS", analysis.DETAILS[:1])
    monkeypatch.setattr(analysis, "_FUEL_PER_TERM", 0)
    monkeypatch.setattr(analysis, "_FUEL", 1000)
    for bound in 10, 10**6, 10**12:
        assert report(rf"let main s = Y_{bound} (\again t. again (t ++ a t)) s").cost.calls == bound


def test_dollars(report):
    cost = report("let main s = a (b s)", assumed_tokens=500).cost
    assert (cost.input_tokens, cost.output_tokens) == ((64 + 500) + (64 + 10), 10 + 16_000)
    assert cost.usd == Decimal(cost.input_tokens + 10 * cost.output_tokens) / 10**6
    each = {name: (one.calls, one.output_tokens) for name, one in cost.agents.items()}
    assert each == {"a": (1, 16_000), "b": (1, 10)}
    assert "500 tokens in the input" in cost.assumptions[0]


def test_each_agent_has_its_own_worst_case(report):
    cost = report("let main s = if s == s then a s else b (b s)").cost
    assert (cost.calls, cost.agents["a"].calls, cost.agents["b"].calls) == (2, 1, 2)


@pytest.mark.parametrize("turns", [10, 1000])
def test_a_growing_conversation_is_priced_within_a_factor_of_two(report, turns):
    cost = report(rf'let main = Y_{turns} (\again t. again (t ++ b t)) ""').cost
    sent = sum(64 + 10 * turn for turn in range(turns))
    assert sent <= cost.input_tokens <= 2 * sent


def test_a_text_with_no_bound_fills_the_window(report):
    cost = report("let main s = a (join s (map show (range 0 (length s))))").cost
    assert cost.input_tokens == 10**6
    assert "1,000,000 tokens" in cost.assumptions[-1]


def test_prices(report):
    unpriced = report('agent c { model: "unheard-of" } let main = c 1').cost
    assert (unpriced.calls, unpriced.usd) == (1, None)
    assert "`unheard-of` has no known price" in unpriced.unbounded[0].message
    assert report('agent c { model: "unheard-of", price: {input: 0, output: 0} } let main = c 1').cost.usd == 0
    dear = report("agent c { price: {input: 1, output: 0, cache_write: 2} } let main = c 1").cost
    assert dear.usd == Decimal(2 * dear.input_tokens) / 10**6
    assert report("let main s = (agent c { model: s }) s").cost.usd is None


def test_giving_up_promises_nothing(report, refusal, monkeypatch):
    monkeypatch.setattr(analysis, "_FUEL_PER_TERM", 0)
    monkeypatch.setattr(analysis, "_FUEL", 5)
    found = report("let main = a 1")
    assert (found.confluent, found.cost.calls, found.effects) == (False, None, ("unknown",))
    assert not found.deadlock_free
    assert not report("let main = (write x 1 | update x (\\n. n + length [n]))").confluent  # the machine stops a race
    assert refusal("let main = update x (\\n. length (a n))").kind == "limit"
    assert refusal("let f : () -> () ! {} = \\_. ()\nlet main = f ()").kind == "limit"


def test_every_builtin_has_a_rule(report):
    assert report(f"let main = ({', '.join(BUILTINS)})").cost.calls == 0
