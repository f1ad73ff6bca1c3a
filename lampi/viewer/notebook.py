"""Runs in a notebook. The page stands in a sandboxed frame, so neither it nor the notebook can touch the other."""

from html import escape

from lampi.viewer.account import account_of
from lampi.viewer.page import page
from lampi.viewer.recorded import timeline_of
from lampi.viewer.timeline import Timeline
from runtime.keys import mask
from runtime.replay.recording import Recording

_SHOWN = 20_000  # characters of a value
_UNASKED = 20_000  # steps of a run whose trace comes with its result, and is saved with the notebook


def page_of(recording: Recording, timeline: Timeline, library: bool = False) -> str:
    title = f"{recording.program.sources[0].name} · run {recording.id}"
    return page(timeline, title, library=library, account=account_of(recording))


def framed(html: str) -> str:
    style = "width:100%;height:560px;border:1px solid #8884"
    return f'<iframe sandbox="allow-scripts" style="{style}" srcdoc="{escape(html)}"></iframe>'


def summary(status: str, facts: list[str], text: str, trace: str) -> str:
    """How a run ended. `text` is its value or its error, and `trace` is HTML."""
    shown = escape(mask(text)[:_SHOWN]) + ("…" if len(text) > _SHOWN else "")
    colour = "#1a7f37" if status == "ok" else "#cf222e"
    return (
        f'<div class="tex2jax_ignore mathjax_ignore"><b style="color:{colour}">{status}</b>'
        f' <span style="opacity:.7">{escape(" · ".join(facts))}</span>'
        f'<pre style="white-space:pre-wrap;margin:.5em 0">{shown}</pre>{trace}</div>'
    )


def folded_trace(recording: Recording) -> str:
    end = recording.history.end
    if end is None or end.steps > _UNASKED:
        return "This run is long. To see it: <code>from lampi.trace import Trace; Trace(result)</code>"
    return f"<details><summary>Trace</summary>{framed(page_of(recording, timeline_of(recording)))}</details>"
