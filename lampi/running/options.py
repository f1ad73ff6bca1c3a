"""The keyword arguments of `run` and `resume`, and the `Options` and live objects that they come to."""

from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from typing import Any, TypedDict

from calculus import check as checker
from calculus.data import Data
from calculus.diagnostics import did_you_mean, error
from calculus.limits import DATA_DEPTH
from calculus.program import Program
from cek.values.data import from_data
from cek.values.failures import Failure
from cek.values.sizes import fit
from lampi.running.sources import ORIGINS
from runtime.journal.log import Event
from runtime.ledger import Ledger
from runtime.models.calls import Call
from runtime.options import Options, texts
from runtime.questions import Question
from runtime.replay.deciding import Ruling, Verb
from runtime.replay.recording import Recording
from runtime.tools.calling import is_async
from runtime.tools.python import Function, plain
from runtime.world import LiveObjects

_LIVE = ("tools", "approve", "ask", "on_event", "ledger")
_NOT_RECORDED = (*_LIVE, "journal", "fork")


class _CommonOptions(TypedDict, total=False):
    """What may change when a run is resumed. None means that it is not given."""

    model: str | Callable[[Call], object] | None
    budget: Decimal | float | str | None
    max_steps: int | None
    max_in_flight: int | None
    attempts: int | None
    base_url: str | None
    trust: Iterable[str] | None
    price: Mapping[str, object] | None
    tools: Mapping[str, Callable[..., object]] | None
    ask: Callable[[Question], object] | None
    on_event: Callable[[Event], object] | None
    ledger: Ledger | None


class ResumeOptions(_CommonOptions, total=False):
    """These decide the calls that wait. As a result to `assume` or an `answer`, None is `()`."""

    approve: bool | Callable[[Question], object] | None
    decline: bool
    assume: object
    answer: object
    only: Iterable[str] | None


class RunOptions(_CommonOptions, total=False):
    """docs/python.md explains each."""

    approve: Callable[[Question], object] | None
    simulate: bool | None
    real_tools: bool | None
    answers: Mapping[str, object] | None
    engine: str | None
    seed: int | None
    overlap: bool | None
    untyped: bool | None
    journal: bool | None
    fork: str | Recording | None


class CheckOptions(TypedDict, total=False):
    model: str | None
    base_url: str | None
    price: Mapping[str, object] | None
    assume_tokens: int


class VerifyOptions(TypedDict, total=False):
    """docs/verifying.md explains each."""

    claim: str | None
    everything: bool
    untyped: bool
    safety: bool
    reduce: bool
    max_steps: int
    max_executions: int | None
    max_states: int
    seconds: float
    progress: Callable[[int], None] | None


def refuse_unknown(given: Mapping[str, object], known: type) -> None:
    """For callers that use no type checker. `known` is one of the classes above."""
    names = known.__annotations__
    for name in given.keys() - names.keys():
        raise TypeError(f"there is no option `{name}`. {did_you_mean(name, names)}".strip())


def settle(program: Program, input: object, given: Mapping[str, object]) -> Options:
    """A run's options. Raises LampiError unless it may run so."""
    return _admitted(program, chosen_options(program, given, as_data(input, "the input")))


def chosen_options(program: Program, given: Mapping[str, object], input: Data = None) -> Options:
    """The caller's, then the file's, then the defaults."""
    origin = ORIGINS.get(program)
    chosen: dict[str, Any] = {**(origin.options if origin else {}), **recorded_options(given)}
    if chosen.get("simulate"):
        chosen["own_tools"] = live_objects(given).tools
    return Options(input=input, own_model=callable(given.get("model")), **chosen)


def with_input(program: Program, options: Options, input: Data) -> Options:
    return _admitted(program, options.changed({"input": input}))


def recorded_options(given: Mapping[str, object]) -> dict[str, object]:
    """Those of the caller's choices that belong in `Options`."""
    chosen = {
        name: value
        for name, value in given.items()
        if value is not None and not callable(value) and name not in _NOT_RECORDED
    }
    if "answers" in chosen:
        chosen["answers"] = as_data(chosen["answers"], "the answers")
    return chosen


def live_objects(given: Mapping[str, Any]) -> LiveObjects:
    live = {name: given[name] for name in _LIVE if given.get(name) is not None}
    for name in ("approve", "ask", "on_event"):
        if name in live and not callable(live[name]):
            raise TypeError(f"`{name}` must be a function, not a `{type(live[name]).__name__}`")
    refuse_async("on_event", live.get("on_event"))
    if "tools" in live and not isinstance(live["tools"], Mapping):
        raise TypeError('`tools` is a dict of functions, by the `python` setting of each tool: {"name": function}')
    model = given.get("model")
    return LiveObjects(model=model if callable(model) else None, **live)


def refuse_async(name: str, listener: Function | None) -> None:
    """No one awaits a listener, so an `async` one would hear nothing."""
    if listener and is_async(listener):
        raise TypeError(f"`{name}` must be a plain function, since it is not awaited; it can start a task of its own")


def as_data(value: object, what: str) -> Data:
    """Raises LampiError if a program could not hold it."""
    try:
        data = plain(value)
        fit(from_data(data))
    except TypeError as problem:
        raise error("config", f"{what}: {problem}") from None
    except RecursionError:
        raise error("limit", f"{what}: this value has more than {DATA_DEPTH} levels, or holds itself") from None
    except Failure as failure:
        raise error("limit", f"{what}: {failure.message}") from None
    return data


def ruling_of(given: ResumeOptions) -> tuple[Ruling | None, ResumeOptions]:
    """What a resume says of the calls that wait, and its options without that. Raises for what a resume cannot take."""
    refuse_unknown(given, ResumeOptions)
    if isinstance(given.get("model"), str):
        hint = "to change the model, start a new run that forks this one"
        raise error("config", "a resumed run keeps its model", hint=hint)
    rest = given.copy()
    said: list[tuple[Verb, Data]] = []
    if isinstance(rest.get("approve"), bool):
        said.append(("approve" if rest.pop("approve") else "decline", None))
    if rest.pop("decline", False):
        said.append(("decline", None))
    if (assumed := rest.pop("assume", ...)) is not ...:
        said.append(("assume", as_data(assumed, "the assumed result")))
    if (answer := rest.pop("answer", ...)) is not ...:
        said.append(("answer", as_data(answer, "the answer")))
    only = rest.pop("only", None)
    if len(said) > 1:
        raise error("config", "give only one of --approve, --decline, --assume and --answer")
    if only is None:
        return Ruling(*said[0]) if said else None, rest
    if not said:
        raise error("config", "--only needs one of --approve, --decline, --assume and --answer")
    if not (ids := texts(only)):
        raise error("config", "`only` is empty, so there is no call to decide", hint="leave it out to decide them all")
    return Ruling(*said[0], ids), rest


def _admitted(program: Program, options: Options) -> Options:
    if options.untyped:
        return options
    if checker.admit(program, input=options.input_term(program)) and options.input is None:
        hint = 'give it after the program: `lampi run FILE "some text"`, or `lampi.run(program, "some text")`'
        raise error("config", "`main` takes an input, and none was given", program.main.pattern.span, hint)
    return options
