"""The checker's abstract interpreter, made to watch for two things more: failing, and going on for ever.

A step that may fail leaves a mark in the footprint of the work around it, as a use of a cell does, and a `try` takes
the marks of its body away. What is left at the end may end the run. Calls leave no mark, since their failure is no
finding.

A send fails if its channel may have been closed before. Work is followed in the order of the program, so that is known,
except between branches, which is why a program that closes a channel must also be certified.

A program ends unless some `serve`s can feed one another in a circle, or a recursion had to be summarised that does not
always take a list apart (`shrinking`).
"""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from graphlib import CycleError, TopologicalSorter

from calculus import core
from calculus.check.flow import values as v
from calculus.check.flow.interpreter import Interpreter, Scope
from calculus.check.flow.run import Request, Study
from calculus.check.flow.usage import Access, Footprint, Place, Touch
from calculus.check.flow.values import NOTHING, Kind, Value, alternatives
from calculus.library import prelude
from calculus.source import NOWHERE, Span
from calculus.syntax import terms as t
from cek.values.fitting import narrows
from proofs.explore import total
from proofs.explore.handlers import raises_in
from proofs.explore.shrinking import shrinking_calls

_FAILS, _RUINS, _MISSES = "fails", "fails past any try", "fails if the channel is ever closed"
_CAUGHT = frozenset({"at_most", "file_text", "number", "parse_json", "timeout", *total.SUCCEEDS}) - {"offer"}
"""The builtins whose failures a `try` catches."""
_FOLLOWED = (
    core.Const | core.Var | core.Lam | core.App | core.Let | core.If | core.Case | core.Seq | core.Par | core.Nu
    | core.Select | core.Pure | t.Shared | t.Send
)  # fmt: skip
"""The forms whose ways to fail and to loop are all watched for here. Nothing is proved of a program with another."""
_IN_RANGE = ("zip", "sort_by", "group_by")
"""These functions of the prelude use only indexes that exist, which descriptions are too coarse to show."""


