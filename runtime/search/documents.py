"""Search of the user's documents, through SQLite's FTS5."""

import os
import re
import sqlite3
import unicodedata
from collections.abc import Iterator, Sequence
from functools import lru_cache
from pathlib import Path
from threading import Lock

from calculus.diagnostics import LampiError
from calculus.files import read_source

SUFFIXES = (".txt", ".md", ".markdown", ".rst")
"""The files that count in a folder. A file that is named itself always does."""
PASSAGE, OVERLAP = 1000, 100
QUERY_TERMS = 200

# Hangul, kana and Han. Their words are not parted by spaces, or carry particles.
_CJK = re.compile("[\u3041-\u30fa\u30fc\u3400-\u4dbf\u4e00-\u9fff\uac00-\ud7a3\U00020000-\U0003134f]+")
_BREAKS = ("\n\n", "\n", ". ", "。", " ")
_lock = Lock()


def find_passages(paths: Sequence[str], query: str, limit: int) -> list[dict[str, str]]:
    """The best matches first, by BM25. A passage's source is its file and first line."""
    files = tuple((str(file), file.stat().st_mtime_ns, file.stat().st_size) for file in _files(paths))
    terms = list(dict.fromkeys(_paired(query, ends=False).replace("\0", " ").split()))[:QUERY_TERMS]
    if not terms:
        return []
    # Quoted, nothing is query syntax. One CJK character stands for every pair that it starts.
    quoted = ['"' + term.replace('"', '""') + '"' + "*" * bool(len(term) == 1 and _CJK.match(term)) for term in terms]
    with _lock:
        rows = _index(files).execute(
            "SELECT source, text FROM passages WHERE terms MATCH ? ORDER BY rank, rowid LIMIT ?",
            (" OR ".join(quoted), max(0, limit)),
        )
        return [{"source": source, "text": text} for source, text in rows]


def _files(paths: Sequence[str]) -> list[Path]:
    files = []
    for path in map(Path, paths):
        if not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path}")
        found = [path] if path.is_file() else [file for file in sorted(path.rglob("*")) if _is_document(file, path)]
        if not found:
            raise FileNotFoundError(f"{path} has no file that ends in {', '.join(SUFFIXES)}")
        files += found
    return list(dict.fromkeys(files))


def _is_document(file: Path, folder: Path) -> bool:
    hidden = any(part.startswith(".") for part in file.relative_to(folder).parts)
    return file.suffix.lower() in SUFFIXES and not hidden and file.is_file()


@lru_cache(maxsize=16)
def _index(files: tuple[tuple[str, int, int], ...]) -> sqlite3.Connection:
    """Kept in memory until a file changes."""
    index = sqlite3.connect(":memory:", check_same_thread=False)
    index.execute("CREATE VIRTUAL TABLE passages USING fts5(source UNINDEXED, text UNINDEXED, terms, tokenize=porter)")
    for name, _, _ in files:
        try:
            text = read_source(name).text
        except LampiError as problem:
            index.close()
            raise ValueError(problem.diagnostic.message) from None
        shown = os.fsencode(name).decode(errors="replace")
        rows = ((f"{shown}:{line}", passage, _paired(passage, ends=True)) for line, passage in _passages(text))
        index.executemany("INSERT INTO passages VALUES (?, ?, ?)", rows)
    return index


def _passages(text: str) -> Iterator[tuple[int, str]]:
    """Each with its first line. They end at the strongest break near the limit, and overlap within a paragraph."""
    start, line = 0, 1
    while start < len(text):
        end = following = start + PASSAGE
        if end < len(text):
            breaks = ((text.rfind(mark, start + PASSAGE // 2, end), mark) for mark in _BREAKS)
            at, mark = next((found for found in breaks if found[0] >= 0), (end, ""))
            end = following = at + len(mark)
            if mark != "\n\n":
                following = max(end - OVERLAP, text.find(" ", end - OVERLAP, end) + 1)
        if passage := text[start:end].strip():
            yield line + text.count("\n", start, text.index(passage[0], start)), passage
        line += text.count("\n", start, following)
        start = following


def _paired(text: str, ends: bool) -> str:
    """Each run of CJK as overlapping pairs. With `ends`, its last character follows, so that each starts a term."""

    def pairs(found: re.Match[str]) -> str:
        run = found[0]
        return f" {' '.join([run[at : at + 2] for at in range(max(1, len(run) - (not ends)))])} "

    return _CJK.sub(pairs, unicodedata.normalize("NFKC", text))
