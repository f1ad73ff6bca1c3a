"""A story is one run written down: the input, each answer, and who moved when. It can be saved, replayed and told."""

import json
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, cast

from attrs import frozen

from calculus.attachments import File, TextWithFiles, attach, bare
from calculus.data import Data
from calculus.diagnostics import Diagnostic, Label, LampiError, error, shortened
from calculus.files import read_source
from calculus.program import Program
from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from cek.engine import operations as op
from cek.inputs import input_term
from cek.machine import Machine
from cek.requests import Answer, Ask, Completion, Cost, Fault, Message, Use
from cek.scheduler.processes import DONE, Process, descendants
from cek.scheduler.state import Outcome
from cek.values.data import to_data, to_json
from cek.values.kinds import Cell
from proofs.explore.moves import TURN, is_move
from proofs.parameters import claim_as_main

FORMAT = 1
_SHOWN, _WIDTH = 60, 60  # steps of a story, and characters of a value
_PLACED = 12  # processes of a livelock
_NULL, _WITHOUT_MAIN = "input_is_null", "without_main"
_FILE, _ATTACHED = "$lampi file", "$lampi text with files"


@frozen
class Story:
    input: Data
    """As a run's: None for no input, and `()` for `null`."""
    answers: dict[str, dict[str, Data]]
    """By request: `{"value": …}`, `{"message": …}` with tool uses, both, or `{"fails": kind, "because": text}`."""
    moves: list[dict[str, Data]]
    """Each is `{"process": name, "arm": n}`, `{"timeout": id}`, or `{"stuck": true}` when nothing could move.

    A run that need not end by itself closes with `{"fails": name}` for a branch's failure, or `{"livelock": true}`.
    """
    claim: str | None = None
    """The claim that is run, if it is not `main`."""
    with_main: bool = False
    """Whether a `main` above the claim runs first, even if nothing uses it. So it did in older stories."""

    def __attrs_post_init__(self) -> None:
        fits = isinstance(self.answers, dict) and isinstance(self.moves, list) and isinstance(self.claim, str | None)
        if not (fits and all(isinstance(entry, dict) for entry in [*self.answers.values(), *self.moves])):
            raise TypeError("a story's answers and moves are dicts, and its claim is a name")

    def save(self, path: str | PathLike[str]) -> None:
        fields: dict[str, Data] = {"input": self.input, "answers": self.answers, "moves": self.moves}
        if self.claim is not None:
            fields |= {"claim": self.claim, _WITHOUT_MAIN: not self.with_main}
        saved = {"story": FORMAT, **fields, **({"input": None, _NULL: True} if self.input == () else {})}
        Path(path).write_text(to_json(_with_whole_files(saved)) + "\n", encoding="utf-8")

    @staticmethod
    def load(path: str | PathLike[str]) -> "Story":
        text = read_source(path).text
        try:
            found = json.loads(text, object_hook=_read_files)
            if found.pop("story") == FORMAT:
                found |= {"input": ()} if found.pop(_NULL, False) else {}
                with_main = "claim" in found and not found.pop(_WITHOUT_MAIN, False)
                return Story(**found, with_main=with_main)
        except (ValueError, TypeError, KeyError, AttributeError, RecursionError):
            raise error("config", f"{path} is not a story that `lampi verify` saved") from None
        raise error("config", f"{path} was saved by a newer lampi")

    def term(self, program: Program) -> t.Term:
        """The program on this story's input. A story does not say whether `verify` was told to skip the types."""
        if self.claim is not None:
            program = claim_as_main(program, self.claim, untyped=True, with_main=self.with_main)
        try:
            return program.term(input_term(program, self.input))
        except LampiError:
            return program.term(input_term(program, self.input, untyped=True))

    def play(self, machine: Machine) -> Iterator[None]:
        """Move a fresh machine, made without overlap, along the story. It pauses after each step and each answer.

        What is no move needs no place in the story. It is done first, unless it goes on for long.
        """
        moves, updating, machine.lenient = deque(self.moves), None, True
        turn_ends = TURN
        while not machine.outcome:
            free = [one for one in machine.ready if not is_move(one, updating) and not _doomed(one)]
            answered = [id for id in machine.calls if id in self.answers]
            move = moves[0] if moves else {}
            if failed := _failed(machine, move.get("fails")):
                moves.popleft()
                give_up(machine, failed)
            elif answered:
                machine.complete(answered[0], self._completion(machine.calls[answered[0]].request))
            elif not (updating in free or (free and machine.steps <= turn_ends)) and _can_make(machine, move, free):
                updating, turn_ends = _make(machine, moves.popleft()), machine.steps + TURN
            elif free:
                in_turn = free[0 if machine.steps <= turn_ends else -1]  # the last has waited longest
                process = updating if updating and updating in free else in_turn
                updating = None if isinstance(process.operation, op.Swap) else updating
                machine.focus(process)
                machine.advance(1)
            elif machine.calls:
                request = next(iter(machine.calls.values())).request
                assert request
                raise _misfit(f"it has no answer for request {request.id}", request.span)
            elif not moves and any(map(_doomed, machine.ready)):
                machine.focus(next(filter(_doomed, machine.ready)))
                machine.advance(1)
            else:
                raise _misfit("its next move cannot be made" if moves else "it ends before the program does")
            yield
        if moves:
            raise _misfit("the program ends before the story does")

    def _completion(self, request: Any) -> Completion:
        entry, cost = self.answers[request.id], Cost(calls=int(isinstance(request, Ask)))
        if "fails" in entry:
            return Fault(str(entry["fails"]), str(entry.get("because")), cost)
        return Answer(entry.get("value"), cost, cast(Message | None, entry.get("message")))

    def tell(self, machine: Machine) -> list[str]:
        """Play it, and give a line for each step that another process or the world had a part in."""
        steps: list[tuple[Process, str, Span, Cell | None]] = []
        users: dict[Cell, set[Process]] = defaultdict(set)

        def observe(what: str, process: Process, *details: Any) -> None:
            if process.operation and (deed := _deed(what, process, *details)):
                cell = details[0] if what in ("read", "write") else None
                steps.append((process, deed, process.operation.span, cell))
                if cell:
                    users[cell].add(process)

        machine.observer = observe
        for _ in self.play(machine):
            pass
        told = [step[:3] for step in steps if not step[3] or step[3].name or len(users[step[3]]) > 1]
        lines = [
            f"{number:>3}. {who(process)} {deed}\n"
            f"     {span.source.name}:{span.line} | {shortened(span.source.line(span.line).strip(), 100)}"
            for number, (process, deed, span) in enumerate(told, 1)
        ]
        half = _SHOWN // 2
        return (
            lines if len(lines) <= _SHOWN else [*lines[:half], f"     … {len(lines) - _SHOWN:,} more", *lines[-half:]]
        )


