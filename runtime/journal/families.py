"""The changes to the world that a family has begun. A family is a run, its forks, their forks, and so on.

A run claims a change here before it makes it, in one transaction with the search for an earlier one. So two runs of a
family never both make it unasked, even at the same moment. The claims outlive the run that made them, and go with the
last of its family. They hold digests, and no argument or result.

A batch and its forks have a family for each input. Such a family lasts as long as any of those batches does, since one
of them may have yet to start that input. Two inputs that none of those batches has had together may be one row, before
and after an edit, so a change that is new to the family of one is also looked for in that of the other.
"""

import sqlite3
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from functools import cached_property

from calculus.diagnostics import error
from runtime.journal.database import Database, database, explained, home, tables
from runtime.journal.records import Change, Origin

tables(
    """create table if not exists changes (
        family text, argument text, run text, request text, name text, function text, version text,
        primary key (family, argument, run, request)) without rowid""",
    "create table if not exists family_batches (batch text primary key, first text not null)",
    "create table if not exists family_inputs (family text, batch text, primary key (family, batch)) without rowid",
    "create index if not exists changes_of_inputs on changes (argument, family) where instr(family, ' ')",
)
_INSERT = "insert or ignore into changes values (?, ?, ?, ?, ?, ?, ?)"
_OF_OTHER_RUNS = """
    select run, request from changes
    where family = :family and argument = :argument and run {} :run
    and (name = :name or function = :function or version = :version)"""
_EARLIER = f"{_OF_OTHER_RUNS.format('<')} union all {_OF_OTHER_RUNS.format('>')}"  # so as not to pass over its own
_OF_INPUTS_APART = """
    select run, request from changes
    where argument = :argument and instr(family, ' ') and family > :first || ' ' and family < :first || '!'
    and (name = :name or function = :function or version = :version)
    and not exists (
        select 1 from family_inputs own join family_inputs other using (batch)
        where own.family = :family and other.family = changes.family)"""
_BATCHES = "select count(*) from family_inputs where family = ?"
_OWN = "select 1 from changes where (family, argument, run, request) = (:family, :argument, :run, :request)"
_LOST = "select run from changes where family = :family and argument = :anything"
ANYTHING = ""
"""As an argument, it stands for all the changes of a run whose record is lost."""


class Claims:
    """Those of one family."""

    def __init__(self, family: str) -> None:
        self.family = family
        self._first, _, input = family.partition(" ")
        self.is_of_an_input = bool(input)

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
        if earlier is None and self._is_missing_from_a_batch(connection):
            found = [Origin(*row) for row in connection.execute(_OF_INPUTS_APART, {**values, "first": self._first})]
            earlier = next((origin for origin in found if origin not in matched), None)
        if earlier is None and (lost := connection.execute(_LOST, values).fetchone()):
            earlier = Origin(lost[0], own.request)
        return None if earlier is None or connection.execute(_OWN, values).fetchone() else earlier

    def _is_missing_from_a_batch(self, connection: sqlite3.Connection) -> bool:
        """An input that every batch has had is told apart from all the others."""
        if not self.is_of_an_input:
            return False
        [with_it] = connection.execute(_BATCHES, (self.family,)).fetchone()
        [in_all] = connection.execute(_BATCHES, (self._first,)).fetchone()
        return bool(0 < with_it < in_all)


def of_an_input(first_batch: str, input: str) -> str:
    """The family of the runs that a batch and its forks have for an input of this name."""
    return f"{first_batch} {input}"


def add_inputs(first_batch: str, inputs: Mapping[str, Iterable[str]]) -> None:
    """The names of the inputs of each of some batches in a line of forks. Each is also listed under the first's id."""
    with explained(f"batch {first_batch}"), database().transaction() as connection:
        for batch, names in inputs.items():
            rows = [(first_batch, batch), *[(of_an_input(first_batch, name), batch) for name in names]]
            connection.executemany("insert or ignore into family_inputs values (?, ?)", rows)


def add_batch_within(connection: sqlite3.Connection, batch: str, first_batch: str) -> None:
    connection.execute("insert into family_batches values (?, ?)", (batch, first_batch))


def remove_batch_within(connection: sqlite3.Connection, batch: str) -> None:
    for [first] in connection.execute("select first from family_batches where batch = ?", (batch,)).fetchall():
        connection.execute("delete from family_batches where batch = ?", (batch,))
        if not connection.execute("select 1 from family_batches where first = ?", (first,)).fetchone():
            connection.execute("delete from family_inputs where family glob ?", (f"{first}*",))
        of_its_inputs = "select distinct family from changes where family glob ?"
        for [family] in connection.execute(of_its_inputs, (of_an_input(first, "*"),)).fetchall():
            forget_within(connection, family)


def forget_within(connection: sqlite3.Connection, family: str) -> None:
    """If no run or batch of the family is left."""
    first, _, _ = family.partition(" ")
    left = "select 1 from runs where id = ?1 or family = ?1 union all select 1 from family_batches where first = ?2"
    if not connection.execute(left, (family, first)).fetchone():
        connection.execute("delete from changes where family = ?", (family,))
