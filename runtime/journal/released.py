"""Journal format 1, in which each run had a folder beside today's database, with a SQLite file and a lock.

Its rows are today's rows, with the same checksums. So a run is migrated by copying them, byte for byte.
"""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from calculus.diagnostics import error
from runtime.journal.database import APPLICATION, FORMAT, still_going_on


def rows_in(folder: Path) -> list[tuple[int, int, bytes]]:
    """The number, checksum and data of each."""
    path = folder / "journal.sqlite"
    if not path.exists():
        raise ValueError("its file is missing")
    try:
        with closing(_connect(path)) as connection:
            [application] = connection.execute("pragma application_id").fetchone()
            [version] = connection.execute("pragma user_version").fetchone()
            if application != APPLICATION:
                raise ValueError("it holds no run")
            if version != 1:
                problem = f"the run {folder.name} is in journal format {version}, and this lampi reads 1 and {FORMAT}"
                raise error("config", problem, hint="use the version of lampi that recorded it")
            return connection.execute("select n, checksum, data from entries order by n").fetchall()
    except sqlite3.DatabaseError as problem:
        if problem.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            raise ValueError(problem) from None  # the damage is to this run alone
        raise


def is_going_on(folder: Path) -> bool:
    """Whether lampi 0.1.0 is at work on the run."""
    lock = _take_lock(folder)
    if lock:
        lock.close()
    return lock is None


@contextmanager
def then_removed(folder: Path) -> Iterator[None]:
    """Keep lampi 0.1.0 away from a run, and remove its folder if the block ends well."""
    from shutil import rmtree

    lock = _take_lock(folder)
    if lock is None:
        raise still_going_on(f"run {folder.name}")
    with closing(lock):
        yield
        (folder / "journal.sqlite").unlink(missing_ok=True)
    rmtree(folder)


def _take_lock(folder: Path) -> sqlite3.Connection | None:
    path = folder / "lock"
    if not path.exists():
        path.touch(0o600)
    connection = _connect(path)
    try:
        connection.executescript("pragma journal_mode = off; begin exclusive")
    except sqlite3.OperationalError as problem:
        connection.close()
        if problem.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return None
    return connection


def _connect(path: Path) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?mode=rw", timeout=0.5, isolation_level=None, uri=True)
