"""The one SQLite file of a `LAMPI_HOME`, which a process opens once and keeps open.

Any number of processes may use the file at once. SQLite's write-ahead log lets them read while one writes, and a writer
waits for its turn. Within a process, all threads share one connection under a mutex. So a process has four files open
for the journal, however many runs it has.

A commit is in the system's hands at once, so it survives a crash. To survive a power cut it must also be flushed, which
costs ten times as much. So that is a step of its own, and one flush serves all the commits before it, of any run.

The tables belong to the modules that use them. Each such module declares its own with `tables`.
"""

import atexit
import errno
import os
import sqlite3
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary, finalize

from calculus.diagnostics import LampiError, error
from runtime.journal.later import later
from runtime.journal.locks import Locks
from runtime.journal.overflow import Reserve

FORMAT = 2
APPLICATION = 0x6C616D70
FILE = "journal.sqlite"
_LOCKS = "locks"
_PATIENCE = 60  # seconds that a writer waits for the others
_SCHEMA: list[str] = []
_flush_file = getattr(os, "fdatasync", os.fsync)


def home() -> Path:
    if chosen := os.environ.get("LAMPI_HOME"):
        return _runs_in(chosen if os.path.isabs(chosen) else os.path.abspath(os.path.expanduser(chosen)))
    from platformdirs import user_data_dir

    return _runs_in(user_data_dir("lampi", appauthor=False))


@lru_cache(maxsize=8)
def _runs_in(folder: str) -> Path:
    return Path(os.path.abspath(folder), "runs")


def tables(*statements: str) -> None:
    """Declare tables and indexes, with `create … if not exists`. They are made before the next query."""
    _SCHEMA.extend(statements)


class Database:
    """Get it from `database()`. Its methods raise what SQLite does, so call them inside `explained`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.locks = Locks(folder / _LOCKS)
        finalize(self, self.locks.close).atexit = False
        self.reserve = Reserve(str(folder / "reserve"))
        self._mutex = threading.RLock()
        self._connection: sqlite3.Connection | None = None
        self._declared = 0  # how much of the schema is known to be in the file
        self.commits = 0
        """How many this process has made."""
        self._flushed = self._owed = 0  # so many are on the disk, and so many are soon to be
        self._will_flush = False
        self._write_ahead_log = f"{folder / FILE}-wal"

    def __del__(self) -> None:
        if connection := getattr(self, "_connection", None):
            connection.close()

    def query(self, statement: str, values: Sequence[object] = ()) -> list[Any]:
        with self._mutex:
            return self._connected().execute(statement, values).fetchall()

    def write(self, statement: str, values: Sequence[object] = ()) -> None:
        """One statement, as a commit of its own."""
        with self._mutex:
            self._connected().execute(statement, values)
            self.commits += 1

    @contextmanager
    def transaction(self, flush: bool = False) -> Iterator[sqlite3.Connection]:
        """Several statements as one commit. No other thread or process writes meanwhile."""
        with self._mutex:
            with self._connected() as connection:
                connection.execute("begin immediate")
                yield connection
            self.commits += 1
        if flush:
            self.flush(self.commits)

    def is_flushed(self, commit: int) -> bool:
        return commit <= self._flushed

    def flush(self, commit: int) -> None:
        """Make the commits up to that one survive a power cut. Raises OSError.

        A commit lies in the write-ahead log until SQLite has moved it to the main file and flushed that. SQLite keeps
        no lock on the log, so it is safe to open.
        """
        if self.is_flushed(commit):
            return
        commits = self.commits
        with suppress(FileNotFoundError):  # it has been moved whole
            log = os.open(self._write_ahead_log, os.O_RDWR)
            try:
                _flush_file(log)
            finally:
                os.close(log)
        self._flushed = max(self._flushed, commits)

    def flush_soon(self) -> None:
        """For commits that nothing has to wait for. Mostly a run's next flush comes first."""
        self._owed = self.commits
        if not self._will_flush:
            self._will_flush = True
            later(self.flush_what_is_owed)

    def flush_what_is_owed(self) -> None:
        self._will_flush = False
        with suppress(OSError):  # the next run that has to flush will tell of it
            self.flush(self._owed)

    def compact(self) -> None:
        """Empty the write-ahead log, which holds copies of what has been deleted."""
        self.query("pragma wal_checkpoint(truncate)")

    def before_fork(self) -> None:
        """SQLite's locks do not pass to a child, so no connection may. Each side opens its own when it needs one."""
        self._mutex.acquire()
        if self._connection:
            self._connection.close()
            self._connection = None

    def after_fork(self, in_child: bool) -> None:
        if in_child:
            self.locks.forget()
            self._mutex, self._will_flush = threading.RLock(), False
        else:
            self._mutex.release()

    def _connected(self) -> sqlite3.Connection:
        if self._connection is None:
            self._connection = self._connect()
        while self._declared < len(_SCHEMA):
            self._connection.execute(_SCHEMA[self._declared])
            self._declared += 1
        return self._connection

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self.folder / FILE, _PATIENCE, isolation_level=None, check_same_thread=False)
        try:
            if _format_of(connection) == 0:
                self._set_up(connection)
            if (version := _format_of(connection)) != FORMAT:
                problem = f"the journal in {self.folder} is in format {version}, and this lampi reads format {FORMAT}"
                raise error("config", problem, hint="use the version of lampi that wrote it, or another LAMPI_HOME")
            connection.execute("pragma synchronous = normal")
            connection.execute("pragma secure_delete = on")
            connection.execute("pragma wal_autocheckpoint = 250")  # a log flushes faster once it stops growing
        except BaseException:
            connection.close()
            raise
        return connection

    def _set_up(self, connection: sqlite3.Connection) -> None:
        """One process at a time, since SQLite does not wait for its turn to change the journal's mode."""
        if not self.locks.take(FILE, _PATIENCE):
            raise sqlite3.OperationalError("another process is setting it up")
        try:
            if _format_of(connection) == 0:
                connection.executescript(
                    "pragma page_size = 2048; pragma synchronous = off; pragma auto_vacuum = full;"
                    "pragma journal_mode = wal; pragma synchronous = normal;"
                    f"pragma application_id = {APPLICATION}; pragma user_version = {FORMAT};"
                )
        finally:
            self.locks.release(FILE)


