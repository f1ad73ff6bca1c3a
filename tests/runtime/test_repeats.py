"""Ordinary sequences of runs, forks and decisions, in which no refund may be paid twice unasked."""

import json

import pytest

import lampi
from lampi import LampiError

PAY = 'tool refund : Text -> Text { python: "repeats_shop:refund" }\nlet main row = refund row.Order'
GUARDED = 'tool refund : Text -> Text { python: "repeats_shop:refund", approval: true }\n'
SHOP = """
import os
def refund(order):
    with open("paid", "a") as paid:
        print(order, file=paid)
    if os.path.exists("broken"):
        raise OSError("the line went dead")
    return f"refunded {order}"
"""
ANN, BBO, BOB = {"Order": "A1", "Name": "Ann"}, {"Order": "B2", "Name": "Bbo"}, {"Order": "B2", "Name": "Bob"}


@pytest.fixture(autouse=True)
def paid(write):
    write("repeats_shop.py", SHOP)
    write("pay.lampi", PAY)
    write("in.csv", "Order,Name\nA1,Ann\nB2,Bbo\n")
    path = write("paid", "")
    return lambda: sorted(path.read_text().split())


def program(write, source=PAY):
    return lampi.load(write("p.lampi", source))


def waits(*results):
    return [(call.argument, call.reason) for result in results for call in result.pending]


@pytest.mark.parametrize("input", [["--inputs", "in.csv"], ["--input-json", json.dumps(ANN)]])
def test_last_passes_over_a_simulation(cli, paid, input):
    def newest():
        listed = cli("runs", "--json").report
        return max(each["batch"] for each in listed["batches"]) if listed["batches"] else lampi.recording("last").id

    cli("run", "pay.lampi", *input)
    real, once = newest(), paid()
    cli("run", "pay.lampi", *input, "--simulate")
    forked = cli("run", "pay.lampi", *input, "--fork", "last")
    assert (forked.exit_code, paid()) == (0, once) and f"forking {real}\n" in forked.stderr


def test_so_it_does_in_python(write, paid):
    pay = program(write)
    lampi.run(pay, ANN)
    lampi.run(pay, ANN, simulate=True, journal=True)
    assert lampi.run(pay, ANN, fork="last").ok and paid() == ["A1"]


def test_a_simulation_that_really_paid_is_not_passed_over(write, paid):
    lampi.run("let main = 1")
    lampi.run(program(write), ANN, simulate=True, real_tools=True, journal=True)
    assert lampi.run(program(write), ANN, fork="last").ok and paid() == ["A1"]


def test_one_run_does_not_take_the_last_line_of_a_batch_for_the_last_run(write, paid):
    lampi.batch(program(write), [ANN, BOB])
    with pytest.raises(LampiError, match="is a batch"):
        lampi.run(program(write), ANN, fork="last")
    assert paid() == ["A1", "B2"]


def test_the_user_is_told_if_last_ran_another_file(cli, write):
    cli("run", write("other.lampi", "let main = 1").name)
    assert "ran other.lampi and not pay.lampi" in cli("run", "pay.lampi", "--inputs", "in.csv", "--fork", "last").stderr


def test_a_bare_approval_of_a_batch_passes_over_an_unknown_outcome(cli, write, paid):
    _, bob = lampi.batch(program(write, GUARDED + "let main row = refund row.Order"), [ANN, BOB])
    broken = write("broken", "")
    cli("resume", "--approve", "--only", bob.pending[0].id)
    broken.unlink()
    told = cli("resume").stderr
    assert "line 1: 1 call for approval" in told and "line 2: 1 call that may repeat a change" in told
    assert (cli("resume", "--approve").exit_code, paid()) == (3, ["A1", "B2"])
    assert (cli("resume", "--approve").exit_code, paid()) == (0, ["A1", "B2", "B2"])


