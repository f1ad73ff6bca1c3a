"""Running lampi programs from Python."""

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from decimal import Decimal
from functools import cache, partial
from os import PathLike
from typing import TYPE_CHECKING, Any, TypedDict, Unpack
from weakref import WeakKeyDictionary

from attrs import evolve

from calculus import check as checker
from calculus.diagnostics import LampiError, did_you_mean, error
from calculus.limits import DATA_DEPTH
from calculus.program import Program
from calculus.program import load as load_source
from calculus.source import Source, Span
from cek.requests import FREE, Data
from cek.values.kinds import Failure
from cek.values.sizes import fit
from lampi.files import open_file, open_source
from lampi.running.result import Result
from runtime.driver import Ending
from runtime.journal.records import Event, History
from runtime.ledger import Ledger
from runtime.models.calls import Call, Reply
from runtime.options import Options
from runtime.policy.policy import Question
from runtime.policy.routes import rates
from runtime.runs import Live, Run
from runtime.tools.python import plain

if TYPE_CHECKING:
    from calculus.check.report import Report
    from runtime.models.providers import Providers
    from runtime.replay.recording import Recording

__all__ = [
    "Call", "Event", "LampiError", "Question", "Reply", "Result",
    "aresume", "arun", "check", "load", "recording", "replay", "resume", "run",
]  # fmt: skip

Runnable = str | Program | PathLike[str]
"""A text is lampi source. A file is named by a `Path`, or opened with `load`."""

_LENT = ("tools", "approve", "on_event", "ledger", "providers")
_FILE_OPTIONS: WeakKeyDictionary[Program, dict[str, Any]] = WeakKeyDictionary()
"""For the programs that were opened here, whose sources are known to make them again."""


class ResumeOptions(TypedDict, total=False):
    """What may change when a run is resumed. None means that it is not given."""

    model: str | Callable[[Call], Any] | None
    budget: Decimal | float | str | None
    max_steps: int | None
    max_in_flight: int | None
    attempts: int | None
    base_url: str | None
    trust: Iterable[str] | None
    price: Mapping[str, Any] | None
    tools: Mapping[str, Callable[..., Any]] | None
    approve: Callable[[Question], Any] | None
    on_event: Callable[[Event], object] | None
    ledger: Ledger | None
    providers: "Providers | None"


class RunOptions(ResumeOptions, total=False):
    """docs/python.md explains each."""

    simulate: bool | None
    answers: Mapping[str, Data] | None
    engine: str | None
    seed: int | None
    overlap: bool | None
    untyped: bool | None
    journal: bool | None
    fork: str | None


def load(path: str | PathLike[str]) -> Program:
    """The program in a `.lampi` file or a YAML team."""
    loaded = open_file(path)
    _FILE_OPTIONS[loaded.program] = loaded.options
    return loaded.program


def check(
    source: Runnable,
    input: Data = None,
    *,
    model: str | None = None,
    base_url: str | None = None,
    price: Mapping[str, Any] | None = None,
    assume_tokens: int = checker.ASSUMED_TOKENS,
) -> "Report":
    """A program's type, effects, certificate and cost bound. Raises LampiError if it would be refused."""
    program = program_of(source)
    options = Options(input=_data(input, "the input"), model=model, base_url=base_url, price=price)
    prices = cache(partial(rates, options))
    return checker.check(program, options.main(program), prices=prices, assumed_tokens=assume_tokens)


def run(source: Runnable, input: Data = None, **options: Unpack[RunOptions]) -> Result:
    """Check a program and run it. A refusal raises LampiError; any other end is in the result."""
    return _unless_interrupted(finish(start(source, input, **options)))


async def arun(source: Runnable, input: Data = None, **options: Unpack[RunOptions]) -> Result:
    """`run`, on the caller's event loop."""
    started = start(source, input, **options)
    return result_of(started, await started.afinish())