def _doomed(process: Process) -> bool:
    return isinstance(process.operation, op.Exit) and bool(
        process.operation.failure and process.operation.failure.fatal
    )


def _can_make(machine: Machine, move: dict[str, Data], free: list[Process]) -> bool:
    if "process" in move:
        process = _named(machine.ready, move["process"])
        return process is not None and process not in free and type(move.get("arm", 0)) is int
    if "stuck" in move:
        return machine.busy and not machine.ready
    return "livelock" in move or move.get("timeout") in list(machine.timers)


def _make(machine: Machine, move: dict[str, Data]) -> Process | None:
    """Gives the process if its move began an `update`."""
    if process := _named(machine.ready, move.get("process")):
        began, arm = isinstance(process.operation, op.Take), cast(int, move.get("arm", 0))
        machine.focus(process)
        machine.choose = lambda count: arm % count
        machine.advance(1)
        machine.choose = None
        return process if began else None
    if "stuck" in move:
        machine.advance(0)
    elif "livelock" in move:
        machine.end(Outcome("stopped", None, _livelock(machine)))
    else:
        machine.complete(str(move["timeout"]), Answer())
    return None


def _named(processes: Iterable[Process], name: Data) -> Process | None:
    return next((process for process in processes if process.name == name), None)


def _processes(machine: Machine) -> Iterable[Process]:
    return descendants(machine.main.inner) if machine.main.inner else [machine.main]


