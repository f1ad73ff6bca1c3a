"""The state of one pass over a program, which the parts of the interpreter share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from decimal import Decimal
from math import inf
from typing import NamedTuple, TypeAlias

from attrs import define, field

from calculus.check.flow import acts
from calculus.check.flow import values as v
from calculus.check.flow.amounts import Amount, Symbol, top
from calculus.check.flow.fuel import Tank
from calculus.check.flow.heap import STORES, Heap
from calculus.check.flow.lattice import join, join_all, settle
from calculus.check.flow.typed import described
from calculus.check.flow.usage import ARGUMENT, Access, Footprint, Place, Touch, Usage
from calculus.check.flow.values import NOTHING, UNKNOWN, Kind, Value, alternatives
from calculus.diagnostics import Diagnostic, Label
from calculus.source import NOWHERE, Span
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import holds_a_file

Prices: TypeAlias = Callable[[str | None, str | None], tuple[Decimal, ...] | None]
"""From a model and a base URL to the most that one input token, one output token and perhaps the request itself cost,
if that is known. An infinite price of output says that the model is billed for more than its limit on tokens."""

CALLS = (None, "calls")
"""The key of a cost: an agent's name or None for all, and what is counted."""
_ON_PLACES = ("read", "write", "send", "recv", "close")


class Detail(NamedTuple):
    """How closely a program is followed. Less detail is quicker, as sound, and less exact."""

    room: int
    """The turns of loops, multiplied through their nesting, that are taken one by one."""
    few: int
    """A loop of so few turns always is."""
    blurred: bool = False
    """Computed data is not followed, and cells are told apart only by where they are made."""


class Request(NamedTuple):
    """Why a function is called, where an agent or a tool must know."""

    how: str
    """`choose`, `converse`, or `offer` for a model's use of a tool."""
    size: Amount = 0
    """Of the options, of the conversation, or of the model's arguments."""
    exits: bool = False
    """Whether `converse` may add tools that end the agent's turn. `size` then counts them too."""


@define
class Findings:
    """Each list of diagnostics is a dict, to keep their order and drop repeats."""

    errors: dict[Diagnostic, None] = field(factory=dict)
    conflicts: dict[Diagnostic, None] = field(factory=dict)
    reasons: dict[Diagnostic, None] = field(factory=dict)
    """For withholding the certificate."""
    unbounded: dict[Diagnostic, None] = field(factory=dict)
    unpriced: dict[Diagnostic, None] = field(factory=dict)
    told: set[Hashable] = field(factory=set)
    """Two branches are told of once for each thing that they share."""
    touches: set[Touch] = field(factory=set)
    contested: set[Place] = field(factory=set)
    """Those on which two branches clash."""
    assumed: set[str] = field(factory=set)
    doubt: bool = False
    """A closer study may find a fault: in cells that were not told apart, or in what is offered as a tool."""

    @property
    def blameless(self) -> bool:
        return not (self.errors or self.conflicts or self.doubt)


@define
class Study:
    """What lasts from one pass to the next."""

    detail: Detail
    tank: Tank
    size: int
    """The tokens taken to be enough for the input, or for a tool's result."""
    prices: Prices | None
    watches_choices: bool = False
    model: str | None = None
    """For agents that name none, if it is known."""
    has_pictures: bool = False
    """Whether an image or a PDF has been met."""
    heap: Heap = field(factory=Heap)
    paths: dict[tuple[int, Hashable], int] = field(factory=dict)
    places: dict[Hashable, Place] = field(factory=dict)
    passes: int = 0


@define
class Summary:
    """A loop's claim about its own recursive calls."""

    calls: Symbol
    """Counts them in a cost, and names the loop's `self`."""
    left: Symbol
    """The turns that are left, on which a result's size may depend."""
    result: Value = NOTHING
    footprint: Footprint = field(factory=dict)
    cost: dict[Hashable, Amount] = field(factory=dict)
    given: Value = NOTHING
    """The arguments of those calls, in the run of the body that is under way."""
    consulted: bool = False

    def give(self, run: "Run", argument: Value) -> None:
        """A call whose result is the loop's own."""
        inner = [one for one in argument.symbols if one.depth > self.calls.depth or one in (self.calls, self.left)]
        self.given = join(self.given, settle(argument, {symbol: symbol.limit for symbol in inner}))
        run.usage.charge({self.calls: 1})
        run.usage.then(acts.again(self.calls.depth))

    def call(self, run: "Run", argument: Value) -> Value:
        self.give(run, argument)
        self.consulted = True
        run.usage.add(Usage(self.footprint.copy(), self.cost.copy()))
        return self.result


