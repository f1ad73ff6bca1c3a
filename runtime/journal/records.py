"""What a run writes down as it goes, and what can be read back from that. Where it is kept is not decided here.

A record is a list that starts with its kind. Requests are not recorded: the machine makes them again.

    sent     id, dollars                  an attempt that may cost this much is about to leave
    paid     id, cost                     what it did cost
    slip     id, text, why                its reply was no answer, and a repair follows
    asked    id                           the run stopped for a person's decision on a tool call
    decided  id, decision                 that decision
    begun    id                           a call that needs care is about to start
    unbegun  id                           it never did
    done     id, mark, steps, completion  the machine was given this
    spare    id, mark, null, completion   it arrived when the machine no longer wanted it
    rewind   count, ids                   only so many `done` records stand; the rest, but for these ids, become spares
    options  changes                      a resume began, with these options changed
    end      status, error, cost, steps
"""

from collections.abc import Callable
from decimal import Decimal
from typing import NamedTuple

from attrs import define, field

from cek.requests import FREE, Answer, Ask, Completion, Cost, Data, Fault, Request, Use
from cek.values.data import to_json
from runtime.identity import mark, name_of
from runtime.keys import redact, secrets

Record = list[Data]
RETRIED = ("provider", "tool")
"""The kinds of failure that a resume tries again, where they ended the run."""


@define
class Event:
    """Something that people may want to see while a run goes on."""

    kind: str
    """For a model: `call`, `text`, `retry`, `repair` and `answer`. For a tool: `tool` and `result`.
    For both: `fault` and `withdrawn`."""
    id: str
    process: str
    name: str
    """Of the agent or the tool."""
    text: str = ""
    data: Data = field(default=None, repr=False)
    """The body of a `call` as the provider gets it, the argument of a `tool`, or an `answer` or a `result`."""
    spent: Cost = FREE
    """By the whole run so far."""


@define
class Log:
    """Counts what a run spends, and passes records and events on to whoever wants them."""

    store: Callable[[list[Record]], object] | None = None
    """Keeps some records, all or none, before it returns."""
    on_event: Callable[[Event], object] | None = None
    cost: Cost = FREE
    _unsaved: list[Record] = field(factory=list, init=False)
    _secrets: dict[str, str] | None = field(default=None, init=False, repr=False)

    def write(self, *record: Data) -> None:
        if self.store:
            self._unsaved.append(list(record))

    def paid(self, id: str, cost: Cost) -> None:
        self.cost += cost
        if self.store:
            self._unsaved.append(["paid", id, cost_to_data(cost)])

    def completed(self, kind: str, request: Request, completion: Completion, steps: int | None = None) -> None:
        if self.store:
            self._unsaved.append([kind, request.id, mark(request), steps, completion_to_data(completion)])

    def tell(self, kind: str, request: Ask | Use, text: str = "", data: Data = None) -> None:
        if self.on_event:
            if self._secrets is None:
                self._secrets = secrets()
            text = redact(text, self._secrets)
            try:
                self.on_event(Event(kind, request.id, request.process, name_of(request), text, data, self.cost))
            except BaseException:
                self.on_event = None  # the run now ends, and must be able to save what it has
                raise

    def tell_end(self, request: Ask | Use, completion: Completion) -> None:
        if isinstance(completion, Fault):
            return self.tell("fault", request, completion.message, completion.kind)
        value = completion.message["text"] if completion.message else completion.value
        text = value if isinstance(value, str) else to_json(value)
        self.tell("answer" if isinstance(request, Ask) else "result", request, text, completion.value)

    def flush(self) -> None:
        if self._unsaved and self.store:
            records, self._unsaved = self._unsaved, []
            self.store(records)


def cost_to_data(cost: Cost) -> list[Data]:
    return [cost.calls, cost.input_tokens, cost.output_tokens, str(cost.usd or 0), round(cost.seconds, 3) or 0]


def cost_from_data(data: Data) -> Cost:
    return Cost(data[0], data[1], data[2], Decimal(data[3]), data[4])


def completion_to_data(completion: Completion) -> list[Data]:
    """Without its cost, which the `paid` records hold."""
    if isinstance(completion, Fault):
        return [completion.kind, completion.message, completion.hint]
    return [completion.value] if completion.message is None else [completion.value, dict(completion.message)]


def completion_from_data(data: Data, cost: Cost = FREE) -> Completion:
    return Fault(data[0], data[1], cost, data[2]) if len(data) == 3 else Answer(data[0], cost, *data[1:])


class Done(NamedTuple):
    id: str
    mark: int | None
    steps: int | None
    """The machine's count of steps at the time, if it was still busy."""
    completion: Completion

    def answers(self, request: Request) -> bool:
        return self.mark in (None, mark(request))


class End(NamedTuple):
    status: str
    error: dict[str, Data] | None
    cost: Cost
    steps: int


@define
class History:
    """The sum of a run's records."""

    dones: list[Done] = field(factory=list)
    spares: dict[str, Done] = field(factory=dict)
    slips: dict[str, list[tuple[str, str]]] = field(factory=dict)
    begun: set[str] = field(factory=set)
    asked: set[str] = field(factory=set)
    decisions: dict[str, Data] = field(factory=dict)
    """True, False, or a list that holds the result to assume."""
    options: dict[str, Data] = field(factory=dict)
    end: End | None = None
    costs: dict[str, Cost] = field(factory=dict)
    """By request. An attempt whose end was never recorded counts at its reservation."""
    _sent: dict[str, Cost] = field(factory=dict)

    @property
    def cost(self) -> Cost:
        return sum(self.costs.values(), FREE)

    def add(self, record: Record) -> None:
        self.end = None
        match record:
            case ["done" | "spare" as kind, id, mark, steps, data]:
                done = Done(id, mark, steps, completion_from_data(data, self.costs.get(id, FREE)))
                if kind == "spare":
                    self.spares[id] = done
                else:
                    self.spares.pop(id, None)
                    self.dones.append(done)
            case ["sent", id, usd]:
                self._sent[id] = before = self.costs.get(id, FREE)
                self.costs[id] = before + Cost(usd=Decimal(usd))
            case ["paid", id, cost]:
                self.costs[id] = self._sent.pop(id, self.costs.get(id, FREE)) + cost_from_data(cost)
            case ["slip", id, text, why]:
                self.slips.setdefault(id, []).append((text, why))
            case ["asked", id]:
                self.asked.add(id)
            case ["decided", id, decision]:
                self.asked.discard(id)
                self.decisions[id] = decision
            case ["begun", id]:
                self.begun.add(id)
                self.decisions.pop(id, None)
            case ["unbegun", id]:
                self.begun.discard(id)
            case ["rewind", count, again]:
                self.spares |= {done.id: done for done in self.dones[count:]}
                for id in again:
                    del self.spares[id]
                del self.dones[count:]
            case ["options", changes]:
                self.options |= changes
                self._sent.clear()
            case ["end", status, error, cost, steps]:
                self.end = End(status, error, cost_from_data(cost), steps)
            case _:
                raise ValueError(f"a record of the unknown kind {record[:1]}")
