"""Files as values: where they come from, where they go, and what is refused."""

import json
from pathlib import Path

import pytest

import lampi
from calculus import limits
from calculus.program import load
from calculus.reduction.processes import endings
from lampi import File
from lampi.running.sources import printed_form
from tests.helpers import command, report
from tests.servers.documents import image, pdf


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("a.png").write_bytes(image())
    Path("b.pdf").write_bytes(pdf("Total: 12"))
    Path("notes.txt").write_text("Be brief.\n")


def sent(source, input=None, **options):
    """The text and the files' names of each call."""
    calls = []

    def model(call):
        calls.append((call.text, [file.name for file in call.files]))
        return "done"

    assert lampi.run(source, input, model=model, journal=False, **options).ok
    return calls


def program(text):
    Path("p.lampi").write_text(text)
    return "p.lampi"


@pytest.mark.parametrize("engine", ["cek", "recursive"])
@pytest.mark.parametrize(
    ("argument", "text", "files"),
    [
        ('file "a.png"', "<file a.png>", ["a.png"]),
        ('{q: "Same?", both: [file "a.png", file "b.pdf"]}', '{"q": "Same?", "both": ["<file a.png>", "<file b.pdf>"]}', ["a.png", "b.pdf"]),  # noqa: E501
        ('Some (file "a.png", file "a.png")', '["<file a.png>", "<file a.png>"]', ["a.png"]),
        ('f"Read {file "b.pdf"}."', "Read <file b.pdf>.", ["b.pdf"]),
        ('"Read " ++ show (file "b.pdf")', "Read <file b.pdf>", ["b.pdf"]),
        ('join "," (map show [file "b.pdf", file "a.png"])', "<file b.pdf>,<file a.png>", ["b.pdf", "a.png"]),
        ('trim (replace "X" (show (file "a.png")) " X? ")', "<file a.png>?", ["a.png"]),
        ('to_json {a: [show (file "a.png")]}', '{"a": ["<file a.png>"]}', ["a.png"]),
        ('take 99 (show (file "a.png"))', "<file a.png>", []),
        ('"<file a.png>"', "<file a.png>", []),
        ('file_name (file "a.png") ++ file_text (file "notes.txt")', "a.pngBe brief.\n", []),
    ],
)  # fmt: skip
def test_an_agent_is_sent_the_files_in_its_argument(engine, argument, text, files):
    assert sent(f"agent a {{}}\nlet main = a ({argument})", engine=engine) == [(text, files)]


def test_reduction_by_substitution_attaches_the_same():
    text = 'join "," [f"{[file "a.png"]}" ++ show (file "b.pdf"), file_text (file "notes.txt")]'
    [last] = endings(load(text).term(), lambda callee, arguments: None, 1000)
    assert [(str(last.term.value), [file.name for file in last.term.value.files])] == sent(f'Lam("a", "") ({text})')


def test_a_printed_program_keeps_two_files_of_one_name_apart(run):
    Path("lib").mkdir()
    Path("lib/notes.txt").write_text("inner")
    stored = printed_form(load('map file_text [file "notes.txt", file "lib/notes.txt"]'))
    Path("notes.txt").unlink()
    assert run(stored.load()).value == ["Be brief.\n", "inner"]


def test_a_file_travels_beside_an_answer_that_has_not_arrived():
    calls = sent('agent a {}\nlet main = let first = a "x" in a f"{first} {file "a.png"}"')
    assert calls == [("x", []), ("done <file a.png>", ["a.png"])]


def test_a_choice_among_files_is_among_their_names(run):
    assert run('agent a {}\nlet main = choose a (map show [file "a.png", file "b.pdf"]) "x"').value == "<file a.png>"


def test_the_patterns_carry_files():
    source = 'import "std/conversation"\nagent a {}\nlet main x = let b = remembering 2 a in b (show x); b "And?"'
    assert sent(source, File("b.pdf")) == [("<file b.pdf>", ["b.pdf"]), ("And?", ["b.pdf"])]
    calls = []
    team = lampi.GroupChat([lampi.Lam("a"), lampi.Lam("b")], 2)
    team(lampi.with_files("Who pays?", File("b.pdf")), model=lambda call: calls.append(call.files) or "x")
    assert calls == [[File("b.pdf")]] * 2


def test_a_model_can_neither_name_nor_forge_a_file(refusal):
    source = 'agent a {}\nagent b {}\nlet main = b (a (file "a.png"))'
    calls = []
    lampi.run(source, model=lambda call: calls.append(call.files) or call.text, journal=False)
    assert calls == [[File("a.png")], []]
    for use in ('file (a "x")', 'map file ["a.png"]', 'file f"{1}.png"', 'file ("a" ++ ".png")'):
        assert "only a path that is written out" in refusal(f"agent a {{}}\nlet main = {use}").message
    assert "cannot answer with a file" in refusal('agent a -> {d: [File]} {}\nlet main = a "x"').message
    offered = 'tool t : {d: File} -> Text { run: \\x. file_text x.d }\nagent a { tools: [t] }\nlet main = a "x"'
    with pytest.raises(lampi.LampiError, match="no way to give a file"):
        lampi.check(offered)
    with pytest.raises(lampi.LampiError, match="no way to give a file"):
        lampi.run(offered, simulate=True)
    for forged in ("notes.txt", {"f": File("notes.txt").to_stored()}, {"$lampi file": File("notes.txt").to_stored()}):
        assert "expected a file" in refusal("let main x = file_text x", forged).message