def resume(run: str = "last", *, assume: Data = ..., **options: Unpack[ResumeOptions]) -> Result:
    """Go on with a recorded run. `assume` is the result of a tool call whose outcome is unknown."""
    return _unless_interrupted(finish(reopen(run, assumed(assume), **options)))


async def aresume(run: str = "last", *, assume: Data = ..., **options: Unpack[ResumeOptions]) -> Result:
    """`resume`, on the caller's event loop."""
    reopened = reopen(run, assumed(assume), **options)
    return result_of(reopened, await reopened.afinish())


def replay(run: str = "last") -> Result:
    """A recorded run again, with no key, no call and no spend."""
    recorded = recording(run)
    machine, ending = recorded.replay()
    return Result.of(ending, machine.store(), FREE, recorded.id, recorded.program, recorded.options)


def recording(run: str = "last", with_keys: bool = False) -> "Recording":
    """A recorded run's program, options and completions. `with_keys` restores any keys that they held."""
    from runtime.journal import store as journal

    id = journal.find(_name(run))
    header, history, _ = journal.read(id, with_keys)
    return _recording(id, header, history)


def program_of(source: Runnable) -> Program:
    if isinstance(source, Program):
        return source
    if isinstance(source, PathLike):
        return load(source)
    if not isinstance(source, str):
        team = "; a team has its own `run`, `check`, `verify` and `program`" * hasattr(source, "program")
        raise TypeError(f"a program is a text, a Program or a Path, not a `{type(source).__name__}`{team}")
    if source.endswith((".lampi", ".yml", ".yaml")) and (os.path.isfile(source) or not {*source} & {*' \n("{'}):
        raise error("config", f"`{source}` is a file's name, not lampi source", hint=f'pass `lampi.load("{source}")`')
    program = load_source(source.removeprefix("\ufeff").replace("\r\n", "\n"))
    _FILE_OPTIONS[program] = {}
    return program


def settle(program: Program, input: Data, given: Mapping[str, Any]) -> Options:
    """A run's options: the caller's, then the file's, then the defaults. Raises LampiError unless it may run so."""
    chosen = {**_FILE_OPTIONS.get(program, {}), **recorded_options(given)}
    options = Options(input=_data(input, "the input"), own_model=callable(given.get("model")), **chosen)
    if not options.untyped:
        _admit(program, options)
    return options


def start(source: Runnable, input: Data = None, **given: Unpack[RunOptions]) -> Run:
    refuse_unknown(given, RunOptions.__annotations__)
    program = program_of(source)
    options = settle(program, input, given)
    journal, fork = given.get("journal"), given.get("fork")
    if journal is None:
        journal = not options.simulate or "IPython" in sys.modules  # a notebook shows the trace of a result
    sources = sources_of(program) if journal else None
    return Run.start(program, options, _live(given), sources, recording(fork, with_keys=True) if fork else None)


def reopen(run: str, decision: Data = None, **given: Unpack[ResumeOptions]) -> Run:
    from runtime.journal.store import Journal, find, home

    refuse_changes(given)
    journal, header, history = Journal.reopen(find(_name(run)))
    try:
        if where := header.get("temporal"):
            problem = f"the run {journal.id} lives on Temporal, and this is only a copy"
            raise error("config", problem, hint=f'use `lampi.Temporal("{where}").resume(…)`')
        changes = recorded_options(given) | ({"own_model": True} if given.get("model") else {})
        parent = header.get("fork")
        fork = recording(parent, with_keys=True) if parent and (home() / parent).exists() else None
        return Run.resume(_recording(journal.id, header, history), journal, _live(given), changes, decision, fork)
    except BaseException:
        journal.close()
        raise


def finish(run: Run) -> Result:
    return result_of(run, run.finish())


def sources_of(program: Program) -> list[list[str]]:
    """The name and text of each file that `program_from` needs. A program built some other way is printed."""
    if program in _FILE_OPTIONS:
        return [[source.name, source.text] for source in program.sources]
    from calculus.syntax.printer import show_program

    name = program.sources[0].name
    return [[name + ".lampi" * name.lower().endswith((".yml", ".yaml")), show_program(program.declarations)]]


