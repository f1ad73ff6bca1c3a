"""Files on their way to each provider, in the budget, and in the journal."""

import json
import re
from base64 import b64encode, urlsafe_b64encode
from pathlib import Path

import pytest

import lampi
from lampi import File
from lampi.trace import Trace
from tests.servers.documents import image, pdf
from tests.servers.provider import KEY, Refuse, Say

PICTURE, SCAN = File.from_bytes(image(200, 200), "a.png"), File.from_bytes(pdf("Total: 12"), "b.pdf")
READER = "agent a { max_tokens: 100 }\nlet main x = a x"
LOOKER = """
tool look : () -> File { python: "look", readonly: true }
agent a { tools: [look], max_tokens: 100 }
let main x = a x
"""


def copies(file, text):
    """How often a file's bytes stand in some JSON."""
    return sum(text.count(form) for form in {encode(file.data).decode() for encode in (b64encode, urlsafe_b64encode)})


def test_every_provider_gets_the_files_of_an_argument_and_of_a_result(serve, any_model):
    server = serve([Say(uses=[("look", {})], thinking="Look."), "done"])
    notes, other = File.from_bytes(b"Net 30.", "terms.txt"), File.from_bytes(image(seed=1), "c.png")
    files = [PICTURE, notes, *[SCAN] * (not any_model.startswith("vllm"))]
    result = lampi.run(LOOKER, files, model=any_model, tools={"look": lambda: other})
    assert result.value == "done" and not any("Ollama" in note for note in result.notes)
    first, second = (json.dumps(seen.body) for seen in server.requests)
    assert [copies(file, first) for file in (PICTURE, SCAN, other)] == [1, SCAN in files, 0]
    assert [copies(file, second) for file in (PICTURE, SCAN, other)] == [1, SCAN in files, 1]
    assert "<file terms.txt>\nNet 30.\n</file>" in server.requests[0].text


def test_the_blocks_are_those_of_anthropics_sdk(serve):
    from anthropic.types import DocumentBlockParam, ImageBlockParam
    from pydantic import TypeAdapter

    server = serve()
    lampi.run(READER, (PICTURE, SCAN))
    name, picture, _, scan, prompt = server.requests[0].body["messages"][0]["content"]
    assert (name["text"], prompt["text"]) == ("<file a.png>", '["<file a.png>", "<file b.pdf>"]')
    assert TypeAdapter(ImageBlockParam).validate_python(picture)["source"]["media_type"] == "image/png"
    assert TypeAdapter(DocumentBlockParam).validate_python(scan)["source"]["media_type"] == "application/pdf"


def test_a_model_that_cannot_take_a_file_fails_once_and_for_nothing(serve):
    server = serve([Refuse(400, "unknown variant `image_url`, expected `text`")])
    for model, file in (("deepseek:deepseek-v4-pro", PICTURE), ("vllm:Qwen/Qwen3-8B", SCAN)):
        result = lampi.run(READER, file, model=model)
        assert (result.error.kind, result.cost.usd, len(server.requests)) == ("provider", 0, 1)
        assert file.name in result.error.hint and model.partition(":")[2] in result.error.hint


@pytest.mark.parametrize(("model", "tokens"), [("gpt-5.4-mini", 30 * 4784), ("gpt-4o-mini", 30 * 48_169)])
def test_a_small_file_with_many_pages_reserves_for_all_of_them(serve, model, tokens):
    server, scan = serve(), File.from_bytes(pdf(*["x"] * 30), "long.pdf")
    options = {"model": model, "price": {"input": 1, "output": 0}}
    assert lampi.run(READER, scan, budget=tokens / 10**6, **options).error.kind == "budget"
    assert not server.requests
    assert lampi.run(READER, scan, budget=1.5 * tokens / 10**6, **options).ok


def test_old_results_lose_their_files_when_the_context_is_full(serve):
    look, pictures = Say(uses=[("look", {})]), [File.from_bytes(image(seed=n), f"{n}.png") for n in range(3)]
    server = serve([look, look, look, Refuse(400, "prompt is too long: 300000 tokens > 200000 maximum"), "done"])
    result = lampi.run(LOOKER, "x", tools={"look": iter(pictures).__next__})
    last = json.dumps(server.requests[-1].body)
    assert (result.value, copies(pictures[0], last), copies(pictures[2], last)) == ("done", 0, 1)
    assert "files were left out" in last and "shortened" in result.notes[0]


def test_a_run_keeps_each_file_once_and_needs_no_disk(serve, cli, write):
    server = serve()
    Path("a.png").write_bytes(PICTURE.data)
    source = """
    tool again : File -> File { python: "again", approval: true }
    agent a {}
    let main x = a (x, again (file "a.png"), a (file "a.png"))
    """.replace("\n    ", "\n")
    tools = {"again": lambda file: File.from_bytes(file.data, "copy.png")}
    stopped = lampi.run(write("p.lampi", source), lampi.with_files("Why?", File("a.png"), SCAN), tools=tools)
    assert stopped.status == "stopped"
    Path("a.png").unlink()
    Path("p.lampi").unlink()
    resumed = lampi.resume(tools=tools, approve=lambda question: True)
    assert resumed.ok and lampi.replay().value == resumed.value
    last = json.dumps(server.requests[-1].body)
    assert (copies(PICTURE, last), copies(SCAN, last)) == (2, 1)
    assert kept(PICTURE) == 1

    page = Trace(resumed).html()
    assert copies(PICTURE, page) == 2 and "b.pdf \\u00b7 application/pdf" in page  # one for each of its names
    assert "<file b.pdf>" in cli("trace", input="continue\n").stdout


def kept(file):
    from runtime.journal.database import database

    return sum(copies(file, data.decode()) for [data] in database().query("select data from entries"))


def test_a_key_in_a_text_file_is_not_stored(serve, home):
    serve()
    result = lampi.run("let main x = file_text x", File.from_bytes(f"key={KEY}".encode(), ".env"), journal=True)
    stored = b"".join(path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert KEY.encode() not in stored and re.search(rb"key=\[", stored)
    assert lampi.replay().value == result.value == f"key={KEY}"


def test_a_fork_asks_again_only_if_a_file_has_changed(serve):
    server = serve()
    first = lampi.run(READER, PICTURE)
    lampi.run(READER, File.from_bytes(PICTURE.data, "a.png"), fork=first.run)
    assert len(server.requests) == 1
    lampi.run(READER, File.from_bytes(image(seed=2), "a.png"), fork=first.run)
    assert len(server.requests) == 2
