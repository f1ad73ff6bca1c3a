import pytest

from calculus.check import admit
from calculus.diagnostics import LampiError
from calculus.program import load


@pytest.mark.parametrize(
    ("source", "effects"),
    [
        ("let unused s = a s let main = 1", ""),
        ('let apply f = f "" let main = apply (look >> a)', "llm, tool look"),
        ("let main = write x (read y)", "read y, write x"),
        (r"let main = update x (\n. n + 1)", "read x, write x"),
        ("let main = nu c. (c!(x); close c | c?(cell). read cell)", "read x, send c, recv c"),
        (
            r"tool t : () -> Number { run: \_. read y } agent c { tools: [t, act] } let main = c 1",
            "llm, tool act, read y",
        ),
    ],
)
def test_inferred(report, source, effects):
    assert ", ".join(report(source).effects) == effects


@pytest.mark.parametrize(
    "source",
    [
        r"let f : Text -> Text ! {llm, read x, write y} = \s. a (read x) let main = f",
        r"let f : Number -> Number ! {} = \n. let r = ref n in write r 2; read r let main = f 1",
        r"let f : Number -> Number ! {} = \n. nu c. snd (c!(n) | c?(m). m) let main = f 1",
        r"let put : Cell Number -> () ! {write c} = \c. write c 1 let main = put x; put y",
        r"let z = x let f : () -> Number ! {read z} = \_. read x let main = f ()",
        r'let f : (Text -> Text ! {llm}) -> Text ! {llm} = \g. g "" let main = f id',
        r'let f : Text -> Text ! {tool look} = look agent c { tools: [f] } let main = c ""',
        r"let f : () -> () ! {write x} = \_. update x (\n. n + 1) let main = f ()",
        r"let main = nu c. let f : () -> () ! {send c} = \_. close c in f ()",
        r"let f : Text -> Text = a let main = f",
        r"let f : () -> () ! {write x} = \_. write x 1 let main = (read x | 1)",
        r"let main = update x (\n. read (ref n))",
    ],
)
def test_kept(report, source):
    assert report(source).confluent


@pytest.mark.parametrize(
    ("source", "effect"),
    [
        (r"let apply f s = f s let f : Text -> Text ! {} = \s. apply a s let main = 1", "llm"),
        (r'let f : Number -> Text ! {} = \n. if n > 0 then a n else "" let main = f 0', "llm"),
        (r"let f : Text -> Text -> Text ! {llm} = \s t. act s let main = 1", "tool act"),
        (r"let g s = let f : Text -> Text ! {} = a in s let main = 1", "llm"),
        (r"let rec f : Number -> Number ! {read y} = \n. if n < 500 then f (n + 1) else read x let main = 1", "read x"),
        (r"let put : Cell Number -> () ! {write y} = \c. write c 1 let main = put x", "write x"),
        (r"let put : Cell Number -> () ! {read c} = \c. write c 1 let main = 1", "write _"),
        (r"let f : () -> Number ! {} = let r = ref 0 in \_. read r let main = 1", "read r"),
        (r"let f : (Text -> Text ! {}) -> Number = \g. 1 let main = f a", "llm"),
        (r'let f : (Text -> Text ! {llm}) -> Text ! {} = \g. g "" let main = 1', "llm"),
        (r"let apply : (s -> t) -> s -> t ! {} = \g s. g s let main = apply a 1", "llm"),
        (r"let team : [{ask: Text -> Text ! {llm}}] = [{ask: a}, {ask: look}] let main = 1", "tool look"),
        (r"shared hook : Text -> Text ! {} = id let main = write hook a", "llm"),
        (r"let hook : Cell (Text -> Text ! {}) = ref id let main = write hook a", "llm"),
        (r"let f _ = read x shared x = 1 let g : () -> Number ! {read x} = f let main = 1", "read x"),
        (r"let main = update x (\n. length (a n))", "llm"),
        (r"let add f n = n + f () let main = update x (add (\_. read y))", "read y"),
    ],
)  # fmt: skip
def test_broken(refusal, source, effect):
    found = refusal(source)
    assert found.kind == "effect"
    assert f"the effect `{effect}`" in found.message


def test_admit_shows_where_and_what_to_write():
    with pytest.raises(LampiError) as caught:
        admit(load("agent a {}\nlet tidy : Text -> Text ! {} =\n  \\s. a s\nlet main = 1"))
    assert caught.value.diagnostic.render().splitlines() == [
        "error: this function has the effect `llm`, which its annotation does not allow",
        " --> <source>:3:7",
        "  |",
        "3 |   \\s. a s",
        "  |       ^^^ `llm` happens here",
        "2 | let tidy : Text -> Text ! {} =",
        "  |            ------------ this says that it is pure",
        "hint: write `! {llm}`, or leave the effects to be inferred",
    ]


def test_only_tools_are_offered(refusal):
    assert refusal("agent c { tools: [a] } let main = 1").kind == "config"
    assert refusal("let main = offer id").kind == "config"
