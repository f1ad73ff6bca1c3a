"""The floors: Python, asyncio and SQLite with no framework."""

import asyncio
import sqlite3
from contextlib import closing
from tempfile import TemporaryDirectory

from benchmarks.work import Figures, bytes_in, expect, fibonacci, reply, timed, wait


def commits(turns: int) -> Figures:
    with TemporaryDirectory() as folder:
        with timed() as figures, closing(sqlite3.connect(f"{folder}/chat.sqlite", isolation_level=None)) as store:
            store.executescript("pragma journal_mode = wal; pragma synchronous = normal; create table said (text)")
            for turn in range(turns):
                store.execute("insert into said values (?)", (reply(turn),))
            expect(store.execute("select count(*) from said").fetchone(), (turns,))
        return figures | {"disk": bytes_in(folder)}


def fan_out(branches: int) -> Figures:
    async def gather() -> list[int]:
        return await asyncio.gather(*map(wait, range(branches)))

    with timed() as figures:
        items = asyncio.run(gather())
    expect(items, list(range(branches)))
    return figures


def _fib(n: int) -> int:
    return n if n < 2 else _fib(n - 1) + _fib(n - 2)


def fib(n: int) -> Figures:
    with timed() as figures:
        value = _fib(n)
    expect(value, fibonacci(n))
    return figures
