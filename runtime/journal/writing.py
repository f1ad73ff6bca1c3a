"""Adding to a run: a `Journal` holds the run's lock, and turns each list of records into a row.

What always holds:

- A row is committed before `store` returns, so it survives a crash. Rows are committed in order.
- A row that announces a paid call or a change to the world is flushed before that begins, so not even a power cut can
  make a run forget what it may have spent or done. A row with a paid answer is flushed with the next of those, or else
  a moment later.
- A row that the database cannot take goes to the run's overflow, and nothing more begins.
"""

import sqlite3
from collections.abc import Callable, Sequence
from threading import RLock
from typing import NamedTuple

from calculus.diagnostics import Diagnostic
from runtime.journal import codec
from runtime.journal.database import explained
from runtime.journal.header import Header
from runtime.journal.history import History
from runtime.journal.later import later
from runtime.journal.log import Unsaved
from runtime.journal.packer import Packer, json_bytes
from runtime.journal.records import Arrived, Begun, Paid, Record, Rewind, Sent
from runtime.journal.rows import Row, Rows, keep_library
from runtime.journal.shelf import Shelf
from runtime.journal.store import Contents, read_rows, rows_of, taken
from runtime.keys import Keys, StandIns


class Bookmark(NamedTuple):
    """Where a journal was closed, with what it takes to go on from there without reading it all again."""

    last: Row
    read: Contents | None
    """Some of its first rows, with their history abridged."""
    keys: dict[str, str]
    """With other keys in the environment, the same rows may read otherwise."""

    def is_the_end_of(self, rows: Rows) -> bool:
        return rows.all(self.last.number) == [self.last] and self.keys == Keys(dummies=False).names


class Journal:
    """The right to add to a run. Only one process or thread has it at a time."""

    def __init__(self, id: str, rows: Rows, read: Contents | None = None) -> None:
        self.id = id
        self.trouble: Diagnostic | None = None
        """Why a write failed, if one did."""
        self.is_whole = True
        """Whether all that it was given has been saved, if only in the overflow."""
        self.flushes_at_once = True
        """If not, its owner calls `flush` before anything begins."""
        self.is_at_the_bookmark = False
        """Whether the run was reopened just where it had been left. Its history is then abridged."""
        self._rows, self._database, self._read = rows, rows.database, read
        self._shelf = Shelf()
        self._packer, self._count = (read.packer, read.rows) if read else (Packer(self._shelf), 0)
        self._stand_ins = StandIns(id)
        self._last: Row | None = None
        self._unsaved = rows.overflow() if read else []  # later rows may refer to their texts, so they go first
        self._has_overflow = bool(self._unsaved)
        self._to_flush = 0  # the commit that must be on the disk before anything begins
        self._mutex = RLock()  # against `store_later`
        self._open = True

    @staticmethod
    def create(id: str, header: Header, family: str | None = None, inherited: Sequence[Record] = ()) -> "Journal":
        """A fork has the `family` of its earlier run, and is never without what it `inherited`."""
        with explained("a new run"), taken(id) as opened, opened.transaction() as connection:
            rows = Rows.create(opened, connection, id, header.line)
            journal = Journal(id, rows)
            journal._shelf.keep_within(connection, header.files, id)
            data = header.to_data()
            if header.program.packed_library:
                del data["library"]
                data["library_digest"] = keep_library(connection, header.program.packed_library)
            rows.add_within(connection, [journal._next_row(data)])
            if family:
                rows.join_within(connection, family)
            if inherited:
                rows.add_within(connection, [journal._next_row(codec.encode_row(inherited))])
        return journal

    @staticmethod
    def reopen(id: str, bookmark: Bookmark | None = None) -> tuple["Journal", Header, History]:
        with explained(f"run {id}"), taken(id):
            rows = rows_of(id)
            holds = bookmark is not None and bookmark.is_the_end_of(rows)
            read = read_rows(id, rows, with_keys=True, before=bookmark.read if bookmark and holds else None)
            read.packer.catch_up()
            journal = Journal(id, rows, read._replace(history=read.history.abridged()))
            journal.is_at_the_bookmark = holds
            return journal, read.header, read.history

    def bookmark(self) -> Bookmark | None:
        if self.trouble or self._last is None:
            return None
        return Bookmark(self._last, self._read, self._stand_ins.keys.names)

    def store(self, records: list[Record]) -> None:
        """Raises Unsaved if the database could not take them. They are tried again with the next records."""
        before = self.trouble
        self.try_to_store(records)
        if self.trouble and self.trouble is not before:
            raise Unsaved(self.trouble)

    def try_to_store(self, records: list[Record]) -> None:
        kinds = set(map(type, records))
        with self._mutex:
            if Rewind in kinds:  # an abridged history cannot go back
                self._read = None
            self._unsaved.append(self._next_row(codec.encode_row(records)))
            try:
                if Sent in kinds or Begun in kinds or self._has_overflow:
                    self._commit_before_acting()
                else:
                    self._commit()
                    if any(map(_cost_money, records)):
                        self._database.flush_soon()
            except (OSError, sqlite3.Error) as problem:
                self._note_trouble(problem)
                self._overflow()

    def store_later(self, wanted: Callable[[], Record | None]) -> None:
        """For any thread. In a moment, store the record that is then wanted. Nothing else is stored meanwhile."""

        def store() -> None:
            with self._mutex:
                if self._open and (record := wanted()):
                    trouble = self.trouble
                    self.try_to_store([record])
                    self.trouble = trouble  # if there is more, the run will meet it itself

        if self._open:
            later(store)

    @property
    def must_flush(self) -> bool:
        return not self._database.is_flushed(self._to_flush)

    def flush(self) -> None:
        """Raises Unsaved."""
        try:
            self._database.flush(self._to_flush)
        except OSError as problem:
            raise Unsaved(self._note_trouble(problem)) from None

    def close(self) -> None:
        with self._mutex:
            if self._open:
                self._open = False
                self._database.locks.release(self.id)

    def _next_row(self, data: object) -> Row:
        self._last = Row.of(self._count, self._stand_ins.hide(json_bytes(self._packer.pack(data))))
        self._count += 1
        return self._last

    def _commit(self) -> None:
        while self._unsaved:
            self._rows.add(self._unsaved[0])
            del self._unsaved[0]
        self.is_whole = True

    def _commit_before_acting(self) -> None:
        self._database.reserve.set_aside()
        self._commit()
        self._to_flush = self._database.commits
        if self.flushes_at_once or self._has_overflow:
            self._database.flush(self._to_flush)
        else:
            self._database.flush_soon()  # the run may be stopped before it begins anything
        if self._has_overflow:
            self._rows.remove_overflow()
            self._has_overflow = False

    def _overflow(self) -> None:
        self._has_overflow = True
        try:
            self._database.reserve.give_up()
            self._rows.add_to_overflow(self._unsaved)
            self.is_whole = True
        except OSError:
            self.is_whole = False

    def _note_trouble(self, problem: Exception) -> Diagnostic:
        message = f"cannot write the journal of run {self.id} in {self._database.folder}: {problem}"
        self.trouble = Diagnostic("disk", message, hint=f"make room, and go on with `lampi resume {self.id}`")
        return self.trouble


def _cost_money(record: Record) -> bool:
    return isinstance(record, Paid | Arrived) and record.cost.usd != 0
