"""What generated programs are made of: their types, constants and declarations, and what each place may use."""

from collections.abc import Mapping
from typing import Literal, TypeAlias

from attrs import evolve, field, frozen

Sharing: TypeAlias = Literal["independent", "racy", "reckless"]
"""What parallel branches have in common.

`independent`: no cell that one of them writes, no end of a channel, and no tool that changes the world.
`racy`: anything, under `racy`. `reckless`: anything, without saying so; the checker may refuse the program.
"""
SAFE: tuple[Sharing, ...] = ("independent", "racy")
ANY: tuple[Sharing, ...] = (*SAFE, "reckless")

NUMBER, TEXT, BOOL, UNIT, NUMBERS = "Number", "Text", "Bool", "()", "[Number]"
RECORD, FUNCTION = "{n: Number, t: Text}", "Number -> Number"
TREE = "Tree Number"
DATA = (NUMBER, NUMBER, NUMBER, TEXT, TEXT, BOOL, UNIT, NUMBERS, RECORD, TREE)
CONSTANTS = {
    NUMBER: ("0", "1", "2", "3", "5"),
    TEXT: ('"a"', '"b"', '""'),
    BOOL: ("true", "false"),
    UNIT: ("()",),
    NUMBERS: ("[1, 2]", "[]", "[3]", "[2, 0, 1]"),
    RECORD: ('{n: 1, t: "a"}',),
    TREE: ("(Tip 1)", "Bare", "(Fork (Tip 2, Bare))"),
    FUNCTION: ("(\\n. n + 1)", "(\\n. n * 2)", "id"),
}
DETOURS = (
    "at ({2} % 2) [{0}, {1}]",
    "{{{{f: {0}}} with f: {1}}}.f",
    "(\\f n. f (f n)) {0}",
    "(\\f g. case Y_4 (\\again tree. again (Fork (Tip f, tree))) (Tip g) of Fork (_, Fork (_, Fork (Tip h, _))) -> h, "
    "_ -> g end) {0} {1}",
    "(\\f g n. let p = ref f in (if n < 1 then write p g else ()); read p) {0} {1} {2}",
    "(\\f g. nu(box, 2). box!(f); box!(g); box?(_). box?(h). h) {0} {1}",
)
"""Ways for a function to travel. The checker has to follow its effects and its cost."""
STASHES = (
    "let p = ref [] in write p [{}]; sum (read p)",
    "let p = (let old = ref [] in \\v. let vs = read old in write old [v]; vs) in p {}; sum (p 1)",
    "let p = (nu(box, 1). box) in p!({}); p?(n). n + 1",
    "(\\v. let p = v in p + 1) {}",
)
"""Well typed only for a number. A checker that generalises too much takes them for any type."""
_TREE = "type Tree a = Tip a | Fork (Tree a, Tree a) | Bare"
DECLARATIONS = {
    **dict.fromkeys(["Tree", "Bare", "Tip", "Fork"], _TREE),
    "grow": 'agent grow -> Tree Int { system: "Draw a tree." }',
    "writer": 'agent writer { system: "Write." }',
    "terse": "agent terse { max_tokens: 3 }",
    "vote": 'agent vote -> Bool { system: "Yes or no?" }',
    "route": 'agent route -> "a" | "b" { system: "Which way?", retries: 1 }',
    "review": 'agent review -> {n: Int 0..3, more: ([Int 1..2] 1..2)?} { system: "Grade it." }',
    "gauge": 'tool gauge : {n: Int 0..4} -> Bool { python: "world:gauge", readonly: true }',
    "look": 'tool look : Number -> Bool { python: "world:look", readonly: true }',
    "post": 'tool post : Text -> Bool { python: "world:post" }',
    "helper": 'agent helper { system: "Look it up.", tools: [look], max_tool_calls: 2 }',
    "courier": 'agent courier { system: "Send it.", tools: [look, post], max_tool_calls: 2 }',
    "x": "shared x = 0",
    "y": "shared y = 1",
    "note": "tool note : Number -> () { run: \\n. update x (\\old. old * 2 + n) }",
    "clerk": 'agent clerk { system: "Take notes.", tools: [note], max_tool_calls: 2 }',
}


@frozen
class Scope:
    """What an expression may use."""

    variables: Mapping[str, str] = field(factory=dict)
    reads: tuple[str, ...] = ("x", "y")
    writes: tuple[str, ...] = ("x", "y")
    sends: tuple[str, ...] = ()
    receives: tuple[str, ...] = ()
    tools: tuple[str, ...] = ("look", "post")
    pure: bool = False

    def bind(self, **types: str) -> "Scope":
        return evolve(self, variables={**self.variables, **types})

    def without_effects(self) -> "Scope":
        return evolve(self.without_functions(), reads=(), writes=(), sends=(), receives=(), tools=(), pure=True)

    def without_functions(self) -> "Scope":
        """A function may hold on to any cell or channel."""
        return evolve(self, variables={name: kind for name, kind in self.variables.items() if kind != FUNCTION})

    def hide(self, channel: str) -> "Scope":
        return evolve(self, sends=less(self.sends, channel), receives=less(self.receives, channel))


def less(names: tuple[str, ...], name: str) -> tuple[str, ...]:
    return tuple(other for other in names if other != name)


@frozen
class Features:
    """What programs may hold, beside functions, data and parallel branches."""

    channels: bool = True
    cells: bool = True
    failures: bool = True
    calls: bool = True
    """Agents and tools."""
    free_text: bool = True
    """Agents whose answers cannot be listed."""
    extras: bool = True
    """What reduction by substitution has no rule for: agents with tools, `choose`, `pmap_limit` and `timeout`."""
    choices: bool | None = None
    """`select`, `timeout` and `one_of`. By default they are left out where branches are independent."""
    fatal: bool = False
    """Now and then a bad setting, which ends the whole run."""
    slips: bool = False
    """Now and then an expression of the wrong type, for the checker to refuse."""
