"""SPIN's exhaustive search, from the Promela text to the verdict, without the checks that these models do not need."""

import re
import shutil
from tempfile import TemporaryDirectory

from benchmarks.work import PROGRAMS, Figures, expect, output_of, timed


def verify(size: int, name: str, *defined: str) -> Figures:
    with TemporaryDirectory() as folder:
        shutil.copy(PROGRAMS / f"{name}.pml", folder)
        quicker = "-DNOFAIR", "-DNOBOUNDCHECK", "-DSFH"
        with timed() as figures:
            report = output_of("spin", f"-DN={size}", *defined, "-run", *quicker, f"{name}.pml", folder=folder)
    expect(re.findall(r"errors: \d+|not completed|too small", report), ["errors: 0"])
    return figures
