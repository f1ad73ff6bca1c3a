"""Programs on which it is easy for `check` to be wrong."""

import pytest

import lampi
from calculus.check import admit
from calculus.program import load
from tests.servers.documents import image

MAKE = "let make path = tool t : Text -> Text { python: path }\nlet pick s = if judge s then x else y\n"


@pytest.mark.parametrize(
    "source",
    [
        'let one = make "m:f" let two = make "m:g" let f : Text -> Text ! {tool one} = \\s. two s let main = 1',
        "let one = make (a 1) let two = make (a 2) let f : Text -> Text ! {tool one} = \\s. two s let main = 1",
        "let main s = let t = if judge s then look else act in let f : Text -> Text ! {tool t} = \\s. act s in f s",
        "let main s = let c = pick s in let f : () -> () ! {write c} = \\_. write x 1 in f ()",
        "let main s = let (c, d) = (pick s, pick 2) in let f : () -> () ! {write c} = \\_. write d 1 in f ()",
        "let f : Cell Number -> () ! {write c} = \\c. write c 1; write x 1 let main s = f (pick s)",
        "let main s = let cs = map ref (split s s) in let (c, d) = (at 0 cs, at 1 cs) in"
        " let f : () -> () ! {write c} = \\_. write d s in f ()",
        "let main s = let ts = map make (split s s) in let (t, u) = (at 0 ts, at 1 ts) in"
        " let f : Text -> Text ! {tool t} = \\s. u s in f s",
        "let main s = let cs = take (length s) [x, y] in let f : () -> () ! {write cs} = \\_. write y 1 in f ()",
    ],
)
def test_an_annotation_allows_what_its_name_is_and_not_what_it_may_be(refusal, source):
    assert refusal(MAKE + source).kind == "effect"


@pytest.mark.parametrize(
    "source",
    [
        'let one = make "m:f" let f : Text -> Text ! {tool one} = \\s. one s let main = f "s"',
        "let main s = let t = if judge s then look else act in let f : Text -> Text ! {tool t} = \\s. t s in f s",
        "let main s = let c = pick s in let f : () -> () ! {write c} = \\_. write c 1 in f ()",
        "let for c = let put n = write c n in let f : () -> () ! {write c} = \\_. put 1 in f"
        " let main s = (if judge s then for x else for y) (); read (ref (for (pick s))) ()",
        "let f : Cell Number -> () ! {write c} = \\c. write c 1 let g : Cell Number -> () ! {write d} = \\d. f d; f d"
        " let main s = g (pick s)",
        "let f : Cell Text -> () ! {read c, write c} = \\c. Y_1000 (\\again c. write c (read c); again c) c; ()"
        " let main s = map (ref >> f) (split s s)",
        "let main s = map (\\p. let t = make p in let f : Text -> Text ! {tool t} = \\s. t s in f s) (split s s)",
        "let main s = let cs = map ref (split s s) in"
        " let f : () -> [()] ! {write cs} = \\_. map (\\c. write c s) cs in f ()",
    ],
)
def test_an_annotation_allows_what_comes_through_its_name(report, source):
    assert report(MAKE + source).effects


@pytest.mark.parametrize("tools", ["[helper]", "[offer helper]", "map offer [helper]", "[at 0 [helper]]"])
def test_run_refuses_a_function_that_is_offered_as_a_tool(tools):
    with pytest.raises(lampi.LampiError, match="only a `tool` can be offered"):
        admit(load(f"agent a {{}} let helper x = x\nlet main = a 1; (agent b {{ tools: {tools} }}) 2"))


def test_a_program_is_not_refused_because_the_checker_ran_out_of_work():
    source = """let rec dig depth f g h =
      let count = ref depth in
      let rec next _ = update count (\\n. n - 1); dig (read count) next f g in
      if depth <= 0 then g () + h () else next ()
    let main = fst (dig 0 (\\_. 1) (\\_. 2) (\\_. 3) | dig 9 (\\_. 1) (\\_. 2) (\\_. 3))"""
    admit(load(source))


@pytest.mark.parametrize(
    ("body", "given"),
    [
        ("let main docs = a (take 5 docs)", ["word " * 700] * 5),
        ("let main row = a (last 1 row.notes)", {"notes": ["word " * 700]}),
        ("let main row = if row.n > 0 then a row else a 1", {"n": 1, "rest": "word " * 700}),
        ('let main = a (Y_12 (\\again s. again (show {previous: s})) "hi")', None),
        ('let main = a (Y_12 (\\again s. again f"{[s]}") "hi")', None),
    ],
)
def test_the_bound_on_input_tokens_is_not_too_low(body, given):
    source = "agent a { max_tokens: 50, price: {input: 1, output: 5} }\n" + body
    sent = []
    lampi.run(source, given, model=lambda call: sent.append(len(call.text)) or "ok")
    assert sum(sent) / (5 if isinstance(given, list) else 1) <= lampi.check(source).cost.input_tokens


@pytest.mark.parametrize(("kind", "files"), [("File", 1), ("File?", 1), ("[File] ..3", 3), ("{page: File}", 1)])
def test_a_file_that_check_cannot_see_takes_what_an_image_does(report, kind, files):
    least = files * lampi.File.from_bytes(image(), "a.png").tokens
    for source in f"let main (p : {kind}) = b p", f'tool t : () -> {kind} {{ python: "m:f" }} let main = b (t ())':
        cost = report(source).cost
        assert least <= cost.input_tokens < 2 * least
        assert any("one image" in assumption for assumption in cost.assumptions)
