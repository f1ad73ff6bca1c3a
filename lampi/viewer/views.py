"""The states and events of a timeline in plain words, for the terminal and the page alike."""

from collections.abc import Iterator, Mapping
from itertools import islice
from types import MappingProxyType
from typing import Any, NamedTuple

from attrs import define, evolve, field

from calculus.reduction.substitution import rebuild
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.printer import show_term
from calculus.syntax.walk import children
from cek.engine import operations as op
from cek.engine import stepping as engines
from cek.engine.frames import Frame, about, frame_span, frames, unwind
from cek.requests import FREE, Agent, Answer, Ask, Completion, Request, Timer, Tool, Use
from cek.scheduler.processes import BLOCKED, DONE, Process
from cek.values.kinds import Cell, Channel, Failure, Value
from lampi.costs import spend
from lampi.viewer.readback import MORE, glimpse
from lampi.viewer.rules import IN_ONE_STEP, MEANINGS
from lampi.viewer.timeline import Event, Timeline
from runtime.identity import name_of

Row = tuple[str, str]
HOLE = t.Var("□")
_SEARCH = 200  # frames to look through for the user's own
_MESSAGES = 5  # of a buffer
_LONG = 2_000  # characters
_OPERANDS = 24  # a frame shows no more of them
_EFFECTS = op.Read, op.Write, op.Take, op.Swap, op.Send, op.Receive, op.Close, op.Fork, op.Ask, op.Use


class View(NamedTuple):
    """One process."""

    mode: str
    """`evaluate`, `return`, `perform`, `raise`, `wait` or `done`."""
    control: str
    span: Span
    env: list[Row]
    frames: list[Row]
    """Both innermost first. If there are more, the last row says so."""


def rule_of(timeline: Timeline) -> str:
    """The name of the next move."""
    if timeline.outcome:
        return ""
    if request := timeline.due:
        return "Timeout" if isinstance(request, Timer) else "Answer"
    process = timeline.mover
    if process.operation:
        return type(process.operation).__name__
    name = about(process.state[0]).name
    return name + "-Start" if name in ("Send", "Receive") else name


def meaning_of(timeline: Timeline) -> str:
    process, name = timeline.mover, rule_of(timeline)
    if name and not getattr(timeline.engine, "fine", True) and not timeline.due and evaluated(process):
        return IN_ONE_STEP
    return MEANINGS.get(name, "")


def evaluated(process: Process) -> t.Term | None:
    """The term that a process is about to evaluate, if that is what it does next."""
    rule = process.state[0]
    return None if process.operation or rule is process.state[2][0] else about(rule).term


def in_own_code(timeline: Timeline) -> bool:
    """Whether the next move is the user's, or else something that they would want to see in a library."""
    if timeline.outcome or not timeline.ready or timeline.ready[0].operation:
        return True
    rule, _, kont = timeline.ready[0].state
    what = about(rule)
    if not (what.term.span if what.term else kont[-1] if what.frame else frame_span(kont)).source.library:
        return True
    return what.name == "Y-Bound" or rule is unwind or timeline.due is not None


def at_effect(timeline: Timeline) -> bool:
    return timeline.due is not None or type(timeline.mover.operation) in _EFFECTS


def who(process: Process) -> str:
    return process.name if process.join is None or "/" in process.name else f"branch {process.name}"


def cost_of(timeline: Timeline) -> str:
    return spend(timeline.cost, simulated=timeline.simulated) if timeline.cost != FREE else ""


