"""The proof that no run ends as a deadlock, whatever the schedule and the answers, and whichever calls fail.

The interpreter gives the program's act (`flow/acts.py`), which can do all that a run can. `channels` works out which
channel each step of it is on, and `search` goes through its states. Where either cannot be sure, there is no proof.
"""

from calculus.check.deadlock.channels import Channels
from calculus.check.deadlock.search import Unproved
from calculus.check.flow.analysis import Analysis
from calculus.diagnostics import Diagnostic
from calculus.source import Span


def possible_deadlocks(analysis: Analysis, whole: Span) -> tuple[Diagnostic, ...]:
    """Where and why freedom from deadlock is not proved. Nothing, if it is."""
    try:
        Channels(analysis.act, analysis.found.contested, whole).prove()
    except Unproved as unproved:
        return (unproved.reason,)
    return ()
