"""The names that need no definition, and the settings of agents and tools.

`cek` gives each builtin its meaning. The rest of the prelude is written in lampi, in `std/prelude.lampi`.
"""

from typing import NamedTuple


class Builtin(NamedTuple):
    signature: str
    summary: str


PURE = {
    "show": Builtin("a -> Text", "a text as it is, anything else as JSON"),
    "length": Builtin("a -> Number", "the characters of a text, or the items of a list"),
    "take": Builtin("Number -> a -> a", "the first n characters or items"),
    "drop": Builtin("Number -> a -> a", "all but the first n characters or items"),
    "last": Builtin("Number -> a -> a", "the last n characters or items"),
    "at": Builtin("Number -> [a] -> a", "the item at an index that counts from 0; fails with `index`"),
    "range": Builtin("Number -> Number -> [Number]", "the whole numbers from the first, without the second"),
    "sort": Builtin("[a] -> [a]", "in rising order"),
    "join": Builtin("Text -> [Text] -> Text", "the texts with a separator between them"),
    "split": Builtin("Text -> Text -> [Text]", 'the pieces between separators; with "", the characters'),
    "contains": Builtin("Text -> Text -> Bool", "whether the first text stands in the second"),
    "starts_with": Builtin("Text -> Text -> Bool", "whether the second text starts with the first"),
    "ends_with": Builtin("Text -> Text -> Bool", "whether the second text ends with the first"),
    "signals": Builtin("Text -> Text -> Bool", "whether a word is the first or last line of a text, markup aside"),
    "replace": Builtin("Text -> Text -> Text -> Text", "every occurrence of the first text replaced by the second"),
    "trim": Builtin("Text -> Text", "without the white space at both ends"),
    "lower": Builtin("Text -> Text", "in lower case"),
    "upper": Builtin("Text -> Text", "in upper case"),
    "number": Builtin("Text -> Number", "the number that a text spells; fails with `arithmetic`"),
    "floor": Builtin("Number -> Number", "rounded down"),
    "hash": Builtin("a -> Number", "a well-mixed whole number below 2^32 that depends only on the value"),
    "to_map": Builtin("[(Text, a)] -> Map a", "a map of keys and values; of two with one key, the later value counts"),
    "entries": Builtin("Map a -> [(Text, a)]", "a map's keys and values, in the order in which the keys first came"),
    "lookup": Builtin("Text -> Map a -> a?", "the value of a key, if the map has it"),
    "to_json": Builtin("a -> Json", "a value as JSON has it"),
    "parse_json": Builtin("Text -> Json", "the JSON that a text spells; fails with `invalid`"),
    "file_name": Builtin("File -> Text", "a file's name, without its folder"),
    "file_text": Builtin("File -> Text", "what a text file holds; fails with `invalid` for an image or a PDF"),
    "fail": Builtin("Text -> a", "fails with the kind `fail`"),
    "raise": Builtin("{kind: Text, message: Text} -> a", "fails with a kind of your choice, or passes a failure on"),
    "assert": Builtin("Bool -> ()", "fails with the kind `assert` unless given true"),
}
SEQUENCES = ("length", "take", "drop", "last")
"""In these signatures `a` is a text or a list. In `sort` it is ordered, and in `hash` it holds no function."""

CONTROL = {
    "ref": Builtin("a -> Cell a", "a fresh cell"),
    "read": Builtin("Cell a -> a", "what a cell holds"),
    "write": Builtin("Cell a -> a -> ()", "replaces what a cell holds"),
    "update": Builtin("Cell a -> (a -> a ! {}) -> ()", "applies a pure function to a cell, atomically"),
    "close": Builtin("Chan a -> ()", "ends a channel's sends; receives drain its buffer first"),
    "one_of": Builtin("[a] -> a", "any one of the items, picked by the run's seed; fails with `index` for none"),
    "pmap": Builtin("(a -> b) -> [a] -> [b]", "`map`, with a parallel branch for each item"),
    "pmap_limit": Builtin("Number -> (a -> b) -> [a] -> [b]", "`pmap`, with at most n branches at once"),
    "timeout": Builtin("Number -> (() -> a) -> a", "fails with `timeout` if the function takes more seconds"),
    "Lam": Builtin("(Text, Text) -> a -> Text", "an agent, from its name and system prompt"),
    "choose": Builtin("(a -> Text) -> [Text] -> a -> Text", "asks an agent for one of the options"),
    "converse": Builtin(
        "(Text -> a) -> [Message] -> {answer: a, messages: [Message]}",
        "sends an agent a whole conversation, and gives its answer with the messages that it added",
    ),
    "converse_until": Builtin(
        "[{name: Text, description: Text, result: Text}] -> (Text -> a) -> [Message] "
        "-> {answer: a?, exit: Text, messages: [Message]}",
        "`converse`, with exits: more tools, whose call ends the agent's turn with no answer",
    ),
    "offer": Builtin("(a -> b) -> Offer", "a tool with its type forgotten, for a computed list of `tools`"),
}
"""`choose` and `converse` also take a plain function in place of an agent, and call it once.

`choose` gives it the subject, and fails with `invalid` unless the answer is an option. `converse` gives it the
texts of the messages, parted by blank lines.
"""

BUILTINS = PURE | CONTROL

AGENT_SETTINGS = {
    "system": "Text",
    "name": "Text",
    "description": "Text",
    "model": "Text",
    "base_url": "Text",
    "price": "{input: Number, output: Number, ..}",  # dollars for a million tokens
    "max_tokens": "Number",
    "temperature": "Number",
    "effort": "Text",  # `calculus.settings` has the rules for these two
    "extra": "{..}",
    "retries": "Number",
    "validator": "Text",  # "module:Class"
    "tools": "[Offer]",  # a list written in place may hold tools of any types, with no `offer`
    "servers": "[{..}]",  # likewise records with any fields. `calculus.servers` has the rules for those
    "max_tool_calls": "Number",
}
MAX_TOKENS, RETRIES, MAX_TOOL_CALLS = 16_000, 2, 8
"""The defaults. With no `max_tokens`, a call gets `MAX_TOKENS`, or less where the model or the budget has less.

A request for a typed answer or a choice takes at most `1 + retries` model calls, and any other takes one. An agent
with tools makes at most `1 + max_tool_calls` requests and `max_tool_calls` tool calls.
"""

TOOL_SETTINGS = {
    "python": "Text",  # "module:function"
    "mcp": "[Text]",  # the command that starts a server
    "url": "Text",  # of a server that runs elsewhere
    "env": "[Text]",
    "headers": "{..}",
    "run": "a -> b",  # a lampi function of the tool's signature; the tool then has that function's effects
    "name": "Text",
    "description": "Text",
    "readonly": "Bool",
    "idempotent": "Bool",
    "approval": "Bool",
    "human": "Bool",  # a person gives the result
}
TOOL_BACKENDS = ("python", "mcp", "url", "run")
TOOL_FLAGS = ("readonly", "idempotent", "approval", "human")
"""These are written as `true` or `false`, so that the checker can read them."""
