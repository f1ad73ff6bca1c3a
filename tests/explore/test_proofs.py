"""`verify` needs no search where the checker can show that a program neither fails nor loops, and only there."""

from pathlib import Path

import pytest

import lampi

AGENTS = """
agent text {} agent vote -> Bool {} agent score -> Int {} agent rate -> Number {} agent plan -> [Text] {}
tool search : Text -> [Text] { python: "missing:search", readonly: true }
tool page : Int -> Text { python: "missing:page", readonly: true }
"""
EXAMPLES = Path(__file__).parents[2] / "examples"


def verify_late(body, **options):
    """The body is reached only with a list so long that no search tries it."""
    late = f"if length (filter vote (plan 0)) > 500 then ({body}; ()) else ()"
    return lampi.verify(f"{AGENTS}let main = {late}", max_states=200, max_executions=200, max_steps=50_000, **options)


@pytest.mark.parametrize(
    "body",
    [
        "pmap text (plan 1)",
        'map text (take 3 (split "\\n" (text 1)))',
        "map (\\(i, step). text f\"{i} {step}\") (enumerate (search \"q\"))",
        "sort_by score (plan 1)",
        "group_by score (plan 1)",
        'let xs = plan 1 in if length xs > 0 then at 0 xs else ""',
        'let xs = plan 1 in if xs == [] then "" else max_by score xs',
        'let xs = plan 1 in if not (2 > length xs or vote 1) then at 1 xs else ""',
        "let xs = map score (plan 1) in if length xs == 0 then 0 else sum xs / length xs",
        'let n = score 1 in if n >= 0 and n < 2 then at n ["a", "b"] else ""',
        "let rec go xs = case xs of [] -> [], [x, ..rest] -> [text x] ++ go rest end in go (plan 1)",
        'let rec go xs d = case xs of [] -> d, [x, ..r] -> if vote x then go r x else go r d end in go (plan 1) ""',
        "try number (trim (text 1)) catch _ -> 0",
        'at (max 0 (min 2 (score 1))) ["a", "b", "c"]',
        "at 2 (sort (pmap (\\i. (score i, i)) (range 0 3)))",
        'case plan 1 of [] -> "", [one] -> one, [_, two, .._] -> two end',
        'case (vote 1, vote 2) of (true, _) -> 1, (false, true) -> 2, (false, false) -> 3 end',
        "let n = score 1 in if n > 0 then 10 / n else 0",
        'try text 1 catch _ -> try text 2 catch e -> fail f"gave up: {e.message}"',
        "Y_(max 0 (score 1)) (\\again x. again (text x)) \"\"",
        '(converse (agent a { tools: [search] }) [user_says "q"]).answer',
        'choose text ["a", "b"] (page (score 1))',
        "nu a. nu b. (map (\\x. a!(x)) (plan 1); close a | serve a (\\x. b!(text x)); close b | serve b text)",
    ],
)  # fmt: skip
def test_what_is_proved_needs_no_search(body):
    found = verify_late(body)
    assert (found.verdict, found.states, found.unexplored) == ("confluent", 0, [])


@pytest.mark.parametrize(
    "body",
    [
        "assert (vote 1)",
        'fail "no"',
        "at 0 (plan 1)",
        'let xs = plan 1 in if length xs > 0 then at 1 xs else ""',
        'let xs = plan 1 in if xs != [] then "" else at 0 xs',
        'let xs = plan 1 in if length xs > 0 or vote 1 then at 0 xs else ""',
        'let xs = plan 1 in if length xs == 0 and vote 1 then "" else at 0 xs',
        'let length = score in let xs = plan 1 in if length xs > 0 then at 0 xs else ""',
        'at (max 0 (min 3 (score 1))) ["a", "b", "c"]',
        'take (rate 1) "text"',
        "range 0 (rate 1)",
        "number (text 1)",
        "parse_json (text 1)",
        "1 / score 1",
        "1 % max 0 (score 1)",
        "Y_(score 1) (\\again x. x) 0",
        "at_most 2 (\\again x. if vote x then x else again x) 0",
        "pmap_limit (score 1) text [1]",
        "nu(c, score 1). ()",
        "choose text (plan 1) 1",
        "page (rate 1)",
        "sort_by (at 1) [plan 1]",
        "group_by (at 1) [plan 1]",
        "(tool half : () -> Int { run: \\_. rate 1 }) ()",
        "agent a { max_tokens: score 1 }",
        "try (agent a { temperature: rate 1 }) 1 catch _ -> \"\"",
        "agent a { tools: [search, tool search : Text -> Text { run: id }] }",
        "let [only] = plan 1 in only",
        '(\\"yes". 1) (text 1)',
        "case plan 1 of [] -> 0, [_, _, .._] -> 2 end",
        "case (vote 1, vote 2) of (true, _) -> 1, (_, true) -> 2 end",
        'try assert (vote 1) catch _ -> fail "mine"',
        "let check _ = assert (vote 1) in (try check () catch _ -> ()); check ()",
        "(try (\\_. assert (vote 1)) catch _ -> \\_. ()) ()",
        "nu(c, 1). close c; c!(1)",
        "nu(c, 2). let put _ = c!(1) in put (); close c; put ()",
        "nu(c, 1). close c; c?(n). n",
        "nu c. c?(n). n",
        "nu(c, 1). map (\\x. c!(x); c?(_). close c) (plan 1)",
    ],
)  # fmt: skip
def test_what_may_go_wrong_is_never_taken_as_proved(body):
    assert verify_late(body).verdict not in ("confluent", "safe")
    assert verify_late(body, safety=True).verdict not in ("confluent", "safe")


@pytest.mark.parametrize(
    "body",
    [
        "let rec spin n = spin (n + 1) in spin 0",
        "let rec go xs = case xs of [] -> (), [x, ..rest] -> go rest; go xs end in go (plan 1)",
        "let rec go xs = case xs of [] -> (), [x, ..rest] -> let rest = xs in go rest end in go (plan 1)",
        "let rec go xs = case plan 2 of [] -> (), [x, ..rest] -> go rest end in go (plan 1)",
        "let rec go a b = case a of [] -> (), [_, ..r] -> case b of [] -> (), [_, ..s] -> "
        "if vote 1 then go r (b ++ b) else go (a ++ a) s end end in go (plan 1) (plan 2)",
        "let later = ref id in let rec go xs = case xs of [] -> (read later) (), "
        "[x, ..rest] -> write later (\\_. go rest); go rest end in go (plan 1)",
        "let knot = ref (\\_. ()) in write knot (\\_. (read knot) ()); (read knot) ()",
        "let rec spin n = Y_2 (\\again x. spin x) n in spin 0",
    ],
)
def test_what_may_not_end_is_proved_only_safe(body):
    assert verify_late(body).verdict not in ("confluent", "safe")
    assert verify_late(body, safety=True).verdict == "safe"


def test_a_list_of_all_outcomes_relies_on_no_proof():
    assert lampi.verify(f"{AGENTS}let main = map text (plan 1)", everything=True).verdict == "incomplete"


@pytest.mark.parametrize(
    "path", sorted([*EXAMPLES.glob("*.lampi"), *EXAMPLES.glob("teams/*.yml")]), ids=lambda p: p.name
)
def test_an_example_gets_its_verdict_from_few_states(path):
    assert lampi.verify(path, max_states=2_000).verdict == "confluent"
