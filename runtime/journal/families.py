"""The changes to the world that a family has begun. A family is a run, its forks, their forks, and so on.

A run claims a change here before it makes it, in one transaction with the search for an earlier one. So two runs of a
family never both make it unasked, even at the same moment. The claims outlive the run that made them, and go with the
last of its family. They hold digests, and no argument or result.
"""

import sqlite3
from collections.abc import Container, Iterable
from contextlib import suppress
from functools import cached_property

from calculus.diagnostics import error
from runtime.journal.database import Database, database, explained, home, tables
from runtime.journal.records import Change, Origin

tables(
    """create table if not exists changes (
        family text, argument text, run text, request text, name text, function text, version text,
        primary key (family, argument, run, request)) without rowid"""
)
_INSERT = "insert or ignore into changes values (?, ?, ?, ?, ?, ?, ?)"
_OF_OTHER_RUNS = """
    select run, request from changes
    where family = :family and argument = :argument and run {} :run
    and (name = :name or function = :function or version = :version)"""
_EARLIER = f"{_OF_OTHER_RUNS.format('<')} union all {_OF_OTHER_RUNS.format('>')}"  # so as not to pass over its own
_OWN = "select 1 from changes where (family, argument, run, request) = (:family, :argument, :run, :request)"
_LOST = "select run from changes where family = :family and argument = :anything"
ANYTHING = ""
"""As an argument, it stands for all the changes of a run whose record is lost."""


class Claims:
    """Those of one family."""

    def __init__(self, family: str) -> None:
        self.family = family

    @cached_property
    def _database(self) -> Database:
        return database()

    def earlier(self, change: Change, own: Origin, matched: Container[Origin]) -> Origin | None:
        """The same change by another run, unless `own` has been claimed. `matched` are those to pass over."""
        with explained(f"run {own.run}"), self._database.transaction() as connection:
            return self._earlier(connection, change, own, matched)

    def claim(self, change: Change, own: Origin, matched: Container[Origin]) -> Origin | None:
        """As `earlier`. If there is none, the change is claimed, and `own` is given unless it was claimed before."""
        try:
            with self._database.transaction() as connection:
                if earlier := self._earlier(connection, change, own, matched):
                    return earlier
                return own if connection.execute(_INSERT, self._row(change, own)).rowcount else None
        except (OSError, sqlite3.Error) as problem:
            message = f"cannot write the journal of run {own.run} in {home()}: {problem}"
            raise error("disk", message, hint=f"make room, and go on with `lampi resume {own.run}`") from None

    def give_up(self, change: Change, own: Origin) -> None:
        """The change was not begun after all. If this fails, another run asks a needless question."""
        statement = "delete from changes where (family, argument, run, request) = (?, ?, ?, ?)"
        with suppress(OSError, sqlite3.Error):
            self._database.write(statement, (self.family, change.argument, *own))

    def add(self, made: Iterable[tuple[Change, Origin]]) -> None:
        """For a run that may not have claimed its own: one of lampi 0.1.0, or a copy of one on Temporal."""
        if rows := [self._row(change, origin) for change, origin in made]:
            with explained(f"run {self.family}"), self._database.transaction() as connection:
                connection.executemany(_INSERT, rows)

    def _row(self, change: Change, origin: Origin) -> tuple[str | None, ...]:
        return self.family, change.argument, *origin, change.name, change.function, change.version

    def _earlier(
        self, connection: sqlite3.Connection, change: Change, own: Origin, matched: Container[Origin]
    ) -> Origin | None:
        values = {"family": self.family, **change._asdict(), **own._asdict(), "anything": ANYTHING}
        found = [Origin(*row) for row in connection.execute(_EARLIER, values)]
        earlier = next((origin for origin in found if origin not in matched), None)
        if earlier is None and (lost := connection.execute(_LOST, values).fetchone()):
            earlier = Origin(lost[0], own.request)
        return None if earlier is None or connection.execute(_OWN, values).fetchone() else earlier


def forget_within(connection: sqlite3.Connection, family: str) -> None:
    """If no run of the family is left."""
    if not connection.execute("select 1 from runs where id = ?1 or family = ?1", (family,)).fetchone():
        connection.execute("delete from changes where family = ?", (family,))
