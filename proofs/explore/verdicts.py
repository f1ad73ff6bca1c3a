"""What a search found, for people and as JSON."""

from typing import Any, Literal

from attrs import field, frozen

from calculus.data import Data
from calculus.diagnostics import Diagnostic, printable
from cek.values.data import to_json
from proofs.explore.stories import Story

Word = Literal["deadlock", "failure", "livelock", "racy", "conflict", "incomplete", "confluent", "safe"]
_MEANINGS = {
    "deadlock": "some run ends with every process waiting",
    "failure": "some run fails",
    "livelock": "some run comes to a state from which it can never end",
    "racy": "the same answers can lead to different outcomes",
    "conflict": "there is one outcome, but branches share a cell outside `racy`, so `lampi run` refuses it",
    "incomplete": "no fault was found, but not everything was explored",
    "confluent": "no run deadlocks or fails, and the same answers always lead to the same outcome",
    "safe": "no run deadlocks or fails",
}
_LISTED = 20


@frozen
class Result:
    """How a run ended. What depends on an unknown answer is a phrase in angle brackets."""

    status: str
    value: Data
    store: dict[str, Data]
    error: Diagnostic | None

    def to_json(self) -> dict[str, Any]:
        if self.error:
            return {"status": self.status, "error": self.error.to_json()}
        return {"status": self.status, "value": self.value, "store": self.store}

    def __str__(self) -> str:
        if self.error:
            return "deadlock" if self.status == "deadlock" else f"fails with `{self.error.kind}`: {self.error.message}"
        return to_json(self.value) + (f" with the store {to_json(self.store)}" if self.store else "")


@frozen
class Example:
    """A story, as it went when it was played on real answers."""

    story: Story
    steps: list[str]
    result: Result


@frozen
class Verdict:
    verdict: Word
    executions: int
    states: int
    outcomes: list[Result] = field(repr=False)
    examples: list[Example] = field(repr=False)
    """One that shows the fault, or for `racy` two that differ."""
    conflict: Diagnostic | None = field(repr=False)
    unexplored: list[str]
    notes: list[str] = field(repr=False)
    claim: str | None = field(default=None, repr=False)
    """The claim that was explored, if it was not `main`."""

    @property
    def story(self) -> Story | None:
        return self.examples[-1].story if self.examples else None

    @property
    def moves(self) -> int | None:
        """The length of the story."""
        return len(self.story.moves) if self.story else None

    def to_json(self) -> dict[str, Any]:
        fault = self.examples[-1].result.error if self.examples else None
        error = fault or (self.conflict if self.verdict in ("racy", "conflict") else None)
        return {
            "verdict": self.verdict,
            "executions": self.executions,
            "states": self.states,
            "moves": self.moves,
            "outcomes": [outcome.to_json() for outcome in self.outcomes],
            "error": error and error.to_json(),
            "unexplored": self.unexplored,
            "notes": self.notes,
        }

    def __str__(self) -> str:
        return self.render()

    def render(self, outcomes: bool = False) -> str:
        counts = {"execution": self.executions, "state": self.states}
        effort = ", ".join(f"{count:,} {what}{'s' * (count != 1)}" for what, count in counts.items() if count)
        parts = [f"{self.verdict}: {_MEANINGS[self.verdict]} ({effort or 'no search'})"]
        for title, example in zip(("One run", "Another"), self.examples, strict=False):
            story, error = example.story, example.result.error
            given = (
                "" if story.input is None else f", on the input {to_json(None if story.input == () else story.input)}"
            )
            ending = error.render() if error else f"It gives {example.result}."
            parts.append(
                "\n".join([f"{title}{given}:", *example.steps, ending] if example.steps or given else [ending])
            )
        if self.conflict and self.verdict in ("racy", "conflict"):
            parts.append(self.conflict.render("conflict"))
        if outcomes or 0 < len(self.outcomes) <= _LISTED * (not self.examples):
            told = [f"`{self.claim}` is true" if self.claim and not one.error else one for one in self.outcomes]
            parts.append("\n".join(["Outcomes:", *[f"  {outcome}" for outcome in told]]))
        remarks = [*[f"not explored: {gap}" for gap in self.unexplored], *[f"note: {note}" for note in self.notes]]
        return printable("\n\n".join([*parts, "\n".join(remarks)] if remarks else parts))