def test_file_is_no_keyword(run):
    assert run('let file x = x ++ "!"\nlet main = file "a.png"').value == "a.png!"
    assert run('let main = ((\\file. file "b") upper, file_name (file "a.png"))').value == ["B", "a.png"]
    own = "type Folder = {files: [File]}\ntype File = {size: Int}\nagent a -> Folder {}\nlet main = a ()"
    assert run(own).value == {"files": [{"size": 0}] * 2}


def test_a_path_is_relative_to_the_source_that_has_it(run):
    Path("lib").mkdir()
    Path("lib/notes.txt").write_text("inner")
    Path("lib/l.lampi").write_text('let inner = file "notes.txt"')
    source = 'import "lib/l.lampi"\nlet main = (map file_text [inner, file "notes.txt"], inner == file "notes.txt")'
    assert run(Path(program(source))).value == [["inner", "Be brief.\n"], False]


def test_types_and_values(run, refusal):
    assert lampi.check('let main = (file "a.png", \\x. file_name x)').type == "(File, File -> Text)"
    assert run('let main = [file "a.png"]').value == [File("a.png")]
    assert run("let main (a, b) = a == b", (File("a.png"), File("a.png"))).value is True
    assert run('let main = try file_text (file "a.png") catch e -> e.kind').value == "invalid"
    assert refusal('let main = file "a.png" < file "a.png"').kind == "type"
    assert refusal('let main = length (file "a.png")').kind == "type"
    assert report("run", program('let main = {a: file "a.png"}'))[1]["value"] == {"a": "<file a.png>"}


def test_tools_take_and_give_files():
    source = """
    tool crop : File -> {part: File} { python: "crop", readonly: true }
    tool any : () -> Json { python: "any", readonly: true }
    agent a {}
    let main = a (crop (file "a.png"), any ())
    """.replace("\n    ", "\n")
    tools = {"crop": lambda file: {"part": File.from_bytes(file.data, "part.png")}, "any": lambda: [File("b.pdf")]}
    assert sent(source, tools=tools) == [('[{"part": "<file part.png>"}, ["<file b.pdf>"]]', ["part.png", "b.pdf"])]
    broken = lampi.run(source, simulate=True, tools={**tools, "crop": lambda file: {"part": "a.png"}})
    assert 'expected a file, but found "a.png"' in broken.error.message


def test_a_text_with_a_range_has_no_files(run):
    source = 'tool t : Text ..50 -> Text { run: \\x. x }\nlet main = t (show (file "a.png"))'
    assert "cannot have a file attached" in run(source).error.message


@pytest.mark.parametrize(
    ("name", "content", "problem"),
    [
        ("gone.png", None, "cannot read gone.png"),
        ("big.txt", lambda: b"a" * (limits.FILE_BYTES + 1), "big.txt is larger than 20 MB"),
        ("wide.png", lambda: image(8001, 1), "more than 8,000 pixels on a side"),
        ("long.pdf", lambda: pdf(*[""] * 601), "has 601 pages, and the limit is 600"),
        ("cut.png", lambda: image()[:20], "is a damaged image"),
        ("half.png", lambda: image()[:900], "is a damaged image"),
        ("half.jpg", lambda: image(format="JPEG")[:900], "is a damaged image"),
        ("half.gif", lambda: image(format="GIF")[:1500], "is a damaged image"),
        ("half.webp", lambda: image(format="WEBP")[:500], "is a damaged image"),
        ("page.pdf", lambda: b"<html>Not found</html>", "is a damaged PDF"),
        ("page.jpg", lambda: b"<html>Not found</html>", "is not the image that its name says"),
        ("a.bmp", lambda: image(format="BMP"), "no kind of file that a model takes"),
        ("wide.txt", lambda: "text".encode("utf-16"), "no kind of file that a model takes"),
    ],
)
def test_a_file_that_cannot_be_sent_is_refused_at_its_place(refusal, name, content, problem):
    if content:
        Path(name).write_bytes(content())
    found = refusal(f'agent a {{}}\nlet main = a (file "{name}")')
    assert problem in found.message and found.span.line == 2


@pytest.mark.parametrize("format", ["PNG", "JPEG", "GIF", "WEBP"])
def test_the_bytes_tell_the_kind(format):
    assert File.from_bytes(image(format=format), "picture.png").media_type == f"image/{format.lower()}"


