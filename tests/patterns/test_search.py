import json
import threading
import unicodedata
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from lampi import Debate, DocumentSearch, Lam, LampiError, WebSearch
from runtime.search.documents import PASSAGE, find_passages
from tests.patterns.support import EXAMPLES, Model, use

DOCUMENTS = {
    "en.txt": "The ferries were running late. What's the C++ plan for foo-bar?",
    "ko.md": unicodedata.normalize("NFD", "서울에서는 의대 정원을 늘린다."),
    "zh.txt": "北京计划扩大医学院招生，也养猫",
    ".hidden.txt": "ferries",
    "image.png": "ferries",
}


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "문서"
    folder.mkdir()
    for name, text in DOCUMENTS.items():
        (folder / name).write_text(text, encoding="utf-8-sig")
    return folder


def sources(folder, query):
    return [found["source"].removeprefix(f"{folder}/") for found in find_passages([str(folder)], query, 5)]


@pytest.mark.parametrize(
    ("query", "file"),
    [
        *[(query, "en.txt") for query in ("ferry runs", "what's", "C++", "foo-bar", 'plan" OR NEAR( *', "ＰＬＡＮ")],
        *[(query, "ko.md") for query in ("서울", "정원이 얼마인가")],
        *[(query, "zh.txt") for query in ("北京", "医学院的招生", "猫", "京")],
    ],
)
def test_a_query_finds_its_document(folder, query, file):
    assert sources(folder, query) == [f"{file}:1"]


@pytest.mark.parametrize("query", ["", " ", "?!", '"', "\0", "submarine", "上海"])
def test_a_query_may_find_nothing(folder, query):
    assert sources(folder, query) == []


@pytest.mark.parametrize("gap", ["\n\n", "\n", "\r\n"])
def test_every_line_is_in_a_passage_that_cites_where_it_starts(tmp_path, gap):
    file, lines = tmp_path / "long.txt", [f"word{number} " + "filler " * 20 + "end" for number in range(60)]
    file.write_bytes(gap.join(lines).encode())
    numbered = gap.join(lines).splitlines()
    for number in range(60):
        found = find_passages([str(file)], f"word{number}", 1)[0]
        assert f"word{number} " in found["text"] and len(found["text"]) <= PASSAGE
        assert numbered[int(found["source"].rpartition(":")[2]) - 1].endswith(found["text"].split("\n")[0])


def test_a_changed_file_is_indexed_again(folder):
    assert sources(folder, "zeppelin") == []
    (folder / "en.txt").write_text("A zeppelin.")
    assert sources(folder, "zeppelin") == ["en.txt:1"]


def test_missing_or_unreadable_documents_are_named(folder):
    with pytest.raises(LampiError, match="there is no file or folder"):
        DocumentSearch(folder / "absent")
    (folder / "old.txt").write_bytes("café".encode("latin-1"))
    with pytest.raises(ValueError, match=r"old\.txt is not UTF-8"):
        DocumentSearch(folder)("x", simulate=True)


def test_each_debater_searches_only_its_own_documents():
    look = use("search_documents", '{"query": "Harbour Road"}')
    model = Model(trams=[look, "said"], buses=[look, "said"])
    sides = [
        Lam(name, "A side.", tools=[DocumentSearch(EXAMPLES / f"documents/for_{name}.md")])
        for name in ("trams", "buses")
    ]
    Debate(sides, 2, sharpen=False)("t", model=model)
    for name in ("trams", "buses"):
        assert [found["source"] for found in json.loads(model.to(name)[1])] == [f"{EXAMPLES}/documents/for_{name}.md:1"]


KEY = "tvly-made-up-marker"


@pytest.fixture
def tavily(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            server.seen.append((self.path, self.headers["Authorization"], body))
            too_long = len(body["query"]) > 400
            self.send_response(400 if too_long else server.outage.pop(0) if server.outage else server.status)
            self.send_header("retry-after", "0")
            self.end_headers()
            self.wfile.write(server.reply.encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        page = {"url": "https://example.org/a", "title": "서울", "content": "text", "score": 0.9}
        server.seen, server.status, server.reply = [], 200, json.dumps({"results": [page]})
        server.outage = []
        monkeypatch.setenv("TAVILY_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.setenv("TAVILY_API_KEY", KEY)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_an_agent_searches_the_web(tavily):
    model = Model(a=[use("search_web", '{"query": "의대"}'), "found"])
    Lam("a", tools=[WebSearch()])("x", model=model)
    assert tavily.seen == [("/search", f"Bearer {KEY}", {"query": "의대", "max_results": 6})]
    assert json.loads(model.to("a")[1]) == [{"source": "https://example.org/a", "title": "서울", "text": "text"}]


@pytest.mark.parametrize(
    ("status", "reply", "message"),
    [
        (401, f"bad key {KEY}", "Tavily answered 401: bad key [key]"),
        (200, "<html>", "not a list"),
        (200, "[]", "not a"),
    ],
)
def test_a_bad_answer_is_a_clear_failure_without_the_key(tavily, status, reply, message):
    tavily.status, tavily.reply = status, reply
    assert message in WebSearch().run("x", simulate=True).error.message


@pytest.mark.parametrize(("query", "sent"), [("tidal power " * 50, "tidal power " * 33), ("潮" * 500, "潮" * 400)])
def test_a_long_query_is_shortened(tavily, query, sent):
    assert WebSearch().run(query, simulate=True).ok
    assert tavily.seen[0][2]["query"] == sent.strip()


@pytest.mark.parametrize(
    ("outage", "ok", "requests"), [([429, 502], True, 3), ([503] * 3, False, 3), ([432], False, 1)]
)
def test_only_a_passing_failure_is_tried_again(tavily, outage, ok, requests):
    tavily.outage = outage
    assert (WebSearch().run("x", simulate=True).ok, len(tavily.seen)) == (ok, requests)


def test_without_a_key_nothing_is_sent(tavily, monkeypatch):
    monkeypatch.delenv("TAVILY_API_KEY")
    assert "TAVILY_API_KEY" in WebSearch().run("x", simulate=True).error.message
    assert tavily.seen == []