def _failed(machine: Machine, name: Data) -> Process | None:
    """The process of that name, or the one above it that its failure has reached."""
    for process in _processes(machine) if name else ():
        is_above = not process.join or f"{name}.".startswith(f"{process.name}.")
        if is_above and isinstance(process.operation, op.Exit) and process.operation.failure:
            return process
    return None


def give_up(machine: Machine, process: Process) -> None:
    """End a run with the failure that one of its processes has met, without waiting for the others."""
    assert isinstance(process.operation, op.Exit) and process.operation.failure
    machine.abort(process.operation.failure)


def running(machine: Machine) -> list[Process]:
    """The processes that have not ended, and do not wait for branches of their own."""
    return [process for process in _processes(machine) if process.status is not DONE and not process.inner]


def _livelock(machine: Machine) -> Diagnostic:
    labels = [Label(machine.engine.position(one.state), f"{who(one)} is here") for one in running(machine)[:_PLACED]]
    hint = "give the loop a way out or a bound; if it is meant to run for ever, use `lampi verify --safety`"
    return Diagnostic("livelock", "from here the run goes on for ever, whatever happens", tuple(labels), hint)


def who(process: Process) -> str:
    return "main" if process.name == "main" else f"branch {process.name}"


def _misfit(why: str, span: Span = NOWHERE) -> LampiError:
    return error("config", f"the story does not fit this program: {why}", span, "run `lampi verify` again")


def _deed(what: str, process: Process, *details: Any) -> str | None:
    if what in ("send", "receive", "read", "write"):
        thing, value = details
        name = f"`{thing.name}`" if thing.name else f"the cell of line {thing.span.line}"
        return f"{what}s {_value(to_data(value))} {({'read': 'from', 'write': 'to'}).get(what, 'on')} {name}"
    if what == "answer":
        request, completion = details
        name = request.tool.name if isinstance(request, Use) else request.agent.name
        if isinstance(completion, Fault):
            return f"calls `{name}`, which fails with `{completion.kind}`"
        if completion.message and completion.message["uses"]:
            return f"calls `{name}`, which asks for the tool `{completion.message['uses'][0]['name']}`"
        return f"calls `{name}`, which answers {_value(completion.value)}"
    if what == "exit" and isinstance(process.operation, op.Exit) and (failure := process.operation.failure):
        return None if failure.branch else f"fails with `{failure.kind}`"
    if what == "pick":
        return f"picks {_value(to_data(details[1]))}"
    if what == "timeout":
        return "runs out of time"
    return f"closes `{details[0].name}`" if what == "close" else None


def _value(data: Data) -> str:
    return "()" if data is None else shortened(to_json(data), _WIDTH)


def _with_whole_files(data: object) -> object:
    """JSON would only name them."""
    match data:
        case File():
            return {_FILE: data.to_stored()}
        case TextWithFiles():
            return {_ATTACHED: _with_whole_files([bare(data), *data.files])}
        case dict():
            return {name: _with_whole_files(part) for name, part in data.items()}
        case list() | tuple():
            return [_with_whole_files(item) for item in data]
    return data


def _read_files(fields: dict[str, Any]) -> object:
    if fields.keys() == {_ATTACHED}:
        text, *files = fields[_ATTACHED]
        return attach(text, files)
    return File.from_stored(fields[_FILE]) if fields.keys() == {_FILE} else fields
