"""Runs on disk. Each has a folder, private to the user, with a SQLite journal and a lock.

A row of the journal is the JSON of the records that were saved together, with a checksum. The first row holds the
program and its options. A `paid` and the `done` that follows it, which most rows are, are written as one record.
"""

import json
import os
import re
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from hashlib import blake2b
from pathlib import Path
from typing import NamedTuple
from zlib import crc32

from calculus.diagnostics import LampiError, error
from cek.requests import Cost, Data
from runtime.journal.records import History, Record, cost_from_data, cost_to_data
from runtime.keys import secrets

FORMAT = 1
_APPLICATION = 0x6C616D70
ID = re.compile(r"\d{8}-\d{6}-[0-9a-f]{8}")
_JOINED = 0
_NO_COST = cost_to_data(Cost())[1:]
"""All but the number of calls."""
_HUGE = 2**1000
_SHARED_FROM = 40  # characters
_ENCODE = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), check_circular=False).encode


class Packer:
    """Turns data into JSON and back. Tuples stay tuples, and a long text is written once and then referred to."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._texts: list[str] = []

    def pack(self, data: Data) -> Data:
        kind = type(data)
        if kind is str:
            if len(data) < _SHARED_FROM:
                return data
            count = len(self._numbers)
            digest = blake2b(data.encode(errors="surrogatepass"), digest_size=16).digest()
            number = self._numbers.setdefault(digest, count)
            return {"+": data} if number == count else {"#": number}
        if kind is list:
            return [item if type(item) is int and -_HUGE < item < _HUGE else self.pack(item) for item in data]
        if kind is tuple:
            return {"(": [self.pack(item) for item in data]}
        if kind is dict:
            fields = {name: self.pack(item) for name, item in data.items()}
            return {"{": fields} if len(fields) == 1 else fields
        return {"x": hex(data)} if kind is int and not -_HUGE < data < _HUGE else data

    def unpack(self, data: Data) -> Data:
        if type(data) is list:
            return [self.unpack(item) for item in data]
        if type(data) is not dict:
            return data
        if len(data) == 1:
            [(tag, data)] = data.items()
            if tag == "+":
                self._texts.append(data)
                return data
            if tag != "{":
                return self._texts[data] if tag == "#" else int(data, 16) if tag == "x" else tuple(self.unpack(data))
        return {name: self.unpack(item) for name, item in data.items()}

    def catch_up(self) -> None:
        """Get ready to pack after what has been unpacked."""
        for number, text in enumerate(self._texts):
            digest = blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
            self._numbers[digest if digest not in self._numbers else b"%d" % number] = number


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
    found = ids[-1:] if name == "last" else [id for id in ids if name and (id.startswith(name) or id.endswith(name))]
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
    return {_bytes(key)[1:-1]: _bytes(f"[{name} {id[-8:]}]")[1:-1] for key, name in secrets().items()}


def _bytes(data: Data) -> bytes:
    return _ENCODE(data).encode(errors="surrogatepass")


def _rows(id: str, choice: str = "order by n") -> Iterator[tuple[int, bytes]]:
    path = home() / id / "journal.sqlite"
    if not path.exists():
        raise ValueError("its file is missing")
    with closing(_connect(path)) as connection:
        marks = [connection.execute(f"pragma {name}").fetchone()[0] for name in ("application_id", "user_version")]
        if marks[0] != _APPLICATION:
            raise ValueError("it holds no run")
        if marks[1] != FORMAT:
            problem = f"the run {id} is in journal format {marks[1]}, and this lampi reads format {FORMAT}"
            raise error("config", problem, hint="use the version of lampi that recorded it")
        for number, checksum, data in connection.execute(f"select n, checksum, data from entries {choice}"):
            if crc32(data, number) != checksum:
                raise ValueError(f"entry {number} does not match its checksum")
            yield number, data


def read(id: str, with_keys: bool = False, packer: Packer | None = None) -> tuple[dict[str, Data], History, int]:
    """A run's header, its history and its number of rows. The run may still be going on.

    To go on with a run, `with_keys` puts the environment's keys back where the program itself handled one.
    """
    stand_ins, ending, altered = _stand_ins(id) if with_keys else {}, f" {id[-8:]}]".encode(), False
    packer, history, header, count = packer or Packer(), History(), None, 0
    with _explained(f"run {id}"):
        for count, (number, row) in enumerate(_rows(id), start=1):
            if number != count - 1:
                raise ValueError(f"entry {count - 1} is missing")
            if ending in row:
                altered = True
                for key, stand_in in stand_ins.items():
                    row = row.replace(stand_in, key)
            data = packer.unpack(json.loads(row))
            if header is None:
                header = data
            else:
                for record in _apart(data):
                    history.add(record)
        if altered:  # requests may now differ by a key
            history.dones = [done._replace(mark=None) for done in history.dones]
        if header is None:
            raise ValueError("it holds no run")
    return header, history, count


class Journal:
    """The right to add to a run. Only one process or thread has it at a time."""

    def __init__(self, id: str, lock: sqlite3.Connection, simulated: bool, packer: Packer, rows: int) -> None:
        self.id, self._lock, self._packer, self._rows = id, lock, packer, rows
        self._stand_ins = _stand_ins(id)
        self._broken: LampiError | None = None
        self._connection = _connect(home() / id / "journal.sqlite")
        self._usual_care = self._care = "off" if simulated else "normal"
        self._connection.execute(f"pragma synchronous = {self._care}")
        self._connection.execute("pragma wal_autocheckpoint = 250")  # a log flushes faster once it stops growing

    @staticmethod
    def create(header: dict[str, Data], id: str | None = None) -> "Journal":
        """The header holds `sources`, `folder` and `options`, and may hold `fork`."""
        id = id or new_id()
        with _explained("a new run"):
            home().mkdir(0o700, parents=True, exist_ok=True)
            (home() / id).mkdir(0o700)
            (home() / id / "journal.sqlite").touch(0o600)
            journal = Journal(id, _own(id), header["options"]["simulate"], Packer(), 0)
            journal._connection.executescript(
                "pragma page_size = 2048; pragma journal_mode = wal; begin;"
                f"pragma application_id = {_APPLICATION}; pragma user_version = {FORMAT};"
                "create table entries (n integer primary key, checksum integer not null, data blob not null);"
            )
            journal._add(header)
            journal._connection.execute("commit")
        return journal

    @staticmethod
    def reopen(id: str) -> tuple["Journal", dict[str, Data], History]:
        with _explained(f"run {id}"):
            lock, packer = _own(id), Packer()
            try:
                header, history, rows = read(id, True, packer)
                packer.catch_up()
                return Journal(id, lock, header["options"]["simulate"], packer, rows), header, history
            except BaseException:
                lock.close()
                raise

    def store(self, records: list[Record]) -> None:
        """After a write that failed, later rows could refer to texts that were lost, so none is added."""
        if self._broken is None:
            self._broken = error("interrupted", "a write to the journal was interrupted")
            try:
                care = "full" if any(map(_is_grave, records)) else self._usual_care
                if care != self._care:
                    self._care = care
                    self._connection.execute(f"pragma synchronous = {care}")
                self._add(_joined(records))
            except sqlite3.Error as problem:
                self._broken = _unusable(f"run {self.id}", problem)
                raise self._broken from None
            self._broken = None

    def _add(self, data: Data) -> None:
        row = _bytes(self._packer.pack(data))
        for key, stand_in in self._stand_ins.items():
            row = row.replace(key, stand_in)
        self._connection.execute("insert into entries values (?, ?, ?)", (self._rows, crc32(row, self._rows), row))
        self._rows += 1

    def close(self) -> None:
        self._connection.close()
        self._lock.close()


def _joined(records: list[Record]) -> list[Record]:
    row: list[Record] = []
    for record in records:
        if row and record[0] == "done" and record[3] is None and row[-1][:2] == ["paid", record[1]]:
            cost = row[-1][2]
            row[-1] = [_JOINED, record[1], cost[0] if cost[1:] == _NO_COST else cost, record[2], record[4]]
        else:
            row.append(record)
    return row


def _apart(row: list[Record]) -> Iterator[Record]:
    for record in row:
        if record[0] == _JOINED:
            _, id, cost, mark, completion = record
            yield ["paid", id, [cost, *_NO_COST] if type(cost) is int else cost]
            yield ["done", id, mark, None, completion]
        else:
            yield record


def _is_grave(record: Record) -> bool:
    """Every record survives a crash. One about money or a change to the world is also flushed against a power cut."""
    return record[0] in ("sent", "begun") or (record[0] == "paid" and record[2][3] != "0")


class Summary(NamedTuple):
    id: str
    status: str
    """That of its last end; or `running`, `crashed` or `damaged`."""
    program: str = ""
    simulated: bool = False
    cost: Cost = Cost()


def header_of(id: str) -> dict[str, Data]:
    with _explained(f"run {id}"):
        header: dict[str, Data] = Packer().unpack(json.loads(next(_rows(id, "where n = 0"), (0, b"{}"))[1]))
    return header


def summary(id: str) -> Summary:
    try:
        with _explained(f"run {id}"):
            header = header_of(id)
            last = json.loads(next(_rows(id, "where n > 0 order by n desc limit 1"), (0, b"[[0]]"))[1])[-1]
            if last[0] == "end":
                status, cost = last[1], cost_from_data(last[3])
            else:
                if lock := _lock(id, timeout=0):
                    lock.close()
                status, cost = "crashed" if lock else "running", read(id)[1].cost
            return Summary(id, status, header["sources"][0][0], header["options"]["simulate"], cost)
    except LampiError:
        return Summary(id, "damaged")


def delete(id: str) -> None:
    from shutil import rmtree

    with _explained(f"run {id}"):
        with closing(_own(id)):
            (home() / id / "journal.sqlite").unlink(missing_ok=True)
        rmtree(home() / id)
