"""`lampi.normalize` beside CPython's `fib(25)`, from source text to source text.

    python -m benchmarks.normalizing [terms.jsonl]

The file has one JSON object a line, with a `name`, a `term` and its `normal_form`. Every row of it is checked,
and the one named `lennart:1` is timed.
"""

import json
import sys
from collections.abc import Callable
from pathlib import Path
from time import process_time

import lampi
from calculus.reduction.substitution import alpha_equal
from calculus.syntax.parser import parse_term

_SCOTT = r"""
let zero z s = z
let succ n z s = s n
let rec add m n = m n (\k. succ (add k n))
let rec fib n = n zero (\k. k (succ zero) (\j. add (fib k) (fib j)))
let rec even n = n (\a b. a) (\k. k (\a b. b) even)
let four f x = f (f (f (f x)))
let main = even (fib (four (four succ) zero))
"""
_CHURCH = r"let two f x = f (f x) in two two two two"
WORKLOADS = {"Scott numerals, fib 16": _SCOTT, "Church numerals, 2^16": _CHURCH}
TARGETS = {"lennart against fib(25), ×": 5}


def _fib(n: int) -> int:
    return n if n < 2 else _fib(n - 1) + _fib(n - 2)


def _seconds(work: Callable[[], object]) -> float:
    """The least CPU time of several tries."""
    times = []
    for _ in range(5):
        start = process_time()
        work()
        times.append(process_time() - start)
    return min(times)


def measure(corpus: str | None = None) -> dict[str, float]:
    """CPU time, the best of 5."""
    assert str(lampi.normalize(_SCOTT)) == "\\a b. b"  # 987 is odd
    assert str(lampi.normalize(_CHURCH)).count("(") == 2**16 - 1
    figures = {"CPython fib(25), s": _seconds(lambda: _fib(25))}
    workloads = dict(WORKLOADS)
    if corpus:
        rows = [json.loads(line) for line in Path(corpus).read_text(encoding="utf-8").splitlines()]
        pairs = [(str(lampi.normalize(row["term"])), row["normal_form"]) for row in rows]
        figures["terms"] = len(rows)
        figures["terms right"] = sum(alpha_equal(*map(parse_term, pair)) for pair in pairs)
        workloads |= {"lennart": next(row["term"] for row in rows if row["name"] == "lennart:1")}
    for name, source in workloads.items():
        figures[f"{name}, s"] = _seconds(lambda source=source: str(lampi.normalize(source)))
        figures[f"{name} against fib(25), ×"] = figures[f"{name}, s"] / figures["CPython fib(25), s"]
    return figures


if __name__ == "__main__":
    for name, figure in measure(*sys.argv[1:2]).items():
        print(f"{name:<42} {figure:.4g}")
