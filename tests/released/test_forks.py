"""Forks of released runs, which claimed no changes and recorded neither versions nor what they inherited."""

import lampi
from runtime.journal import store
from tests.released.record import CHAT, SHOP, TOOLS, TOPIC, reply
from tests.released.test_released import RUNS, home  # noqa: F401

BY_NAME = {run["name"]: run for run in RUNS}
MAILED = BY_NAME["call waiting for approval"]["run"]


def test_a_change_of_a_released_run_is_reused_with_a_note_or_asked_about():
    mails = []
    tools = {**TOOLS, "mail": lambda text: mails.append(text) or "sent"}
    same = lampi.run(SHOP + "let main x = mail x", TOPIC, tools=tools, fork=MAILED)
    assert (same.value, "an edit would not be noticed" in same.notes[0]) == ("sent", True)
    later = lampi.run(SHOP + 'let main x = mail "new"; mail x', TOPIC, tools=tools, fork=MAILED)
    assert ([call.argument for call in later.pending], mails) == ([TOPIC], ["new"])


def test_a_fork_of_a_released_fork_has_the_answers_of_both(serve):
    server, fork = serve(reply), BY_NAME["a fork"]
    assert lampi.run(CHAT % "round_robin", TOPIC, fork=fork["run"]).value == fork["value"]
    assert len(server.requests) == fork["calls"] - fork["paid"] - RUNS[0]["paid"]


def test_where_the_earlier_run_of_a_released_fork_is_deleted_every_change_is_asked_about():
    store.delete(RUNS[0]["run"])
    forked = lampi.run(SHOP + 'let main = mail "x"', tools=TOOLS, fork=BY_NAME["a fork"]["run"])
    assert [call.reason for call in forked.pending] == ["unknown"]