def program_from(sources: list[list[str]]) -> Program:
    files = {name: Source(name, text) for name, text in sources}

    def read(path: str, wanted_at: Span) -> Source:
        if path not in files:
            raise error("config", f"the record does not hold {path}", wanted_at)
        return files[path]

    return open_source(files[sources[0][0]], read).program


def _name(run: object) -> str:
    if not isinstance(run, str):
        hint = "a result's `run` is None if it was not recorded; pass `journal=True` to record a simulation"
        raise error("config", f"a run is named by its id or `last`, not by a `{type(run).__name__}`", hint=hint)
    return run


def _recording(id: str, header: dict[str, Data], history: History) -> "Recording":
    from runtime.replay.recording import Recording

    options = Options(**{**header["options"], **history.options})
    return Recording(id, program_from(header["sources"]), options, history, header["folder"])


def _admit(program: Program, options: Options) -> None:
    span = program.main.pattern.span
    if options.input is None:
        if checker.admit(program):
            hint = 'give it after the program: `lampi run FILE "some text"`, or `lampi.run(program, "some text")`'
            raise error("config", "`main` takes an input, and none was given", span, hint)
        return
    try:
        checker.admit(program, options.main(program))
    except LampiError:
        if checker.takes_input(program):
            raise
        hint = "leave the input out, or write `let main input = …`"
        raise error("config", "an input was given, but `main` takes none", span, hint) from None


def refuse_unknown(given: Mapping[str, Any], known: Mapping[str, Any]) -> None:
    for name in given.keys() - known.keys():
        raise TypeError(f"there is no option `{name}`. {did_you_mean(name, known)}".strip())


def refuse_changes(given: Mapping[str, Any]) -> None:
    """Those that a resumed run cannot take."""
    refuse_unknown(given, ResumeOptions.__annotations__)
    if isinstance(given.get("model"), str):
        hint = "to change the model, start a new run that forks this one"
        raise error("config", "a resumed run keeps its model", hint=hint)


def recorded_options(given: Mapping[str, Any]) -> dict[str, Any]:
    """Those of the caller's choices that belong in `Options`."""
    live = (*_LENT, "journal", "fork")
    chosen = {name: value for name, value in given.items() if not (value is None or name in live or callable(value))}
    return chosen | ({"answers": _data(chosen["answers"], "the answers")} if "answers" in chosen else {})


def _live(given: Mapping[str, Any]) -> Live:
    lent = {name: given[name] for name in _LENT if given.get(name) is not None}
    for name in ("approve", "on_event"):
        if not callable(lent.get(name, print)):
            raise TypeError(f"`{name}` must be a function, not a `{type(lent[name]).__name__}`")
    if not isinstance(lent.get("tools", {}), Mapping):
        raise TypeError('`tools` is a dict of functions, by the `python` setting of each tool: {"name": function}')
    return Live(model=given["model"] if callable(given.get("model")) else None, **lent)


def _data(value: object, what: str) -> Data:
    try:
        fit(data := plain(value))
    except TypeError as problem:
        raise error("config", f"{what}: {problem}") from None
    except RecursionError:
        raise error("limit", f"{what}: this value has more than {DATA_DEPTH} levels, or holds itself") from None
    except Failure as failure:
        raise error("limit", f"{what}: {failure.message}") from None
    return data


def assumed(result: Data) -> list[Data] | None:
    return None if result is ... else [_data(result, "the assumed result")]


def result_of(run: Run, ending: Ending) -> Result:
    result = Result.of(ending, run.driver.machine.store(), run.log.cost, run.id, run.program, run.options)
    return evolve(result, cause=run.world.cause_of(ending))


def _unless_interrupted(result: Result) -> Result:
    """Ctrl-C must stop the caller's own loop too."""
    if result.status == "stopped" and result.error and result.error.kind == "interrupted":
        raise KeyboardInterrupt(f'go on with lampi.resume("{result.run}")' if result.run else "")
    return result
