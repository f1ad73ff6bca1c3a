"""Runs of format 1 move into the one store, whole, whatever state their folders are in."""

import shutil
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import pytest

import lampi
from runtime.journal import database, store
from runtime.journal.rows import Rows
from tests.helpers import command, report
from tests.released.test_released import RUNS, home  # noqa: F401

FIRST = RUNS[0]["run"]


def connect(run, name="journal.sqlite"):
    return closing(sqlite3.connect(database.home() / run / name, isolation_level=None))


def statuses():
    return {run["run"]: run["status"] for run in report("runs")[1]["runs"]}


def test_every_row_is_copied_byte_for_byte_and_the_folders_go():
    before = {}
    for run in RUNS:
        with connect(run["run"]) as connection:
            before[run["run"]] = connection.execute("select * from entries order by n").fetchall()
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(store.read, [id for id in before for _ in range(3)]))
    assert {id: Rows.find(database.database(), id).all() for id in before} == before
    assert not any(path.is_dir() for path in database.home().iterdir())


def test_a_migration_that_was_cut_off_before_the_folder_went_is_finished():
    shutil.copytree(database.home() / FIRST, "kept")
    rows = store.read(FIRST).rows
    shutil.copytree("kept", database.home() / FIRST)
    assert (store.read(FIRST).rows, len(store.run_ids())) == (rows, len(RUNS))
    assert not (database.home() / FIRST).exists()


def test_a_run_that_the_release_is_still_at_is_left_to_it():
    with connect(FIRST, "lock") as lock:
        lock.executescript("pragma journal_mode = off; begin exclusive")
        assert statuses()[FIRST] == "running"
        with pytest.raises(lampi.LampiError, match="still going on"):
            lampi.resume(FIRST)
    assert statuses()[FIRST] == "stopped"


@pytest.mark.parametrize(
    ("damage", "said"),
    [
        ("update entries set checksum = 0 where n = 2", "damaged"),
        ("delete from entries where n = 1", "damaged"),
        ("delete from entries", "damaged"),
        ("drop table entries", "damaged"),
        ("pragma user_version = 99", "format 99"),
        (None, "damaged"),
    ],
)
def test_a_damaged_run_is_a_clear_error_and_can_be_deleted(damage, said):
    if damage:
        with connect(FIRST) as connection:
            connection.execute(damage)
    else:
        (database.home() / FIRST / "journal.sqlite").write_bytes(b"rubbish" * 1000)
    with pytest.raises(lampi.LampiError, match=said):
        lampi.replay(FIRST)
    assert FIRST in store.run_ids()
    assert command("runs", "--delete", FIRST)[0] == 0
    assert len(store.run_ids()) == len(RUNS) - 1