def test_a_path_is_no_file():
    with pytest.raises(TypeError, match="not a `str`"):
        lampi.with_files("Why?", "a.png")


def test_a_text_is_the_same_however_it_was_saved():
    assert File.from_bytes(b"\xef\xbb\xbfBe brief.\r\n", "notes.txt") == File("notes.txt")


def test_a_prompt_comes_from_a_file(refusal):
    systems = []

    def model(call):
        systems.append((call.system, [file.name for file in call.files]))
        return "done"

    for system in ('file "notes.txt"', 'file_text (file "notes.txt")', 'f"Match {file "a.png"}."'):
        lampi.run(f'agent a {{ system: {system} }}\nlet main = a "x"', model=model)
    Path("teams").mkdir()
    Path("teams/a.yml").write_text("name: a\nsystemPrompt: {file: ../notes.txt}\n")
    run = lampi.run(Path("teams/a.yml"), "x", model=model).run
    assert systems == [*[("Be brief.\n", [])] * 2, ("Match <file a.png>.", ["a.png"]), ("Be brief.\n", [])]
    Path("notes.txt").unlink()
    assert lampi.replay(run).value == "done"
    assert "cannot read notes.txt" in refusal(Path("teams/a.yml"), "x").message
    assert "is no text file" in refusal('agent a { system: file "a.png" }\nlet main = a "x"').message


@pytest.mark.parametrize(
    ("main", "arguments", "value"),
    [
        ("x = x", [], "<file a.png>"),
        ("x = x", ["--attach", "b.pdf"], ["<file a.png>", "<file b.pdf>"]),
        ("x = map file_name x", [], ["a.png"]),
        ("x = trim x", ["--attach", "b.pdf"], "<file a.png>\n\n<file b.pdf>"),
        ("x = x", ["Who?"], "Who?\n\n<file a.png>"),
        ("(q, d) = q ++ file_name d", ["Who?"], "Who?a.png"),
        ("{n, scan} = (n, file_name scan)", ["--input-json", '{"n": 1}'], [1, "a.png"]),
        ("x = x", ["--input-json", '{"n": 1}'], {"n": 1, "files": ["<file a.png>"]}),
    ],
)
def test_attach_fills_the_place_that_main_has(main, arguments, value):
    given = program(f"let main {main}"), "--attach", "a.png", *arguments
    assert report("run", *given)[1]["value"] == value
    assert (command("check", *given)[0], command("verify", *given)[0]) == (0, 0)


def test_attach_is_refused_where_it_has_no_place():
    for main, arguments, problem in [
        ("= 1", [], "`main` takes none"),
        ("x = x + 1", ["--input-json", "1"], "no place for the files"),
        ("x = x", ["--inputs", "notes.txt"], "not both"),
        ("x = x", ["--attach", "a.pdf"], "cannot read a.pdf"),
    ]:
        status, found = report("run", program(f"let main {main}"), "--attach", "a.png", *arguments)
        assert status == 2 and problem in found["error"]["message"]


def test_the_bound_counts_what_is_attached():
    def tokens(argument, input=None, **options):
        source = f"agent a {{ max_tokens: 10 }}\nlet main {'x' * bool(input)} = a ({argument})"
        return lampi.check(source, input, **options).to_json()["cost"]["input_tokens"]

    Path("long.pdf").write_bytes(pdf(*["word " * 10] * 20))
    Path("photo.png").write_bytes(image(4000, 3000))
    assert 20 * (4784 + 49) < tokens('file "long.pdf"') < 140_000
    assert tokens('f"{file "photo.png"}?"') > 4000 * 3000 / 28**2
    assert tokens("x", File("long.pdf")) == tokens('file "long.pdf"')
    assert tokens("x", lampi.with_files("Why?", File("long.pdf"))) > tokens('file "long.pdf"')
    assert tokens('file "a.png"', model="gpt-4o-mini") > 2833 + 8 * 5667 > tokens('file "a.png"')


def test_verify_and_test_make_up_files():
    source = """
    tool fetch : Text -> File { python: "fetch", readonly: true }
    agent a -> Bool {}
    let main (d : File) = if a (d, fetch "x") then file_name d else fail f"not {d}"
    """.replace("\n    ", "\n")
    for attached in ([], ["--attach", "b.pdf"]):
        status, found = report("verify", program(source), "--save", "story.json", *attached)
        assert (status, found["verdict"]) == (1, "failure")
        message = report("run", "p.lampi", "--story", "story.json")[1]["error"]["message"]
        assert message == f"not <file {'b.pdf' if attached else 'sample.txt'}>"
    assert report("verify", program("agent a {}\nlet main (d : File) = a d"))[1]["verdict"] == "confluent"
    assert report("test", program("claim named (d : File) = contains (file_name d) (show d)"))[0] == 0
    status, found = report("test", program('claim empty (d : File) = file_text d == ""'))
    assert status == 1 and "sample.txt" in json.dumps(found)
