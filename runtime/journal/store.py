"""Runs on disk. Each has a folder, private to the user, with a SQLite journal and a lock.

Row 0 of a journal is the header. Each later row holds the records that were saved together, and has a checksum. Rows
are only ever added, by the one `Journal` that holds the run's lock, and anyone may read them meanwhile. No key of the
environment is written: a stand-in takes its place.
"""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from calculus.diagnostics import LampiError, error
from cek.requests import Cost
from runtime.journal import codec
from runtime.journal.header import Header
from runtime.journal.history import History
from runtime.journal.packer import Packer, json_bytes
from runtime.journal.records import Begun, Paid, Record, Sent
from runtime.keys import secrets

FORMAT = 1
ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_APPLICATION = 0x6C616D70


def home() -> Path:
    if chosen := os.environ.get("LAMPI_HOME"):
        return Path(chosen).expanduser().absolute() / "runs"
    from platformdirs import user_data_path

    return user_data_path("lampi", appauthor=False) / "runs"


def new_id() -> str:
    """Ids sort by time."""
    seconds, micros = divmod(time.time_ns() // 1000, 10**6)
    return f"{time.strftime('%Y%m%d-%H%M%S', time.gmtime(seconds))}-{micros:05x}{os.urandom(2).hex()[:3]}"


def run_ids() -> list[str]:
    """Oldest first."""
    with _explained("runs"):
        return sorted(filter(ID.fullmatch, os.listdir(home()))) if home().exists() else []


def find(name: str) -> str:
    """The run that an id, one of its ends or `last` stands for."""
    if ID.fullmatch(name) and (home() / name).is_dir():
        return name
    ids = run_ids()
    found = [id for id in ids if name and (id.startswith(name) or id.endswith(name))]
    if name == "last":
        found = ids[-1:]
    if len(found) != 1:
        problem = f"`{name}` fits {len(found)} runs" if found else f"there is no run `{name}` in {home()}"
        raise error("config", problem, hint="`lampi runs` lists them")
    return found[0]


@contextmanager
def _explained(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, sqlite3.OperationalError) as problem:
        raise _unusable(what, problem) from None
    except (sqlite3.Error, ValueError, LookupError, TypeError, ArithmeticError) as problem:
        raise error("config", f"the journal of {what} is damaged: {problem}") from None


def _unusable(what: str, problem: Exception) -> LampiError:
    hint = "set LAMPI_HOME to a folder with room that you can write to, or run with `--no-journal`"
    return error("config", f"cannot use the journal of {what} in {home()}: {problem}", hint=hint)


def _connect(path: Path, timeout: float = 5) -> sqlite3.Connection:
    uri = f"{path.as_uri()}?mode=rw"
    return sqlite3.connect(uri, timeout=timeout, isolation_level=None, check_same_thread=False, uri=True)


def _lock(id: str, timeout: float = 0.5) -> sqlite3.Connection | None:
    """The lock lasts until the connection is closed or its process dies."""
    path = home() / id / "lock"
    if not path.exists():  # closing any other handle on the file would drop this process's lock
        path.touch(0o600)
    connection = _connect(path, timeout)
    try:
        connection.executescript("pragma journal_mode = off; begin exclusive")
    except sqlite3.OperationalError as problem:
        connection.close()
        if problem.sqlite_errorcode != sqlite3.SQLITE_BUSY:
            raise
        return None
    return connection


def _own(id: str) -> sqlite3.Connection:
    if lock := _lock(id):
        return lock
    raise error("config", f"the run {id} is still going on in another process", hint="wait for it, or stop it first")


def _stand_ins(id: str) -> dict[bytes, bytes]:
    """Each key as it would stand in a row, and what is written in its place. No model can guess the latter."""
    return {_as_in_a_row(key): _as_in_a_row(f"[{name} {id[-8:]}]") for key, name in secrets().items()}


def _as_in_a_row(text: str) -> bytes:
    return json_bytes(text)[1:-1]


def _rows(id: str, choice: str = "order by n") -> Iterator[tuple[int, bytes]]:
    path = home() / id / "journal.sqlite"
    if not path.exists():
        raise ValueError("its file is missing")
    with closing(_connect(path)) as connection:
        [application] = connection.execute("pragma application_id").fetchone()
        [version] = connection.execute("pragma user_version").fetchone()
        if application != _APPLICATION:
            raise ValueError("it holds no run")
        if version != FORMAT:
            problem = f"the run {id} is in journal format {version}, and this lampi reads format {FORMAT}"
            raise error("config", problem, hint="use the version of lampi that recorded it")
        for number, checksum, data in connection.execute(f"select n, checksum, data from entries {choice}"):
            if crc32(data, number) != checksum:
                raise ValueError(f"entry {number} does not match its checksum")
            yield number, data


class Contents(NamedTuple):
    header: Header
    history: History
    rows: int


def read(id: str, with_keys: bool = False, packer: Packer | None = None) -> Contents:
    """A run as it stands. It may still be going on.

    To go on with a run, `with_keys` puts the environment's keys back where the program itself handled one.
    """
    stand_ins = _stand_ins(id) if with_keys else {}
    end_of_a_stand_in = f" {id[-8:]}]".encode()
    packer = packer or Packer()
    header, history = None, History()
    count, masked = 0, False
    with _explained(f"run {id}"):
        for number, row in _rows(id):
            if number != count:
                raise ValueError(f"entry {count} is missing")
            count += 1
            if end_of_a_stand_in in row:
                masked = True
                for key, stand_in in stand_ins.items():
                    row = row.replace(stand_in, key)
            data = packer.unpack(json.loads(row))
            if header is None:
                header = Header.from_data(data)
            else:
                for record in codec.decode_row(data):
                    history.add(record)
        if header is None:
            raise ValueError("it holds no run")
    if masked:  # requests may now differ by a key
        for done in history.dones:
            done.mark = None
    return Contents(header, history, count)


def header_of(id: str) -> Header:
    with _explained(f"run {id}"):
        for _, row in _rows(id, "where n = 0"):
            return Header.from_data(Packer().unpack(json.loads(row)))
        raise ValueError("it holds no run")


class Journal:
    """The right to add to a run. Only one process or thread has it at a time."""

    def __init__(self, id: str, lock: sqlite3.Connection, simulated: bool, packer: Packer, rows: int) -> None:
        self.id = id
        self._lock, self._packer, self._rows = lock, packer, rows
        self._stand_ins = _stand_ins(id)
        self._broken = False
        self._connection = _connect(home() / id / "journal.sqlite")
        self._usual_sync = self._sync = "off" if simulated else "normal"
        self._connection.execute(f"pragma synchronous = {self._sync}")
        self._connection.execute("pragma wal_autocheckpoint = 250")  # a log flushes faster once it stops growing

    @staticmethod
    def create(id: str, header: Header) -> "Journal":
        with _explained("a new run"):
            home().mkdir(0o700, parents=True, exist_ok=True)
            (home() / id).mkdir(0o700)
            (home() / id / "journal.sqlite").touch(0o600)
            journal = Journal(id, _own(id), header.simulated, Packer(), 0)
            journal._connection.executescript(
                "pragma page_size = 2048; pragma journal_mode = wal; begin;"
                f"pragma application_id = {_APPLICATION}; pragma user_version = {FORMAT};"
                "create table entries (n integer primary key, checksum integer not null, data blob not null);"
            )
            journal._add(header.to_data())
            journal._connection.execute("commit")
        return journal

    @staticmethod
    def reopen(id: str) -> tuple["Journal", Header, History]:
        with _explained(f"run {id}"):
            lock, packer = _own(id), Packer()
            try:
                header, history, rows = read(id, with_keys=True, packer=packer)
                packer.catch_up()
                return Journal(id, lock, header.simulated, packer, rows), header, history
            except BaseException:
                lock.close()
                raise

    def store(self, records: list[Record]) -> None:
        """After a write that failed, later rows could refer to texts that were lost, so none is added."""
        if self._broken:
            return
        self._broken = True  # until the write is known to be whole
        try:
            sync = "full" if any(map(_must_survive_a_power_cut, records)) else self._usual_sync
            if sync != self._sync:
                self._sync = sync
                self._connection.execute(f"pragma synchronous = {sync}")
            self._add(codec.encode_row(records))
        except sqlite3.Error as problem:
            raise _unusable(f"run {self.id}", problem) from None
        self._broken = False

    def _add(self, data: object) -> None:
        row = json_bytes(self._packer.pack(data))
        for key, stand_in in self._stand_ins.items():
            row = row.replace(key, stand_in)
        self._connection.execute("insert into entries values (?, ?, ?)", (self._rows, crc32(row, self._rows), row))
        self._rows += 1

    def close(self) -> None:
        self._connection.close()
        self._lock.close()


def _must_survive_a_power_cut(record: Record) -> bool:
    """Every record survives a crash. One about money or a change to the world is also flushed to the disk."""
    if isinstance(record, Paid):
        return record.cost.usd != 0
    return isinstance(record, (Sent, Begun))


class Summary(NamedTuple):
    id: str
    status: str
    """That of its last end; or `running`, `crashed` or `damaged`."""
    program: str = ""
    simulated: bool = False
    cost: Cost = Cost()


def summary(id: str) -> Summary:
    try:
        with _explained(f"run {id}"):
            header = header_of(id)
            status, cost = _status_and_cost(id)
    except LampiError:
        return Summary(id, "damaged")
    return Summary(id, status, header.program.name, header.simulated, cost)


def _status_and_cost(id: str) -> tuple[str, Cost]:
    for _, last_row in _rows(id, "where n > 0 order by n desc limit 1"):
        if ended := codec.status_and_cost(json.loads(last_row)):
            return ended
    lock = _lock(id, timeout=0)
    if lock:
        lock.close()
    return "crashed" if lock else "running", read(id).history.cost


def delete(id: str) -> None:
    from shutil import rmtree

    with _explained(f"run {id}"):
        with closing(_own(id)):
            (home() / id / "journal.sqlite").unlink(missing_ok=True)
        rmtree(home() / id)
