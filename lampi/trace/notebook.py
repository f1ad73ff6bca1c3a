"""Results in a notebook. The page stands in a sandboxed frame, so neither it nor the notebook can touch the other."""

from contextlib import suppress
from html import escape

from calculus.diagnostics import LampiError
from cek.data import to_json
from lampi import api
from lampi.api_result import Result, spend
from lampi.trace.page import page
from lampi.trace.recorded import timeline_of
from runtime.endpoints import redact, secrets

_SHOWN = 20_000  # characters of a value
_INLINE = 2_000_000  # characters of a page, which the notebook's file has to hold
_STEPS = 200_000  # a longer run would make the cell slow


def result_html(result: Result) -> str:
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
        recording = api.recording(run)
        if recording.history.end and recording.history.end.steps <= _STEPS:
            html = page(timeline_of(recording), f"run {run}")
            if len(html) <= _INLINE:
                frame = (
                    f'<iframe sandbox="allow-scripts" style="width:100%;height:560px;border:0" srcdoc="{escape(html)}">'
                )
                return f"<details><summary>Trace</summary>{frame}</iframe></details>"
        return f"The trace is too large to show here: <code>lampi trace {escape(run)} --html run.html</code>"
    return ""