class Run(ABC):
    def __init__(self, study: Study) -> None:
        self.study, self.heap, self.detail = study, study.heap, study.detail
        self.spend = study.tank.spend
        self.usage, self.found = Usage(), Findings()
        self.site = NOWHERE
        """The call in the user's own source that is under way."""
        self.path = 0
        self.moment = 0
        """Moves on with whatever makes a call's result unfit for reuse: a new place, or a look at an ordered cell."""
        self.timeless = study.detail.blurred
        """Whether all that is left of the pass stands for several runs of itself, so that no moment matters."""
        self.per_message: dict[Place, Usage] = {}
        """The most that handling one message costs, where that is charged to its channel."""
        self.room = study.detail.room
        self.many = study.detail.blurred
        """Whether the code in hand stands for several runs of itself."""
        self.racy = False
        self.level = 0.0
        """The turns left to the innermost `Y`. Code that recurs at another level does so by that `Y`."""
        self.summaries: list[Summary] = []
        self.unrolled: dict[Value, int] = {}
        """For the function of each `Y` under way, how many more turns may be taken one by one."""

    @abstractmethod
    def call(self, function: Value, argument: Value, step: Hashable, request: Request | None = None) -> Value:
        """`step` tells this call from the others that its caller makes."""

    @abstractmethod
    def put(self, places: list[Place], value: Value) -> Value:
        """Write or send."""

    def described(self, signature: s.Signature) -> Value:
        """Any input, or any result of a tool, of the size that is assumed."""
        if holds_a_file(signature):
            self.study.has_pictures = True
            self.found.assumed.add("file")
        return described(signature, self.study.size, self.site)

    def measure(self, work: Callable[[], Value]) -> tuple[Value, Usage]:
        """Do some work, and leave it to the caller to account for it."""
        outer, self.usage = self.usage, Usage()
        value = work()
        inner, self.usage = self.usage, outer
        return value, inner

    def measure_many(self, work: Callable[[], Value]) -> tuple[Value, Usage]:
        """`measure`, for work that stands for several runs of itself."""
        outer, self.many = self.many, True
        measured = self.measure(work)
        self.many = outer
        return measured

    def either(self, measured: Iterable[tuple[Value, Usage]]) -> Value:
        """Account for whichever of several ways is taken."""
        values, ways, dearest = [], [], Usage()
        for value, usage in measured:
            values.append(value)
            ways.append(usage.take_act())
            dearest.otherwise(usage)
        dearest.act = acts.either(ways)
        self.usage.add(dearest)
        return join_all(values)

    def repeat(self, usage: Usage, count: Amount, why: Diagnostic) -> None:
        """Account for work that is done several times. `why` explains a count with no bound."""
        if top(count) == inf and usage.cost.get(CALLS, 0) not in (0, inf):
            self.found.unbounded[why] = None
        usage.repeat(count)
        self.usage.add(usage)

    def here(self, span: Span) -> Span:
        return self.site if span.source.library and self.site is not NOWHERE else span

    def note(self, kind: str, message: str, span: Span = NOWHERE, hint: str = "") -> Diagnostic:
        return Diagnostic(kind, message, (Label(self.here(span)),), hint)

    def allocate(
        self, name: str, span: Span, site: Hashable, shared: bool = False, capacity: tuple[float, float] | None = None
    ) -> Value:
        """A cell, or with a capacity a channel."""
        many, cell = self.many and not shared, capacity is None
        self.moment += not self.timeless
        key = self.path, site, many
        place = Place(name, span, shared, many, cell and not self.detail.blurred, capacity)
        place = self.study.places.setdefault(key, place)
        return v.make(Kind.PLACE, place)

    def touch(
        self,
        action: str,
        place: Place,
        span: Span = NOWHERE,
        sure: bool = True,
        by: str = "",
        through: Iterable[Hashable] | None = None,
    ) -> None:
        self.found.touches.add(touch := Touch(action, place))
        self.usage.touch(touch, Access(self.here(span), sure and not place.many, by, frozenset(through or ())))

    def access(self, action: str, target: Value, span: Span = NOWHERE) -> list[Place]:
        """Touch a cell or a channel, and give all those that it may be."""
        targets = [one for one in alternatives(target) if _is_place(one)]
        places = [one.tag if one.kind is Kind.PLACE else ARGUMENT for one in targets]
        for place, one in zip(places, targets, strict=True):
            self.touch(action, place, span, sure=len(places) == 1, through=one.info)
        self.spend(len(places))
        return places

    def private(self, footprint: Footprint, roots: Iterable[Value]) -> set[Place]:
        """The cells and channels that some work made for itself: they cannot be reached from what it was given."""
        own = {touch.place for touch in footprint if touch.action in _ON_PLACES and not touch.place.shared}
        return own and own - self.heap.reach(roots, self.study.tank) - {ARGUMENT}

    def load(self, places: Sequence[Place]) -> Value:
        self.moment += not self.timeless and any(place.ordered for place in places)
        return join_all([UNKNOWN if place is ARGUMENT else self.heap.load(place, self.many) for place in places])

    def store(self, places: Iterable[Place], value: Value) -> None:
        self.usage.charge({STORES: 1})
        for place in places:
            self.heap.store(place, value, self.many)


def _is_place(value: Value) -> bool:
    return value.kind is Kind.PLACE or value is UNKNOWN
