"""Random well-typed programs, full of what the checker must see through: loops, lists, closures, cells, channels."""

import re
from random import Random

HEADER = """
agent a { max_tokens: 40 }
agent b { system: "Be brief.", max_tokens: 7 }
agent judge -> Bool { retries: 1, max_tokens: 5 }
tool look : Text -> Text { python: "m:look", readonly: true }
tool act : Text -> Text { python: "m:act" }
shared x = ""
shared y = "y"
shared log = ["l"]
shared hook = \\s. s ++ ""
"""
_START = {"cell": ["x", "y"], "text": ["input"], "function": ["a", "b"]}
_PIECE = re.compile(r"<(?P<outer>outer )?(?P<hole>\w+)>|\$(?P<name>\d)(?::(?P<binds>\w+))?")

# `<type>` is a hole, `$n:type` binds the n-th fresh name for the holes after it, and `$n` mentions it.
_FORMS = {
    "text": [
        "<function> <text>", "<function> <text>", "a <text>", "b <text>", "<text> ++ <text>", 'f"{<number>}:{<list>}"',
        "join <text> <list>", "take <number> <text>", "read <cell>", "<unit>; <text>", "<unit>; <text>",
        "try <text> catch e -> e.message", 'if <bool> then fail <text> else <text>', "at <number> <list>",
        "fold (\\$0:text $1:text. <text>) <outer text> <outer list>", "choose b <list> <text>", "upper <text>",
        "case <list> of [] -> <text>, [$0:text, ..$1:list] -> <text> end", "fst (<text> | <text>)",
        "snd (<unit> | <text>)", "(converse a (map user_says <list>)).answer", "replace <text> <text> <text>",
        "nu($0, 1). nu($1, 1). fst ($0!(<cell>); $1?(t). t | $0?($2:cell). $1!(<function> (read $2)))",
        "nu($0, 1). nu($1, 1). snd ($0?($2:function). $1!($2 <text>) | $0!(<outer function>); $1?(t). t)",
        "nu($0, 2). snd ($0!(<text>) | $0?($1:text). <text>)", "racy (snd (<unit> | <text>))",
        "let rec $0 $1:number $2:text = if $1 <= 0 then <text> else $0 ($1 - 1) <text>"
        " in $0 <outer number> <outer text>",
        "let $0 = ref <text> in (\\$1:cell. <unit>; <text>) $0",
        "case <text> of \"\" -> <text>, \"y\" -> <text>, _ -> <text> end",
        "nu($0, 1). (\\$1:channel. <unit>; snd (<unit>; close $1 | serve $1 <function>; <text>)) $0",
    ],
    "function": [
        "\\$0:text. <text>", "\\$0:text. <text>", "<function> >> <function>", "read hook", "look", "act",
        "agent handy { tools: [look, tool t : Text -> Text { run: <function> }], max_tool_calls: <number> }",
        "Y_(<number>) (\\$0:function $1:text. <text>)", "Y_(<number>) (\\$0:function $1:text. $0 <text>)",
        "Y_(<number>) (\\$0 $1:text. if <bool> then <text> else $0 ($1 ++ <text>))",
        "Y_(<number>) (\\$0 $1:text. $0 <text> ++ <text>)", "Y_(<number>) (\\$0. <function> >> $0)",
        "at <number> [<function>, <function>, <function>]",
        "fold (\\$0:function $1:text. <function>) <outer function> <outer list>",
        "Y_(<number>) (\\$0 $1:function. $0 <function>) <outer function>",
    ],
    "list": [
        "[<text>, <text>]", "<list> ++ [<text>]", "<list> ++ <list>", "map <function> <list>", "map <function> <list>",
        "pmap <function> <list>", "filter (\\$0:text. <bool>) <outer list>", "take <number> <list>",
        "drop <number> <list>",
        "last <number> <list>", "map show (range <number> <number>)", "reverse <list>", "sort <list>", "read log",
        "Y_(<number>) (\\$0 $1:list. $0 <list>) <outer list>",
        "Y_(<number>) (\\$0 $1:list. $0 ($1 ++ <list>)) <outer list>",
        "Y_(<number>) (\\$0 $1:list. $0 <list> ++ <list>) <outer list>", "pmap_limit 2 <function> <list>",
        "fold (\\$0:list $1:text. <list>) <outer list> <outer list>", 'take 4 (split "" <text>)', "<unit>; <list>",
        "fst (Y_(<number>) (\\$0 ($1:list, $2:list). $0 (<list>, <list>)) (<outer list>, <outer list>))",
    ],
    "number": [
        "length <list>", "<number> + <number>", "<number> - <number>", "<number> % 3", "<number> // 2",
        "min <number> 4",
        "hash <text> % 4", "max <number> <number>", "<number> * 2", "floor (<number> / 2)", "-<number>",
    ],
    "bool": [
        "judge <text>", "judge <text>", "<number> < <number>", "<number> == <number>", "<number> >= <number>",
        "not <bool>",
        "<bool> and <bool>", "<bool> or <bool>", "<text> == <text>", "<list> != []", "hash <text> % 2 == 0",
    ],
    "unit": [
        "write <cell> <text>", "write <cell> <text>", "let $0 = <text> in update <cell> (\\s. s ++ $0)",
        "write hook <function>",
        "let $0 = <text> in update log (\\l. l ++ [$0])", "<text>; ()", "<list>; ()", "(<unit> | <unit>); ()",
        "pmap (\\$0:cell. <unit>) (take (hash <outer text> % 3) [<outer cell>, <outer cell>]); ()",
        "<channel>!(<text>)", "<channel>!(<text>)", "map (\\$0:text. <unit>) <outer list>; ()",
    ],
    "cell": ["ref <text>", "at <number> [<cell>, <cell>]"],
    "channel": [],
}  # fmt: skip
_THEMES = ["|", "|", "pmap", "cell", "cell", "channel", "hook", "log", "Y_", "Y_", "fold", "rec", "unit", ">>", "handy"]
_ANY = ["if <bool> then <?> else <?>", "let $0 = <!> in (\\$1:!. <?>) $0"]
_LEAVES = {
    "text": ['""', '"y"', '"héllo"'], "function": ["id"], "list": ["[]", '["p"]', '["p", "qq", "r"]'],
    "number": ["0", "1", "2", "3", "5", "7"], "bool": ["true", "false", 'judge "?"'], "unit": ["()"], "cell": [],
    "channel": ["nu(spare, 9). spare"],
}  # fmt: skip


