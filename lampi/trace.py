"""Runs in a notebook. The page stands in a sandboxed frame, so neither it nor the notebook can touch the other."""

from contextlib import suppress
from html import escape
from os import PathLike, fspath

from calculus.diagnostics import Diagnostic, LampiError, error
from cek.values.data import to_json
from lampi import api
from lampi.costs import spend
from lampi.running.result import Result
from lampi.viewer.conflicts import audit
from lampi.viewer.page import page, write
from lampi.viewer.recorded import timeline_of
from runtime.keys import redact, secrets

_SHOWN = 20_000  # characters of a value
_UNASKED = 20_000  # steps of a run whose trace comes with its result, and is saved with the notebook


class Trace:
    """A recorded run, by its result, its id, or `last`. A notebook shows it as the page."""

    def __init__(self, run: Result | str = "last", library: bool = False) -> None:
        id = run if isinstance(run, str) else run.run
        if id is None:
            raise error("config", "this run was not recorded", hint="run it with `journal=True`")
        self.recording, self._library = api.recording(id), library
        self.timeline = timeline_of(self.recording)

    @property
    def conflicts(self) -> list[Diagnostic]:
        return audit(self.timeline).conflicts

    def html(self) -> str:
        title = f"{self.recording.program.sources[0].name} · run {self.recording.id}"
        return page(self.timeline, title, library=self._library)

    def save(self, path: str | PathLike[str]) -> None:
        write(fspath(path), self.html())

    def __repr__(self) -> str:
        return f"<Trace of run {self.recording.id}, {self.timeline.frontier:,} steps>"

    def _repr_html_(self) -> str:
        style = "width:100%;height:560px;border:1px solid #8884"
        return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(self.html())}"></iframe>'


def result_html(result: Result) -> str:
    """How a run ended and, if it was recorded, its trace."""
    if result.error:
        text = result.error.render(result.status)
    else:
        text = result.value if isinstance(result.value, str) else to_json(result.value)
    facts = [spend(result.cost, result.simulated), *([f"run {result.run}"] if result.run else [])]
    text = escape(redact(text, secrets())[:_SHOWN]) + "…" * (len(text) > _SHOWN)
    colour = "#1a7f37" if result.ok else "#cf222e"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b style="color:{colour}">{result.status}</b>'
        f' <span style="opacity:.7">{escape(" · ".join(facts))}</span>'
        f'<pre style="white-space:pre-wrap;margin:.5em 0">{text}</pre>{_trace(result.run) if result.run else ""}</div>'
    )


def _trace(run: str) -> str:
    with suppress(LampiError):  # the run may have been deleted
        if (end := api.recording(run).history.end) and end.steps <= _UNASKED:
            return f"<details><summary>Trace</summary>{Trace(run)._repr_html_()}</details>"
        return "This run is long. To see it: <code>from lampi.trace import Trace; Trace(result)</code>"
    return ""
