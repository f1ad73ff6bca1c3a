"""Tests of an answer that its type makes pointless or incomplete."""

import pytest

import lampi

AGENTS = """\
agent judge -> {verdict: "PASS" | "FAIL"} {}
agent router -> "billing" | "technical" | "spam" {}
type Act = Go ("left" | "right") | Stop agent driver -> Act {} agent writer {}
tool sorter : Text -> ["low" | "high"] { python: "m:f", readonly: true }
"""


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ('let main x = (judge x).verdict == "PASSED"', 'this is never "PASSED", since its type is "PASS" | "FAIL"'),
        ('let main x = "pass" != (judge x).verdict', 'did you mean "PASS"?'),
        ('let main x = let {verdict} = judge x in if verdict == "OK" then 1 else 2', '"OK"'),
        ('let passed v = v.verdict == "PASSED" let main x = passed (judge x)', '"PASSED"'),
        ('let main x = filter (\\one. one == "hi") (sorter x)', 'did you mean "high"?'),
        ('let main x = case router x of "billing" -> 1, "legal" -> 2, _ -> 3 end', '"legal"'),
        ('let main x = case (judge x).verdict of "PASS" -> 1, "FAIL" -> 2, "MAYBE" -> 3 end', '"MAYBE"'),
        ('let main x = case driver x of Go "up" -> 1, _ -> 2 end', '"up"'),
        ('let main x = Y_500 (\\again d. if (judge d).verdict == "ok" then d else again (writer d)) x', '"ok"'),
        ('let main x = nu c. (c!(router x) | c?(kind). kind == "Spam")', '"Spam"'),
        ('let main x = (if x == "" then router 1 else router 2) == "legal"', '"legal"'),
        ('let main x = case router x of "billing" -> 1, "technical" -> 2 end', 'no arm for `"spam"`'),
        ('let main x = let r = router x in f"{r}" ++ r ++ case r of "spam" -> "" end', 'no arm for `"billing"`'),
        ('let main x = case judge x of {verdict: "PASS"} -> 1 end', 'no arm for `{verdict: "FAIL"}`'),
        ('let main x = case driver x of Go "left" -> 1, Stop -> 2 end', 'no arm for `Go "right"`'),
        ('let main x = map (\\one. case one of "low" -> 1 end) (sorter x)', 'no arm for `"high"`'),
        ('let main (x : "a" | "b") = x == "c"', '"c"'),
        ('agent maybe -> ("yes" | "no")? {} let main x = maybe x == Some "Yes"', 'did you mean "yes"?'),
        ('let main x = Go "up" != driver x', '"up"'),
        ('tool t : {mode: "r" | "w"} -> Bool { run: \\ask. ask.mode == "x" } let main = agent a { tools: [t] }', '"x"'),
    ],
)
def test_it_is_refused(refusal, code, words):
    found = refusal(AGENTS + code, "a")
    assert (found.kind, found.span.line) == ("type", 5) and words in found.render()


@pytest.mark.parametrize(
    "code",
    [
        'let main x = any (\\other. other == router x) ["billing", "legal"]',
        'let legal kind = kind == "legal" let main x = legal (router x) or legal (writer x)',
        'let legal kind = kind == "legal" let main x = legal (router x) or legal "legal"',
        'let legal kind = kind == "legal" let main x = if x.full then legal x.kind else legal (router x)',
        'let legal kind = kind == "legal" let main x = legal (router x) claim c t = legal t or true',
        'let main x = router x claim never x = router x != "legal"',
        'let name k = case k of "PASS" -> 1, "FAIL" -> 2, "low" -> 3, "high" -> 4 end '
        "let main x = (name (judge x).verdict, map name (sorter x.kind))",
        'let main x = (try router x catch _ -> "unknown") == "unknown"',
        'let main x = upper (router x) == "SPAM"',
        'let main x = (driver x == Go "left", Some (writer x) == Some "up")',
        'let main x = let r = router x in if r == "spam" then 0 else case r of "billing" -> 1, "technical" -> 2 end',
        'let main x = let r = router x in assert (starts_with "b" r); case r of "billing" -> 1 end',
        'let main x = case router x of "spam" -> 0, r -> case r of "billing" -> 1, "technical" -> 2 end end',
        'let main x = map (\\k. case k of "high" -> 1 end) (filter (\\k. k != "low") (sorter x.kind))',
        'let main x = case (router x, 1) of ("spam", 1) -> 1, ("billing", _) -> 2, ("technical", _) -> 3 end',
        'let main x = case writer x of "a" -> 1 end',
    ],
)
def test_it_is_left_alone(code):
    assert lampi.check(AGENTS + code).type
    assert lampi.check(AGENTS + code, {"full": False, "kind": "a"}).type