@pytest.mark.parametrize("other", ['refund "A1"', 'person "A1"'])
def test_a_bare_approval_of_a_run_passes_over_an_unknown_outcome(write, paid, other):
    source = f'{GUARDED}tool person : Text -> Text {{ human: true }}\nlet main = (refund "B2" | {other})'
    first = lampi.run(program(write, source))
    broken = write("broken", "")
    lampi.resume(first.run, approve=True, only=first.pending[0].id)
    broken.unlink()
    assert ("B2", "unknown") in waits(lampi.resume(first.run))
    if "person" in other:
        with pytest.raises(LampiError, match="may repeat a change"):
            lampi.resume(first.run, approve=True)
    else:
        assert waits(lampi.resume(first.run, approve=True)) == [("B2", "unknown")]
    assert paid().count("B2") == 1
    lampi.resume(first.run, approve=True, only=first.pending[0].id)
    assert paid().count("B2") == 2


@pytest.mark.parametrize("rows", ["Order,Name\nA1,Ann\nB2,Bob\n", "Order,Name,Checked\nA1,Ann,\nB2,Bbo,\n"])
def test_an_edited_row_waits_and_can_have_its_earlier_result(cli, write, paid, rows):
    cli("run", "pay.lampi", "--inputs", "in.csv")
    forked = cli("run", "pay.lampi", "--inputs", write("in.csv", rows), "--fork", "last")
    assert forked.exit_code == 3 and "would repeat a change" in forked.stderr
    values = [json.loads(line)["value"] for line in cli("resume", "--decline").stdout.splitlines()]
    assert values == ["refunded A1", "refunded B2"]
    assert (cli("run", "pay.lampi", "--inputs", "in.csv", "--fork", "last").exit_code, paid()) == (0, ["A1", "B2"])


def test_an_edited_row_still_waits_in_a_later_fork_and_when_the_first_batch_is_deleted(cli, write, paid):
    pay = program(write)
    [first] = lampi.batch(pay, [BBO])
    lampi.batch(pay, [BOB], fork="last")
    assert cli("runs", "--delete", first.batch).exit_code == 0
    for row in BOB, {**BOB, "Name": "Robert"}:
        assert waits(*lampi.batch(pay, [row], fork="last")) == [("B2", "unknown")]
    assert paid() == ["B2"]
    assert lampi.resume_batch(approve=True)[0].ok and paid() == ["B2", "B2"]


def test_a_batch_does_not_repeat_what_its_fork_did_for_an_edited_row(write, paid):
    guarded = program(write, GUARDED + "let main row = refund row.Order")
    [first] = lampi.batch(guarded, [BBO])
    lampi.batch(guarded, [BOB], fork="last", approve=lambda _: True)
    assert (waits(*lampi.resume_batch(first.batch, approve=True)), paid()) == ([("B2", "unknown")], ["B2"])


@pytest.mark.parametrize("journal", [True, False])
@pytest.mark.parametrize("after_one_run", [True, False])
def test_an_edited_row_waits_however_its_batches_began(write, paid, journal, after_one_run):
    pay = program(write)
    lampi.batch(pay, [ANN, BBO], fork=lampi.run(pay, BBO).run if after_one_run else None)
    lampi.batch(pay, [ANN, BBO, BOB], fork="last", simulate=True, journal=True)
    assert waits(*lampi.batch(pay, [ANN, BOB], fork="last", journal=journal)) == [("B2", "unknown")]
    assert paid() == ["A1", "B2"]


def test_rows_that_are_added_and_changes_that_are_new_just_run(write, paid):
    pay = program(write)
    lampi.batch(pay, [ANN, BBO])
    assert all(result.ok for result in lampi.batch(pay, [ANN, BBO, BOB], fork="last"))
    assert all(result.ok for result in lampi.batch(pay, [{**ANN, "Order": "C3"}], fork="last"))
    assert paid() == ["A1", "B2", "B2", "C3"]
