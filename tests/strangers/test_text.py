"""Text stays text, and a key stays in the environment."""

import json
import re
from html.parser import HTMLParser
from pathlib import Path

import pytest

import lampi
from lampi.trace import Trace
from tests.servers.provider import KEY, Refuse, Say

CONTROLS = "\x1b]0;title\x07\x1b[2J\x9b31m\r\u202e"
MARKUP = '</script></pre><img src=x id=planted>[bold]"'
OBEYED = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202e]")
ENDS = {
    "value": "x",
    "nested": "{said: [x]}",
    "failure": "fail x",
    "no match": 'case x of "" -> 1 end',
    "approval": "guarded x",
    "tool": "raising x",
    "race": 'racy (write note x | write note "")',
}


def program(first, end):
    return f"""
    agent a {{}}
    shared note = ""
    tool setting : () -> Text {{ python: "mine:setting" }}
    tool guarded : Text -> Text {{ python: "builtins:str", approval: true }}
    tool raising : Text -> Text {{ python: "mine:raising" }}
    let main = let x = {first} in write note x; {ENDS[end]}
    """


@pytest.fixture(autouse=True)
def tools(write):
    write(
        "mine.py",
        "import os\ndef setting(): return os.environ['ANTHROPIC_API_KEY']\ndef raising(text): raise ValueError(text)",
    )


def planted(html):
    """Whether the markup became an element, here or in a frame."""
    found = []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            found.append(("id", "planted") in attributes or planted(dict(attributes).get("srcdoc", "")))

    Reader().feed(html)
    return any(found)


def afterwards(cli):
    commands = ["replay", "resume", "runs", "trace --html page.html", "trace --check --json"]
    return [*[cli(*command.split()) for command in commands], cli("trace", input=":continue\n:back\n:state\n")]


@pytest.mark.parametrize("end", ENDS)
def test_a_models_text_does_nothing(cli, serve, write, end):
    serve(lambda _: CONTROLS + MARKUP)
    write("p.lampi", program('a "hi"', end))
    done = [cli("run", "p.lampi", "--json"), cli("run", "p.lampi"), *afterwards(cli)]
    assert "id=planted" in done[1].output
    assert not OBEYED.search(b"".join(each.output_bytes for each in done).decode())
    assert planted(MARKUP)
    pages = [Path("page.html").read_text(encoding="utf-8"), lampi.replay()._repr_html_(), Trace()._repr_html_()]
    assert [("planted" in page, planted(page)) for page in pages] == [(True, False)] * 3
    assert not OBEYED.search(repr(lampi.replay()))


def test_nor_does_a_files_name_or_content_or_a_servers_complaint(cli, serve, write):
    serve([Refuse(400, CONTROLS), Say(uses=[(CONTROLS, {})])])
    name = write(f"{CONTROLS}.lampi", f'Lam({json.dumps(CONTROLS)}, "A.") 1').name
    write("bad.lampi", "1 \x1b[2J")
    write("bad.yml", f"{json.dumps(CONTROLS)}: 1")
    done = [cli(command, file) for command in ("check", "verify", "source") for file in (name, "bad.lampi", "bad.yml")]
    done += [cli("run", name), *afterwards(cli), cli(CONTROLS), cli("replay", CONTROLS)]
    assert not OBEYED.search(b"".join(each.output_bytes for each in done).decode())


@pytest.mark.parametrize("query", ['tram" OR "bus', "tram NOT tram", "terms: tram*", "tram'); DROP TABLE passages; --"])
def test_a_query_is_only_words(write, query):
    assert "A tram." in json.dumps(lampi.DocumentSearch([write("notes.md", "A tram.")])(query))


@pytest.mark.parametrize("end", ["failure", "no match", "approval", "tool", "race"])
def test_a_key_that_a_program_handles_is_not_shown_or_kept(cli, serve, write, home, end):
    serve()
    write("p.lampi", program("a (setting ())", end))
    shown = "".join(done.output for done in [cli("run", "p.lampi"), *afterwards(cli)])
    assert "[key]" in shown
    result = lampi.run(Path("p.lampi"))
    kept = [repr(result), repr(result.error), result._repr_html_(), repr(lampi.recording()), Trace().html()]
    assert KEY not in shown + "".join(kept)
    assert not any(KEY.encode() in path.read_bytes() for path in [*home.rglob("*.sqlite*"), Path("page.html")])


@pytest.mark.parametrize(("name", "text"), [("p.lampi", 'agent a {{ api_key: "{}" }}'), ("t.yml", "apiKey: {}")])
def test_a_key_pasted_into_a_file_is_not_quoted(cli, serve, write, name, text):
    serve()
    done = cli("run", write(name, text.format(KEY)))
    assert (done.exit_code, "[key]" in done.stderr, KEY in done.output) == (2, True, False)
