"""No key reaches an event or a file, and no masking reaches a value."""

import json

import pytest

import lampi
from runtime.journal.log import Log
from runtime.keys import StandIns, mask, protect
from tests.servers.script import Say

KEY = "shop-made-up-0123456789-and-some-more-s"
ECHO = 'tool echo : Text -> Text { python: "echo" }\n'
WAITS = ECHO + 'tool go : Text -> Int { python: "go", approval: true }\nlet main = let t = echo "" in (t, go t)'


@pytest.fixture(autouse=True)
def key(monkeypatch):
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    monkeypatch.setattr("runtime.keys._protected", set())


@pytest.mark.parametrize("kind", ["text", "thinking"])
@pytest.mark.parametrize("size", [1, 2, 3, 7, 20, 43, 200])
def test_a_stream_loses_its_keys_and_nothing_else(kind, size):
    events, text = [], f"so {KEY}{KEY} is no shop-made thing, {KEY}. Yes"
    log = Log(on_event=events.append)
    for at in range(0, len(text), size):
        log.tell(kind, None, text[at : at + size])
        log.note(f"seen {KEY}")
    log.tell("answer", None, text)
    streamed = "".join(event.text for event in events if event.kind == kind)
    assert streamed == events[-1].text == text.replace(KEY, "[key]")
    assert log.notes == ["seen [key]"]


def test_no_event_of_a_run_holds_a_key(serve, model):
    serve(lambda request: Say(f"Use {KEY}", thinking=f"it is {KEY}"))
    source = 'tool get : Text -> {of: [Text]} { python: "get" }\nagent a { system: "A." }\nlet main x = a (get x)'
    events = []
    result = lampi.run(source, KEY, model=model, tools={"get": lambda text: {"of": [text]}}, on_event=events.append)
    assert result.value == f"Use {KEY}"
    assert {event.kind for event in events} == {"tool", "result", "call", "thinking", "text", "answer"}
    assert KEY[:16] not in json.dumps([event.data for event in events]) + "".join(event.text for event in events)


@pytest.mark.parametrize(
    ("variable", "value", "is_a_key"),
    [
        ("GITHUB_TOKEN", "ghp_madeUpMadeUpMadeUp", True),
        ("STRIPE_SECRET_KEY", "sk_test_made_up_0123456789", True),
        ("maps_apikey", "0123456789abcdef", True),
        ("DB_PASSWORD", "made/up+0123456789=", True),
        ("DB_PASSWORD", "Tr0ub4dor&3x", True),
        ("PGPASSWORD", "correct horse battery staple", True),
        ("DB_PASS", "madeUp0123456789", True),
        ("PGPASSWORD", "postgres", False),
        ("CARD_PASSWORD", "2027010219083100", False),
        ("FIRST_PASS", "translation-stage", False),
        ("MERGE_KEY", "time_of_last_change", False),
        ("SORT_KEY", "timeOfLastChange", False),
        ("CACHE_KEY", "daily-report-2027-01-02", False),
        ("ORDER_KEY", "2027010219083100", False),
        ("S3_KEY", "talks/2027/first.mp3", False),
        ("S3_KEY", "scans/2027/Invoice.PDF", False),
        ("SSH_KEY", "/home/ann/.ssh/id_ed25519", False),
        ("S3_KEY", "reports/2027/sales.csv", False),
    ],
)
def test_a_tools_own_key_is_known_by_its_name_and_its_looks(monkeypatch, variable, value, is_a_key):
    def echo(_):
        raise OSError(f"refused {value}")

    monkeypatch.setenv(variable, value)
    result = lampi.run(ECHO + 'let main = echo ""', tools={"echo": echo})
    assert result.error.message.endswith("refused [key]" if is_a_key else value)