class Mishaps(Interpreter):
    def start_pass(self, study: Study) -> None:
        super().start_pass(study)
        self._call: t.Term = t.Lit(None, span=NOWHERE)
        """The application that is under way, in whatever source."""
        self._bodies: dict[core.Term, bool] = {}
        """For the body of each `try`, whether it may fail by itself."""
        self._arms: set[int] = set()
        self._marks: dict[Hashable, Place] = {}
        self._closed: set[Place] = set()
        self._closed_in_a_loop: set[Place] = set()
        self._feeds: dict[Place, set[Place]] = defaultdict(set)
        self._shrinking: dict[core.Definition, list[t.Term]] = {}
        self._summarised: set[Span] = set()
        self._unmeasured: set[Span] = set()
        """The functions that were called from inside themselves, other than on the rest of their list."""
        self._serves = False
        """Whether the next use of a channel is that of a `serve`."""

    def may_fail(self) -> bool:
        left = {(touch.action, touch.place) for touch in self.usage.footprint}
        if any(action in (_FAILS, _RUINS) for action, _ in left):
            return True
        too_late = [("recv", place) for place in self._closed] + [("send", place) for place in self._closed_in_a_loop]
        return any((_MISSES, self._marks.get(use)) in left for use in too_late)

    def closes_a_channel(self) -> bool:
        return bool(self._closed)

    def may_not_end(self) -> bool:
        try:
            TopologicalSorter(self._feeds).prepare()
        except CycleError:
            return True
        return not self._summarised.isdisjoint(self._unmeasured)

    def _mark(self, action: str, about: Hashable = None) -> None:
        """`about` tells marks apart. A mark has a place of its own, which nothing takes for a private one."""
        self.usage.touch(Touch(action, self._marks.setdefault(about, Place(""))), Access(NOWHERE, False))

    def _require(self, succeeds: bool) -> None:
        if not succeeds:
            self._mark(_FAILS)

    def _watch(self, work: Callable[[], Value], look: Callable[[Footprint], None]) -> Value:
        """Do some work, and look at its footprint before that is added to the rest."""
        value, usage = self.measure(work)
        look(usage.footprint)
        self.usage.add(usage)
        return value

    # Failures

    def evaluate(self, term: core.Term, scope: Scope) -> Value:
        if term in self._bodies:
            return self._watch(lambda: self._evaluate(term, scope), lambda left: self._catch(term, left))
        return self._evaluate(term, scope)

    def _evaluate(self, term: core.Term, scope: Scope) -> Value:
        evaluate = super().evaluate
        if isinstance(term, core.Try):
            self._bodies.setdefault(term.body, False)
            return self._watch(lambda: evaluate(term, scope), lambda left: self._pass_on(term, left))
        if not isinstance(term.source if isinstance(term, core.Prim) else term, _FOLLOWED):
            self._mark(_RUINS)
        elif isinstance(term, core.Nu):
            self._require(total.is_whole(self.measure(lambda: evaluate(term.capacity, scope))[0], 0))
        outer, self._call = self._call, term.source
        value = evaluate(term, scope)
        self._call = outer
        return value

    def _catch(self, body: core.Term, footprint: Footprint) -> None:
        for touch in [touch for touch in footprint if touch.action in (_FAILS, _MISSES)]:
            del footprint[touch]
            self._bodies[body] = True

    def _pass_on(self, term: core.Try, footprint: Footprint) -> None:
        """A handler that only calls can reach is free to give up."""
        for span in raises_in(term.source) if not self._bodies[term.body] else ():
            if span in self._marks:
                footprint.pop(Touch(_FAILS, self._marks[span]), None)

    def _builtin(self, name: str, arguments: tuple[Value, ...]) -> Value:
        call, builtin = self._call.span, super()._builtin
        if name == "serve" and len(arguments) == 2:
            self._serves = True
            result = self._watch(lambda: builtin(name, arguments), lambda used: self._serve(arguments[0], used))
        elif name == "sort":
            result = _sorted(builtin(name, arguments), arguments[0])
        else:
            result = builtin(name, arguments)
        if result.kind is Kind.BUILTIN and result.tag == (name, len(arguments)) and result.parts == arguments:
            return result  # it waits for more arguments
        if name in ("fail", "raise"):
            self._mark(_FAILS, call)
        elif not (name in total.SUCCEEDS and (total.SUCCEEDS[name](*arguments) or _is_in_range(name, call))):
            self._mark(_FAILS if name in _CAUGHT else _RUINS)
        return result

    def _prim(self, form: core.Strict, operands: list[Value], scope: Scope) -> Value:
        match form:
            case _ if NOTHING in operands:
                pass
            case t.Binary("/" | "//" | "%"):
                self._require(total.is_not_zero(operands[1]))
            case t.Fix():
                self._require(total.is_whole(operands[0], 0))
            case t.Agent() | t.Tool() if not total.can_declare(form, operands):
                self._mark(_RUINS)
        return super()._prim(form, operands, scope)

    def call(self, function: Value, argument: Value, step: Hashable, request: Request | None = None) -> Value:
        result = super().call(function, argument, step, request)
        if function.kind is Kind.TOOL and argument is not NOTHING:
            by_a_model = request is not None and request.how == "offer"
            self._require(by_a_model or total.fits(function.tag.argument, argument))
            self._require(by_a_model or "run" not in function.tag.settings or not narrows(function.tag.result))
        return result

    def _enter(self, closure: Value, argument: Value) -> Value:
        """A helper of the library, such as one that finds a member by name, is followed for each of a few values."""
        enter, held = super()._enter, closure.parts
        if closure.tag.span.source.library and not (closure.worldly or argument.worldly or self.detail.blurred):
            for index, options in enumerate(map(total.few_values, held)):
                if len(options) > 1:
                    each = [
                        v.make(Kind.CLOSURE, closure.tag, (*held[:index], one, *held[index + 1 :])) for one in options
                    ]
                    return self.either([self.measure(partial(enter, one, argument)) for one in each])
        return enter(closure, argument)

    def _case(self, value: Value, arms: Sequence[core.Lam], scope: Scope) -> Value:
        patterns = [arm.param for arm in arms]
        self._arms.update(map(id, patterns))
        self._require(total.covers(patterns, value))
        return super()._case(value, arms, scope)

    def _match(self, pattern: t.Pattern, value: Value, bound: Scope, scope: Scope) -> bool | None:
        self._require(id(pattern) in self._arms or total.covers([pattern], value))
        return super()._match(pattern, value, bound, scope)

    # Channels

    def access(self, action: str, target: Value, span: Span = NOWHERE) -> list[Place]:
        places = super().access(action, target, span)
        expects_a_close, self._serves = self._serves, False
        for place in places if not expects_a_close else ():
            self._use(action, place, self._closed)
        return places

    def _use(self, action: str, place: Place, closed: set[Place]) -> None:
        if action == "close":
            self._closed.add(place)
            if self.many:
                self._closed_in_a_loop.add(place)
        elif action in ("send", "recv"):
            self._require(place not in closed)
            self._mark(_MISSES, (action, place))

    def _apply(self, closure: Value, argument: Value) -> Value:
        """The work of a call may be reused from an earlier one, when fewer channels were closed."""
        apply, closed = super()._apply, self._closed.copy()

        def use_again(footprint: Footprint) -> None:
            for action, place in footprint:
                if action == "close" or (place in closed and (_MISSES, self._marks.get((action, place))) in footprint):
                    self._use(action, place, closed)

        return self._watch(lambda: apply(closure, argument), use_again)

    # Loops

    def _serve(self, channel: Value, footprint: Footprint) -> None:
        for one in alternatives(channel):
            self._feeds[one.tag].update(place for action, place in footprint if action == "send")

    def define(self, definition: core.Definition, scope: Scope) -> Scope:
        if definition.own_name and definition not in self._shrinking:
            self._shrinking[definition] = shrinking_calls(definition.own_name, definition.value.source)
        return super().define(definition, scope)

    def _recur(self, key: Hashable, frame: Value, body: Callable[[Value], Value], span: Span, unroll: bool) -> Value:
        recursion = self._recursions.get((key, self.level))
        if recursion and recursion.summary:
            self._summarised.add(span)
        if not (unroll and any(self._call is call for calls in self._shrinking.values() for call in calls)):
            self._unmeasured.add(span)
        return super()._recur(key, frame, body, span, unroll)


def _sorted(roughly: Value, subject: Value) -> Value:
    """Known texts are really sorted, since the library sorts the names of a team to see that they differ."""
    texts = [v.exact_text(part) for part in subject.parts]
    if subject.kind is not Kind.LIST or subject.amounts or None in texts:
        return roughly
    return v.list_of([v.constant(text) for text in sorted(text or "" for text in texts)])


def _is_in_range(name: str, call: Span) -> bool:
    around = [prelude()[function].value.span for function in _IN_RANGE]
    inside = any(call.source is span.source and span.start <= call.start < span.end for span in around)
    return inside and call.text.lstrip("(").startswith(f"{name} ")
