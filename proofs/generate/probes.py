"""Small programs that make one kind of call, and reduce all that came of it to one word."""

from typing import NamedTuple

from hypothesis import strategies as st

from calculus.program import Program, load

WORDS = ("yes", "no", "provider", "truncated", "refused", "invalid", "empty", "tools", "tool", "declined")
"""Whether the result passed a test, or else the kind of failure."""

_BLANK = ['x == ""', 'trim x == ""', "length x == 0", 'starts_with " " x']
_COUNT = "shared n = 0\ntool count : Int 0..1 -> () { run: \\k. update n (\\old. 2 * old + k + 1) }\n"
_CLERK = _COUNT + "agent a { tools: [count], max_tool_calls: 2 }"
_MESSAGES = ["any (\\m. m.failed) x.messages", "length x.messages == 4", "any (\\m. length m.uses > 2) x.messages"]
_CALLS = [
    ("agent a {}", 'a "q"', _BLANK),
    ("agent a -> Text {}", 'a "q"', _BLANK),
    ('agent a -> Text { validator: "world:rule" }', 'a "q"', _BLANK),
    ("agent a -> Text ..1 {}", 'a "q"', [*_BLANK, "length x > 1"]),
    ("agent a -> Int 0..3 {}", 'a "q"', ["x == 0", "x > 3", "x < 0", "x * 2 == 1"]),
    ("agent a -> Bool {}", 'a "q"', ["x"]),
    ('agent a -> "a" | "b" {}', 'a "q"', ['x == "b"']),
    ("agent a -> Json? {}", 'a "q"', ["x == None", "x == Some JsonNull"]),
    ("agent a -> [Bool] {}", 'a "q"', ["any id x", "length (filter id x) == 3"]),
    ("agent a -> [Bool] 1..2 {}", 'a "q"', ["all id x", "length x == 0", "length x == 2"]),
    ('tool t : Text -> Text { python: "world:t", readonly: true }', 't "q"', _BLANK),
    ('tool t : Text -> Bool { python: "world:t", approval: true }', 't "q"', ["x"]),
    ("tool t : Text -> Bool { human: true }", 't "q"', ["x"]),
    (_CLERK, '(a "q"; read n)', ["x == 0", "x == 4", "x == 5", "x > 6"]),
    (_CLERK, 'converse a [user_says "q"]', _MESSAGES),
    (
        "agent b {}\ntool t : Text -> Text { run: b }\nagent a { tools: [t], max_tool_calls: 1 }",
        'a "q"',
        _BLANK[:1],
    ),
    (
        "agent a { max_tool_calls: 2 }",
        'converse_until [{name: "leave", description: "Go.", result: "Gone."}] a [user_says "q"]',
        [*_MESSAGES, 'x.exit == "leave"'],
    ),
    (
        _COUNT + "agent a { tools: [count], max_tool_calls: 1 }",
        '(converse_until [{name: "leave", description: "Go.", result: "Gone."}] a [user_says "q"]).exit',
        ['x == "leave" and read n > 0'],
    ),
]


class Probe(NamedTuple):
    declarations: str
    call: str
    test: str

    def program(self, main: str = "word") -> Program:
        return load(self.source(main))

    def source(self, main: str = "word") -> str:
        word = f'try (let x = {self.call} in if {self.test} then "yes" else "no") catch e -> e.kind'
        return f"{self.declarations}\nlet word = {word}\nlet main = {main}\n"


PROBES = st.sampled_from([Probe(declared, call, test) for declared, call, tests in _CALLS for test in tests])