def program(seed):
    random, fresh = Random(seed), iter(range(10**6))
    # Each program leans on a few features, so that they meet one another often.
    theme = random.sample(_THEMES, 3)
    forms = {
        kind: [form for form in all_forms for _ in range(12 if any(word in form for word in theme) else 1)]
        for kind, all_forms in _FORMS.items()
    }

    def term(kind, depth, scope):
        if depth <= 0 or not _FORMS[kind] or random.random() < (0.6 if kind in ("number", "cell") else 0.12):
            names = scope.get(kind, [])
            return f"({random.choice(names[-3:] if names and random.random() < 0.75 else names + _LEAVES[kind])})"
        form = random.choice(_ANY if random.random() < 0.15 else forms[kind])
        other = random.choice(["text", "function", "list", "number", "cell"])
        form = form.replace("<?>", f"<{kind}>").replace("<!>", f"<{other}>").replace(":!", f":{other}")
        inner, names = dict(scope), [f"v{next(fresh)}" for _ in range(3)]

        def fill(found):
            if found["hole"]:
                return term(found["hole"], depth - 1 - random.randrange(2), scope if found["outer"] else inner)
            name = names[int(found["name"])]
            if found["binds"]:
                inner[found["binds"]] = [*inner.get(found["binds"], []), name]
            return name

        return f"({_PIECE.sub(fill, form)})"

    # Each ending turns what is known of a value into a cost, where a run can contradict it.
    kind, ending = random.choice([("text", "a "), ("list", "map b "), ("function", "(\\f. a (f input)) ")])
    first, second = term("unit", random.randint(1, 4), _START), term(kind, random.randint(3, 6), _START)
    return f'{HEADER}let main input = input ++ ""; {first}; {ending}{second}; a (read x); map b (read log)'