@define
class Viewer:
    timeline: Timeline
    defined: Mapping[str, Value] = MappingProxyType({})
    """Names that need no explaining."""
    library: bool = False
    """Whether to look inside library code."""
    limit: int = 120
    """Characters of each term or value."""
    rows: int = 8
    _texts: dict[int, tuple[object, Any]] = field(factory=dict, init=False)
    """By the id of a value, term or frame: itself, which keeps the id in use, and how it is shown."""

    def forget(self) -> None:
        """An answer may have arrived for values that were shown as pending."""
        self._texts.clear()

    def value(self, value: Value) -> str:
        if id(value) not in self._texts:
            shown = show_term(self._glimpse(value), self.limit)
            self._texts[id(value)] = value, shown[:-1] if shown.endswith("……") else shown  # cut twice at one place
        text: str = self._texts[id(value)][1]
        return text

    def view(self, process: Process) -> View:
        mode, control = self.control(process)
        if mode == "done" and not self._failure(process):
            return View(mode, control, process.span, [], [])
        env = (
            (name, self.value(value))
            for name, value in self.bindings(process)
            if not (isinstance(value, Agent | Tool) and value.name == name)  # that would say `critic = critic`
        )
        return View(mode, control, self.span(process), self._cut(env), self._cut(self._frames(process.state[2])))

    def span(self, process: Process) -> Span:
        rule, _, kont = process.state
        if self.library and rule and rule is not unwind:
            term = about(rule).term
            return term.span if term else frame_span(kont)
        failure = self._failure(process)
        return failure.span if failure else engines.position(process.state)

    def control(self, process: Process) -> tuple[str, str]:
        rule, subject, kont = process.state
        operation = process.operation
        if process.status is DONE:
            return "done", self._ending(operation) if isinstance(operation, op.Exit) else "cancelled"
        if process.status is BLOCKED:
            return "wait", self.wish(process)
        if rule is None:
            return "perform", self._operation(subject)
        if rule is unwind:
            return "raise", self._failed(subject)
        if rule is kont[0]:
            return "return", self.value(subject[1] if about(rule).frame == "ReceiveK" else subject)  # not its arm
        term = about(rule).term
        assert term
        if id(term) not in self._texts:
            # Printing even the start of a long chain takes a walk along all of it.
            chain = isinstance(term, t.Binary | t.App) and term.span.end - term.span.start > _LONG
            self._texts[id(term)] = term, self._as_written(term.span) if chain else show_term(term, self.limit)
        return "evaluate", self._texts[id(term)][1]

    def bindings(self, process: Process) -> Iterator[tuple[str, Value]]:
        """The environment of the control, or else that of the nearest frame which has one."""
        rule, env, kont = process.state
        own = [(about(rule), env)] if rule and rule is not unwind and rule is not kont[0] else []
        held = ((about(frame[0]), frame[2]) for frame in islice(frames(kont), _SEARCH))
        for places in own, held:
            for what, env in places:
                if what.term and (self.library or not what.term.span.source.library):
                    seen = set()
                    for name, value in what.scope.bindings(env):
                        if name not in seen:
                            seen.add(name)
                            yield name, value
                    return

    def wish(self, process: Process) -> str:
        """What a blocked process waits for."""
        if join := process.inner:
            left = [child for child in join.children[:_SEARCH] if child.status is not DONE]
            if not join.left:
                whom = "the calls of its branches"
            elif len(left) != join.left or len(left) > 4:
                whom = f"{join.left:,} of its branches"
            else:
                whom = who(left[0]) if len(left) == 1 else f"branches {', '.join(child.name for child in left)}"
            seconds = join.fork.seconds
            return f"for {whom}" + (f", at most {self.value(seconds)} s" if seconds is not None else "")
        match process.operation:
            case op.Send(channel, value) if process in channel.senders:
                return f"to send {self.value(value)} on {self.label(channel)}"
            case op.Receive(channels) if any(process in channel.receivers for channel in channels):
                return f"to receive on {' or '.join(map(self.label, channels))}"
            case op.Ask() | op.Use() as call if process.latest_id() in self.timeline.calls:
                return f"for {self._operation(call)}"
        return "for an earlier call"

    def summary(self, process: Process) -> str:
        mode, control = self.control(process)
        return {"wait": "waits ", "done": ""}.get(mode, f"ready to {mode} ") + control

    def label(self, thing: Cell | Channel) -> str:
        return self.timeline.labels.get(thing) or thing.name or "ref"

    def contents(self, thing: Cell | Channel) -> str:
        if isinstance(thing, Cell):
            return self.value(thing.value)
        first = [self.value(message) for message in islice(thing.buffer, _MESSAGES)]
        held = f"[{', '.join(first)}{', …' * (len(thing.buffer) > _MESSAGES)}]"
        state = f"{len(thing.buffer):,} of {thing.capacity:,}: {held}" if thing.capacity else "rendezvous"
        return state + ", closed" * thing.closed

    def request(self, request: Request) -> str:
        """What is asked, without the name of who is."""
        if isinstance(request, Ask):
            return self.value(request.messages[-1]["text"] if request.messages else "")
        return self.value(request.argument) if isinstance(request, Use) else f"{self.value(request.seconds)} s"

    def completion(self, completion: Completion) -> str:
        if not isinstance(completion, Answer):
            return f"fails with {completion.kind}: {self.value(completion.message)}"
        uses = completion.message["uses"] if completion.message else ()
        wanted = ", ".join(f"{use['name']} {use['arguments']}" for use in uses)
        return f"wants {wanted[: self.limit]}" if uses else self.value(completion.value)

    def event(self, event: Event) -> str | None:
        """What a process did, or None if it is not worth a line."""
        _, kind, process, subject, value, _ = event
        match kind:
            case "send":
                return f"sends {self.value(value)} on {self.label(subject)}"
            case "receive":
                return f"receives {self.value(value)} on {self.label(subject)}"
            case "read":
                return f"reads {self.value(value)} from {self.label(subject)}"
            case "write":
                return f"writes {self.value(value)} to {self.label(subject)}"
            case "close":
                return f"closes {self.label(subject)}"
            case "request" if not isinstance(subject, Timer):
                return f"{'asks' if isinstance(subject, Ask) else 'calls'} {name_of(subject)} {self.request(subject)}"
            case "answer" if isinstance(subject, Timer):
                return f"times out after {self.request(subject)}"
            case "answer":
                return f"hears {name_of(subject)} ({value.origin.label}): {self.completion(value.completion)}"
            case "exit" if process.join and self._failure(process):
                return self.summary(process)
            case "cancel":
                return "is cancelled"
        return None

    def _glimpse(self, value: Value, limit: int | None = None) -> t.Term:
        return glimpse(value, self.defined, self.timeline.labels, limit or self.limit)

    def _as_written(self, span: Span) -> str:
        end = min(span.end, span.start + self.limit)
        return " ".join(span.source.text[span.start : end].split()) + "…" * (end < span.end)

    def _cut(self, rows: Iterator[Row]) -> list[Row]:
        found = list(islice(rows, self.rows + 1))
        return found if len(found) <= self.rows else [*found[: self.rows], ("…", "")]

    def _failure(self, process: Process) -> Failure | None:
        return process.operation.failure if isinstance(process.operation, op.Exit) else None

    def _failed(self, failure: Failure) -> str:
        return f"{failure.kind}: {self.value(failure.message)}"

    def _ending(self, exit: op.Exit) -> str:
        return f"failed with {self._failed(exit.failure)}" if exit.failure else f"ended with {self.value(exit.value)}"

    def _operation(self, operation: op.Operation) -> str:
        match operation:
            case op.Allocate(Channel() as channel):
                return f"nu({channel.name}, {channel.capacity})" if channel.capacity else f"nu {channel.name}"
            case op.Allocate(Cell() as cell):
                return f"{f'shared {cell.name} =' if cell.name else 'ref'} {self.value(cell.value)}"
            case op.Read(cell) | op.Take(cell):
                return f"read {self.label(cell)}"
            case op.Write(cell, value) | op.Swap(cell, value):
                return f"write {self.label(cell)} {self.value(value)}"
            case op.Send(channel, value):
                return f"{self.label(channel)}!({self.value(value)})"
            case op.Receive(channels):
                return "select " * (len(channels) > 1) + ", ".join(f"{self.label(one)}?" for one in channels)
            case op.Close(channel):
                return f"close {self.label(channel)}"
            case op.Consult(((agent, (_, subject, *_)),)):
                return f"{agent.name} {self.value(subject)}"
            case op.Fork(jobs):
                return f"fork {len(jobs):,} branch{'es' * (len(jobs) != 1)}"
            case op.Ask(agent, subject, conversation):
                return f"{'converse ' * conversation}{agent.name} {self.value(subject)}"
            case op.Use(tool, argument):
                return f"{tool.name} {self.value(argument)}"
            case op.Exit(value, failure):
                return f"exit with {self._failed(failure)}" if failure else f"exit {self.value(value)}"
        return "try"  # entering or leaving one, which takes no step

    def _frames(self, kont: Frame) -> Iterator[Row]:
        for count, frame in enumerate(frames(kont)):
            if self.library or frame[1] is None or not frame_span(frame).source.library:
                if id(frame) not in self._texts:
                    self._texts[id(frame)] = frame, (about(frame[0]).frame, self._context(frame))
                yield self._texts[id(frame)][1]
            elif count > _SEARCH + self.rows:
                yield "…", ""
                return

    def _context(self, frame: Frame) -> str:
        """The term that a frame stands for, with a hole where the value goes."""
        what, small = about(frame[0]), self.limit // 2
        if what.frame == "FunK":
            return show_term(t.App(self._glimpse(frame[2], small), HOLE), self.limit)
        if what.frame == "GiveK":
            return show_term(t.App(HOLE, self._glimpse(frame[2], small)), self.limit)
        if what.frame == "LibraryK":
            return self._as_written(frame[-1])
        if what.term is None or what.hole is None:
            return show_term(what.term, self.limit) if what.term else ""
        operands = _operands(what.term)
        if len(operands) > _OPERANDS:
            return show_term(t.List((MORE, HOLE, MORE)))
        plugs: dict[int, t.Term] = {id(what.hole): HOLE}
        if what.name in ("Next", "Prim", "Offer") and len(frame) > 3:
            done, index = frame[3], next(index for index, part in enumerate(operands) if part is what.hole)
            while done:
                (value, done), index = done, index - 1
                plugs[id(operands[index])] = self._glimpse(value, small)
        return show_term(_plug(what.term, plugs, len(operands)), self.limit)


def _operands(term: t.Term) -> list[t.Term] | tuple[t.Term, ...]:
    if isinstance(term, t.List | t.Tuple):
        return term.items
    if isinstance(term, t.Select):
        return [arm.channel for arm in term.arms]
    if not isinstance(term, t.App):
        return [child for _, child in children(term)]
    arguments: list[t.Term] = []
    while isinstance(term, t.App) and len(arguments) < 4:  # no builtin takes more
        arguments.insert(0, term.argument)
        term = term.function
    return arguments


def _plug(term: t.Term, plugs: Mapping[int, t.Term], depth: int) -> t.Term:
    """Replace the operands of a term. In `f a b` and in a `select` they lie deeper than its children."""
    if id(term) in plugs or not depth:
        return plugs.get(id(term), term)
    if isinstance(term, t.App):
        return evolve(term, function=_plug(term.function, plugs, depth - 1), argument=_plug(term.argument, plugs, 0))
    inner = 1 if isinstance(term, t.Select) else 0
    return rebuild(term, [(pattern, _plug(child, plugs, inner)) for pattern, child in children(term)])
