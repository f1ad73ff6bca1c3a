"""How a run ended."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, TypeVar, overload

from attrs import evolve, field, frozen

from calculus.data import Data
from calculus.diagnostics import Diagnostic, LampiError, printable, shortened
from calculus.program import Program
from cek.requests import Cost
from cek.values.data import to_json
from cek.values.decoding import Mismatch
from lampi.costs import cost_to_json, spend
from lampi.running.recordings import open_recording
from runtime.ending import Ending
from runtime.keys import Keys, mask
from runtime.options import Options
from runtime.questions import Question
from runtime.tools.neighbours import Neighbours

T = TypeVar("T")


@frozen(repr=False, eq=False)
class Result:
    kind: ClassVar[str] = "end"
    """It tells a result from the events that come before it in a stream."""

    status: str
    """`ok`, `failed`, `deadlock`, `stopped`, or `rejected` for a setting that was found wanting on the way."""
    _value: Data
    store: dict[str, Any]
    error: Diagnostic | None
    cost: Cost
    run: str | None
    """The id in the journal, if there is one."""
    program: Program
    options: Options
    notes: list[str] = field(factory=list)
    """What the user should know, although it is no failure: a setting was left out, say, or a result was shortened."""
    pending: list[Question] = field(factory=list)
    """The calls that the run stopped at, which wait for a person."""
    cause: BaseException | None = field(default=None)
    """What the Python function raised, where that ended the run."""
    batch: str | None = None
    """The id of the batch that gave this result, if that is recorded."""
    _functions: Neighbours | None = None
    """Those that may have made the value."""

    @staticmethod
    def of(
        ending: Ending,
        store: dict[str, Data],
        cost: Cost,
        run: str | None,
        program: Program,
        options: Options,
        notes: Iterable[str] = (),
        cause: BaseException | None = None,
        functions: Neighbours | None = None,
    ) -> "Result":
        error = ending.error and evolve(ending.error, message=mask(ending.error.message))
        pending = [call._replace(argument=Keys().mask_data(call.argument)) for call in ending.pending]
        status, value, notes = ending.status, ending.value, list(notes)
        return Result(status, value, store, error, cost, run, program, options, notes, pending, cause, None, functions)

    @property
    def ok(self) -> bool:
        return self.status == "ok"

    @property
    def simulated(self) -> bool:
        return self.options.simulate

    @property
    def value(self) -> Any:
        """Raises LampiError if the run did not end in one, so that a failure cannot pass for an answer."""
        if self.error:
            raise LampiError(self.error) from self.cause
        return self._value

    @overload
    def value_as(self, hint: type[T]) -> T: ...
    @overload
    def value_as(self, hint: object) -> Any: ...
    def value_as(self, hint: object) -> Any:
        """The value as an object of a Python type, such as a pydantic model. Raises LampiError if it does not fit."""
        from runtime.tools.python_types import type_of

        try:
            return (self._functions or Neighbours(self.program, {}, None)).value_as(type_of(hint), self.value)
        except Mismatch as problem:
            raise LampiError(Diagnostic("type", f"the value does not fit: {problem}")) from problem.__cause__

    def to_json(self) -> dict[str, Any]:
        return {
            "status": self.status,
            "value": self._value,
            "store": self.store,
            "error": self.error and self.error.to_json(),
            "cost": cost_to_json(self.cost),
            "pending": [question.to_json() for question in self.pending],
            "notes": self.notes,
            "run": self.run,
            "simulated": self.simulated,
        }

    def __repr__(self) -> str:
        end = f"{self.error.kind}: {self.error.message}" if self.error else to_json(self._value)
        end = shortened(mask(end), 300)
        notes = "".join(f"; note: {note}" for note in self.notes)
        return f"<Result {self.status} {printable(end)}; {spend(self.cost, self.simulated)}{printable(notes)}>"

    def _repr_html_(self) -> str:
        """For notebooks."""
        from lampi.viewer import notebook

        facts, trace = [spend(self.cost, self.simulated), *self.notes], ""
        if self.run:
            facts.append(f"run {self.run}")
            with suppress(LampiError):  # the run may have been deleted
                trace = notebook.folded_trace(open_recording(self.run, lambda stored: self.program))
        if self.error:
            text = self.error.render(self.status)
        else:
            text = self._value if isinstance(self._value, str) else to_json(self._value)
        return notebook.summary(self.status, facts, text, trace)
