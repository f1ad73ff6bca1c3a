"""The calls that a model wants in one turn run together, and mean what they would in order."""

from random import Random

import pytest

import lampi
from calculus.program import load
from cek.machine import Machine
from cek.requests import Answer, Ask, Fault, message
from cek.simulation import finish
from tests.machine.test_overlap import name

HEAD = r"""
agent a {} agent bad {} agent down {}
tool look : Text -> Text { python: "x:look", readonly: true }
tool save : Text -> Text { python: "x:save" }
tool risky : Text -> Text { python: "x:risky", approval: true }
agent finder { tools: [look] } agent keeper { tools: [save] }
shared log = ""
let hidden = \x. (tool secret : Text -> Text { python: "x:save" }) x
tool ask : Text -> Text { run: a }
tool find : Text -> Text { run: \_. finder "look" }
tool keep : Text -> Text { run: \_. keeper "save" }
tool sly : Text -> Text { run: \x. hidden (a x) }
tool note : Text -> Text { run: \x. let said = a x in write log (read log ++ x); a (read log ++ said) }
tool refuse : Text -> Text { run: \x. write log "tried"; bad x }
tool outage : Text -> Text { run: down }
tool stuck : Text -> Text { run: \_. nu never. never?(x). x }
tool huge : Text -> Text { run: \x. write log x; (write log "!" | 1e300 * 1e300); x }
agent lead { tools: [look, save, risky, ask, find, keep, sly, note, refuse, outage, stuck, huge] }
let main = """


def answer(request):
    """An agent with tools uses those that its message names, and then says all that it was told."""
    if not isinstance(request, Ask):
        return Answer(f"{request.id} {request.argument}")
    if name(request) in ("bad", "down"):
        return Fault("refused" if name(request) == "bad" else "provider", "no")
    if request.agent.tools and len(request.messages) == 1:
        wanted = enumerate(request.messages[0]["text"].split())
        uses = [{"id": str(n), "name": tool, "arguments": f'{{"input": "{n}"}}'} for n, tool in wanted]
        return Answer(message=message("assistant", "", uses))
    return Answer(f"{request.id} {[said['text'] for said in request.messages]}")


@pytest.mark.parametrize(
    ("wanted", "expected"),
    [
        ("ask ask ask", ["a a a"]),
        ("look look ask", ["a look look"]),
        ("find find", ["finder finder", "look look", "finder finder"]),
        ("look save look ask", ["a look", "save", "look"]),
        ("keep find", ["finder keeper", "save", "keeper", "look", "finder"]),
        ("find keep", ["finder keeper", "look", "finder", "save", "keeper"]),
        ("sly look", ["a", "secret", "look"]),
        ("ask risky ask", ["a a", "risky"]),
        ("note note", ["a a", "a", "a"]),
    ],
)
def test_the_calls_in_flight_together(wanted, expected):
    machine, found = Machine(load(f'{HEAD} lead "{wanted}"').term(), overlap=True), []
    out = machine.advance()
    while out:
        found.append(" ".join(sorted(map(name, out))))
        calls, out = out, []
        for request in calls:
            machine.complete(request.id, answer(request))
            out += machine.advance()
    assert (machine.outcome.status, found) == ("ok", ["lead", *expected, "lead"])


@pytest.mark.parametrize(
    "body",
    [
        'lead "note note refuse note"',
        'lead "keep find save look sly nobody keep"',
        'lead "note outage note save"',
        'try lead "save outage keep" catch e -> a e.kind',
        'bad 0; lead "note save"',
        '(lead "find keep note" | lead "find ask")',
        'lead "note huge save"',
        'lead "outage huge"',
        'lead "ask stuck stuck save"',
        'try timeout 5 (\\_. lead "note stuck save") catch e -> e.kind',
    ],
)
def test_they_end_as_they_would_in_order(body):
    term = load(HEAD + body).term()

    def seen(**options):
        machine, requests = Machine(term, overlap=bool(options)), []
        machine.observer = lambda what, _, *more: what == "request" and requests.append(more[0])
        outcome = finish(machine, answer, **options)
        changes = [request.id for request in requests if hasattr(request, "tool") and not request.tool.readonly]
        return outcome.status, outcome.value, outcome.error, machine.store(), changes

    plain = seen()
    for seed in range(15):
        assert seen(choose=Random(seed).randrange, hasty=True) == plain


def test_an_outage_in_a_sub_agent_is_not_told_to_the_model():
    machine = Machine(load(f'{HEAD} lead "refuse outage"').term())
    assert finish(machine, answer).error.kind == "provider"


def test_calls_of_one_turn_that_share_a_cell_are_no_race():
    source = r"""
    shared count = 0
    tool add : () -> Int { run: \_. write count (read count + 1); read count }
    agent lead { tools: [add], max_tool_calls: 3 }
    let main = lead "go"; assert (read count <= 3)"""
    assert lampi.check(source).confluent
    assert lampi.verify(source).verdict == "confluent"
