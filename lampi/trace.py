"""Looking at a recorded run from Python."""

from os import PathLike, fspath

from calculus.diagnostics import Diagnostic, error
from lampi import api
from lampi.running.result import Result
from lampi.viewer.conflicts import audit
from lampi.viewer.notebook import framed, page_of
from lampi.viewer.page import write
from lampi.viewer.recorded import timeline_of


class Trace:
    """A recorded run, by its result, its id, or `last`. A notebook shows it as the page."""

    def __init__(self, run: Result | str = "last", library: bool = False) -> None:
        id = run if isinstance(run, str) else run.run
        if id is None:
            raise error("config", "this run was not recorded", hint="run it with `journal=True`")
        self.recording = api.recording(id)
        self.timeline = timeline_of(self.recording)
        self._library = library

    @property
    def conflicts(self) -> list[Diagnostic]:
        return audit(self.timeline).conflicts

    def html(self) -> str:
        return page_of(self.recording, self.timeline, self._library)

    def save(self, path: str | PathLike[str]) -> None:
        write(fspath(path), self.html())

    def __repr__(self) -> str:
        return f"<Trace of run {self.recording.id}, {self.timeline.frontier:,} steps>"

    def _repr_html_(self) -> str:
        return framed(self.html())