def test_the_password_in_a_url_is_a_key_and_the_rest_of_it_is_not(home, monkeypatch):
    url = "postgresql+psycopg://shop:made@Up0123@db.example.com:5432/orders"
    monkeypatch.setenv("DATABASE_URL", url)
    lampi.run(ECHO + 'let main = echo ""', tools={"echo": lambda _: url})
    assert not any(b"Up0123" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    assert lampi.replay().value == url
    assert mask(url) == "postgresql+psycopg://shop:[key]@db.example.com:5432/orders"


def test_what_shortening_or_quoting_leaves_of_a_key_is_masked(monkeypatch):
    assert mask(f"{KEY[:20]}… …{KEY[-17:]} {KEY[3:19]} shop-made") == "[key]… …[key] [key] shop-made"
    monkeypatch.setenv("ODD_API_KEY", 'a"b\\c"d1')
    assert mask(json.dumps('a"b\\c"d1')) == '"[key]"'
    monkeypatch.setenv("ODD_API_KEY", "ab+cd/EF12==")
    assert mask("401 for /orders?key=ab%2Bcd%2FEF12%3D%3D") == "401 for /orders?key=[key]"


@pytest.mark.parametrize("word", ["anything", "not-needed", "12345678", "sk-no-key-required", "SHOP_API_KEY_2", KEY])
def test_masking_changes_no_value(word, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", word)
    text = f"Is there {word} else? {KEY}"
    tools = {"echo": lambda _: text, "go": len}
    assert lampi.run(WAITS, tools=tools).status == "stopped"
    resumed = lampi.resume(tools=tools, approve=lambda _: True)
    assert resumed.value == lampi.replay().value == [text, len(text)]
    assert not lampi.replay().notes


@pytest.mark.parametrize("later", [None, KEY + "2"])
def test_a_run_does_not_depend_on_a_dummy_key(later, monkeypatch):
    def echo(_):
        raise ValueError("not anything")

    monkeypatch.setenv("OPENAI_API_KEY", "anything")
    first = lampi.run(ECHO + 'let main = try echo "" catch e -> f"{e}"', tools={"echo": echo})
    monkeypatch.setenv("OPENAI_API_KEY", later or "")
    assert "not anything" in first.value and lampi.replay().value == first.value


def test_a_new_key_never_takes_the_place_of_the_old(monkeypatch):
    lampi.run(ECHO + 'let main = echo ""', tools={"echo": lambda _: KEY})
    monkeypatch.setenv("SHOP_API_KEY", "a-new-key-9876543210")
    monkeypatch.setenv("LAMPI_ACCEPT_STAND_INS", "1")
    replayed = lampi.replay()
    assert replayed.value.startswith("[SHOP_API_KEY ") and "SHOP_API_KEY, which is not the same" in replayed.notes[0]


def test_nothing_is_computed_without_a_key_that_the_run_handled(monkeypatch):
    given = []
    tools = {"echo": lambda _: KEY, "go": lambda text: given.append(text) or len(text)}
    run = lampi.run(WAITS, tools=tools).run
    monkeypatch.setenv("SHOP_API_KEY", "a-new-key-9876543210")
    for go_on in (
        lambda: lampi.replay(run),
        lambda: lampi.resume(run, tools=tools, approve=True),
        lambda: lampi.run(WAITS, tools=tools, fork=run, approve=lambda _: True),
    ):
        with pytest.raises(lampi.LampiError, match="handled the key in SHOP_API_KEY"):
            go_on()
    assert given == [] and len(list(lampi.recording(run).steps())) == 1
    monkeypatch.setenv("OLD_API_KEY", KEY)
    assert lampi.resume(run, tools=tools, approve=True).value == [KEY, len(KEY)]


def test_nor_does_a_batch_start_an_input_without_it(monkeypatch):
    def interrupt(index, result):
        raise ValueError

    with pytest.raises(ValueError):
        inputs = ["first", KEY, "last"]
        lampi.batch("let main x = length x", inputs, journal=True, max_in_flight=1, on_result=interrupt)
    monkeypatch.delenv("SHOP_API_KEY")
    assert [result.status for result in lampi.resume_batch()] == ["ok", "rejected", "ok"]
    monkeypatch.setenv("SHOP_API_KEY", KEY)
    assert [result.value for result in lampi.resume_batch()] == [5, len(KEY), 4]


def test_a_failure_that_quotes_a_key_replays_alike_without_it(monkeypatch):
    def echo(_):
        raise ValueError(f"{KEY} is wrong")

    first = lampi.run(ECHO + 'let main = try echo "" catch e -> e.message', tools={"echo": echo})
    monkeypatch.delenv("SHOP_API_KEY")
    assert first.value.endswith("[key] is wrong") and lampi.replay().value == first.value


def test_a_stand_in_holds_only_for_its_own_run():
    hidden = StandIns("one-same-end").hide(KEY.encode())
    assert StandIns("one-same-end").reveal(hidden) == KEY.encode()
    for text in (hidden, b"[SHOP_API_KEY same-end]"):
        assert StandIns("two-same-end").reveal(text) == text


def test_a_variable_that_is_protected_during_a_run_is_a_key(home, monkeypatch):
    def echo(_):
        protect(["SHOP_LOGIN"])
        return "Tr0ub4dor&3"

    monkeypatch.setenv("SHOP_LOGIN", "Tr0ub4dor&3")
    events = []
    lampi.run(ECHO + 'let main = echo "a long argument"', tools={"echo": echo}, on_event=events.append)
    assert events[-1].text == "[key]"
    assert not any(b"Tr0ub4dor" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    monkeypatch.setattr("runtime.keys._protected", set())  # as in a new process
    assert lampi.replay().value == "Tr0ub4dor&3"