def _format_of(connection: sqlite3.Connection) -> int:
    [version] = connection.execute("pragma user_version").fetchone()
    return int(version)


class _OpenDatabases:
    """The latest stays open. An earlier one does so as long as a run has it."""

    def __init__(self) -> None:
        self._mutex = threading.RLock()
        self._by_file: WeakValueDictionary[tuple[int, ...], Database] = WeakValueDictionary()
        self._latest: Database | None = None
        self._forking: list[Database] = []

    def get(self, folder: Path) -> Database:
        """By the identity of its files, since the folder may have been removed or have another name too."""
        with self._mutex:
            identity = _identity(folder, FILE) + _identity(folder, _LOCKS)
            self._latest = self._by_file[identity] = self._by_file.get(identity) or Database(folder)
            return self._latest

    def flush(self) -> None:
        for each in list(self._by_file.values()):
            each.flush_what_is_owed()

    def before_fork(self) -> None:
        self._mutex.acquire()
        self._forking = list(self._by_file.values())
        for each in self._forking:
            each.before_fork()

    def after_fork(self, in_child: bool) -> None:
        while self._forking:
            self._forking.pop().after_fork(in_child)
        if in_child:
            self._mutex = threading.RLock()
        else:
            self._mutex.release()


def _identity(folder: Path, name: str) -> tuple[int, int]:
    """The file is made if it is missing. One that exists is not opened, which could drop this process's locks."""
    try:
        found = os.stat(f"{folder}/{name}")
    except FileNotFoundError:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with suppress(FileExistsError):
            (folder / name).touch(0o600, exist_ok=False)
        found = os.stat(folder / name)
    return found.st_dev, found.st_ino


_OPEN = _OpenDatabases()
atexit.register(_OPEN.flush)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_OPEN.before_fork,
        after_in_parent=lambda: _OPEN.after_fork(in_child=False),
        after_in_child=lambda: _OPEN.after_fork(in_child=True),
    )


def database() -> Database:
    """That of `LAMPI_HOME`. It is made if there is none."""
    return _OPEN.get(home())


@contextmanager
def explained(what: str) -> Iterator[None]:
    """Turn trouble with the disk, or with what is on it, into a LampiError. `what` is such as "run 2026…"."""
    try:
        yield
    except (OSError, sqlite3.OperationalError) as problem:
        hint = "set LAMPI_HOME to a folder with room that you can write to, or run with `--no-journal`"
        kind = "disk" if _is_want_of_room(problem) else "config"
        raise error(kind, f"cannot use the journal of {what} in {home()}: {problem}", hint=hint) from None
    except sqlite3.Error as problem:
        hint = f"`.recover` in the `sqlite3` program saves what is left of {home() / FILE}"
        raise error("config", f"the journal of {what} is damaged: {problem}", hint=hint) from None
    except (ValueError, LookupError, TypeError, ArithmeticError) as problem:
        raise error("config", f"the journal of {what} is damaged: {problem}") from None


def still_going_on(what: str, here: bool = False) -> LampiError:
    if here:
        hint = "wait for it; if it is a stream that you have left, await its `aclose()`"
        return error("config", f"the {what} is still going on in this process", hint=hint)
    return error("config", f"the {what} is still going on in another process", hint="wait for it, or stop it first")


def _is_want_of_room(problem: OSError | sqlite3.OperationalError) -> bool:
    if isinstance(problem, OSError):
        return problem.errno in (errno.ENOSPC, errno.EDQUOT)
    return getattr(problem, "sqlite_errorname", "").startswith(("SQLITE_FULL", "SQLITE_IOERR"))
