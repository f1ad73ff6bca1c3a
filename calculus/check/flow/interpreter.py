"""Evaluation on descriptions. Where a real run would choose, this takes every way."""

from collections.abc import Callable, Hashable, Sequence
from math import inf
from typing import assert_never

from calculus.check.annotations import effects_in
from calculus.check.flow import agents, loops, operations
from calculus.check.flow import values as v
from calculus.check.flow.code import Code, Syntax
from calculus.check.flow.contracts import Contracts
from calculus.check.flow.control import CONTROL, conversed
from calculus.check.flow.lattice import field, join
from calculus.check.flow.messages import charge_to_messages
from calculus.check.flow.operations import PURE
from calculus.check.flow.parallel import side_by_side
from calculus.check.flow.run import Request, Run, Study
from calculus.check.flow.usage import Place, Usage
from calculus.check.flow.values import NOTHING, UNIT, UNKNOWN, Kind, Value
from calculus.library import prelude
from calculus.source import Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.walk import binders

Scope = dict[str, Value]

_ARITY = {name: rule.__code__.co_argcount - (name in CONTROL) for name, rule in {**PURE, **CONTROL}.items()}
_PASS_ON = (Kind.UNION, Kind.FILED, Kind.GUARDED, Kind.AGENT)  # these see to a request themselves


class Interpreter(Run):
    def __init__(self, study: Study, syntax: Syntax) -> None:
        self.syntax, self.contracts = syntax, Contracts()
        self._codes: dict[int, Code] = {}
        self._declared: dict[int, agents.Declared] = {}
        self._standard: Scope = {}
        self._literals: dict[int, Value] = {}
        self.start_pass(study)

    def start_pass(self, study: Study) -> None:
        super().__init__(study)
        self.contracts.start_pass()
        self._recursions: dict[Hashable, loops.Recursion] = {}
        self._results: dict[tuple[Value, Value, bool], tuple[Value, Usage]] = {}
        self._kept = study.tank.left
        """Falls by the size of each result that is kept. It stays above the fuel, so keeping costs less than work."""

    def evaluate(self, term: t.Term, scope: Scope) -> Value:
        self.spend(1)
        match term:
            case t.Var(name):
                return scope.get(name) or self._standard.get(name) or self._from_library(name)
            case t.App(function, argument):
                callee, given = self.evaluate(function, scope), self.evaluate(argument, scope)
                site, self.site = self.site, self.here(term.span)
                result = self.call(callee, given, id(term))
                self.site = site
                return result
            case t.Lit(constant):
                return self._literals.get(id(term)) or self._literals.setdefault(id(term), v.constant(constant))
            case t.Lam():
                return self._closure(term, scope)
            case t.Field(record, name):
                return field(self.evaluate(record, scope), name)
            case t.Let(binding, body):
                return self._within(self.define(binding, scope), body, scope)
            case t.Binary("and", left, right):
                return self._branch(left, right, _FALSE, scope)
            case t.Binary("or", left, right):
                return self._branch(left, _TRUE, right, scope)
            case t.Binary(sign, left, right):
                a, b = self.evaluate(left, scope), self.evaluate(right, scope)
                if NOTHING in (a, b):
                    return NOTHING
                if sign == ">>":
                    return v.make(Kind.COMPOSED, parts=[a, b])
                return self._computed(operations.binary(sign, a, b))
            case t.If(test, then, orelse):
                return self._branch(test, then, orelse, scope)
            case t.Case(subject, arms):
                return self._case(self.evaluate(subject, scope), arms, scope)
            case t.Seq(first, then):
                self.evaluate(first, scope)
                return self.evaluate(then, scope)
            case t.Tuple(items):
                return v.tuple_of([self.evaluate(item, scope) for item in items])
            case t.List(items):
                return v.list_of([self.evaluate(item, scope) for item in items])
            case t.Record(fields):
                return v.record({name: self.evaluate(value, scope) for name, value in fields})
            case t.With(record, fields):
                old = self.evaluate(record, scope)
                return operations.updated(old, {name: self.evaluate(value, scope) for name, value in fields})
            case t.Format(texts, holes):
                pieces = [v.constant(texts[0])]
                for hole, text in zip(holes, texts[1:], strict=True):
                    pieces += self.evaluate(hole, scope), v.constant(text)
                return NOTHING if NOTHING in pieces else self._computed(operations.concatenate(pieces))
            case t.Unary(sign, operand):
                if (value := self.evaluate(operand, scope)) is NOTHING:
                    return NOTHING
                return operations.binary("==", value, v.FALSE) if sign == "not" else operations.negate(value)
            case t.Fix(bound):
                return v.make(Kind.BUILTIN, ("Y", 1), [self.evaluate(bound, scope)])
            case t.Try(body, handler):
                value = self.evaluate(body, scope)
                words = v.text(0) if handler.param == t.Name("_") else self.heap.load(agents.FAILURES)
                return join(value, self._case(v.record({"kind": words, "message": words}), [handler], scope))
            case t.Agent() | t.Tool():
                return self._declare(term, scope)
            case t.Shared(name, initial, signature):
                value, cell = self.evaluate(initial, scope), self.allocate(name, term.span, id(term), shared=True)
                self.store([cell.tag], self._annotated(value, signature, scope))
                if signature:
                    self.contracts.hold(cell.tag, signature, self._names(signature, scope))
                return cell
            case t.Par(branches):
                spans = [branch.span for branch in branches]
                return v.tuple_of(side_by_side(self, lambda index: self.evaluate(branches[index], scope), spans))
            case t.Racy(body):
                outer, self.racy = self.racy, True
                value = self.evaluate(body, scope)
                self.racy = outer
                return value
            case t.Nu(channel, capacity, body):
                self.evaluate(capacity, scope)
                return self._within(
                    {channel.name: self.allocate(channel.name, term.span, id(term), cell=False)}, body, scope
                )
            case t.Send(target, sent):
                onto, value = self.evaluate(target, scope), self.evaluate(sent, scope)
                places = self.access("send", onto, term.span)
                self.usage.charge(dict.fromkeys(places, 1))
                return self.put(places, value)
            case t.Receive():
                return self._receive([term], scope)
            case t.Select(offers):
                if len(offers) > 1:
                    reason = self.note("conflict", "`select` takes whichever channel is ready first", term.span)
                    self.found.reasons[reason] = None
                return self._receive(offers, scope)
        assert_never(term)

    def define(self, binding: t.Binding, scope: Scope) -> Scope:
        """The names that a definition adds."""
        pattern, bound = binding.pattern, Scope()
        if binding.recursive and isinstance(binding.value, t.Lam) and isinstance(pattern, t.Name):
            value = self._closure(binding.value, scope, pattern.name)
        else:
            value = self.evaluate(binding.value, scope)
        if value.kind is Kind.PLACE and isinstance(pattern, t.Name):
            value.tag.name = value.tag.name or pattern.name
        value = self._annotated(value, binding.signature, scope)
        if value is NOTHING or operations.match(pattern, value, bound) is False:
            return {name.name: NOTHING for name in binders(pattern)}
        return bound

    def put(self, places: list[Place], value: Value) -> Value:
        """Write or send."""
        self.store(places, self.contracts.stored(self, places, value))
        return UNIT

    def call(self, function: Value, argument: Value, step: Hashable, request: Request | None = None) -> Value:
        if argument is NOTHING:
            return NOTHING
        self.spend(1)
        kind, parts, path = function.kind, function.parts, self.path
        if not self.detail.blurred:
            self.path = self.study.paths.setdefault((path, step), len(self.study.paths) + 1)
        if kind is Kind.CLOSURE:
            result = self._apply(function, argument)
        elif kind is Kind.BUILTIN:
            result = self._builtin(function.tag[0], (*parts, argument))
        elif kind is Kind.AGENT:
            result = agents.ask(self, function, argument, request)
        elif kind is Kind.TOOL:
            result = agents.use(self, function, argument, request)
        elif kind is Kind.COMPOSED:
            result = self.call(parts[1], self.call(parts[0], argument, 0), 1)
        elif kind is Kind.LOOP:
            result = loops.bounded(self, parts[0], parts[1], argument)
        elif kind is Kind.AGAIN:
            result = self.summaries[function.tag.depth].call(self, argument)
        elif kind is Kind.GUARDED:
            result = self.contracts.call(self, function, argument, request)
        elif kind is Kind.FILED:
            result = self._filed(function, argument, request)
        elif kind is Kind.UNION:
            result = self.either([self._measured_call(one, argument, request) for one in parts])
        else:
            result = function if function is UNKNOWN else NOTHING
        self.path = path
        return conversed(result) if request and request.how == "converse" and kind not in _PASS_ON else result

    def _measured_call(self, function: Value, argument: Value, request: Request | None) -> tuple[Value, Usage]:
        return self.measure(lambda: self.call(function, argument, 0, request))

    def _filed(self, function: Value, argument: Value, request: Request | None) -> Value:
        """A filed function may hold itself, so its calls are watched as a closure's are."""

        def body(frame: Value) -> Value:
            return self.call(self.heap.load(function.tag), frame.parts[0], 0, request)

        return self._recur((function, request and request.how), v.tuple_of([argument]), body, self.site, False)

    def _builtin(self, name: str, arguments: tuple[Value, ...]) -> Value:
        if len(arguments) < _ARITY[name]:
            return v.make(Kind.BUILTIN, (name, len(arguments)), arguments)
        if name in PURE:
            self.spend(len(arguments[-1].parts) // 64)
            return PURE[name](*arguments)
        rule, (a, b, c) = CONTROL[name], (*arguments, UNIT, UNIT)[:3]  # `rule(*arguments)` would use the C stack
        return (
            rule(self, a) if len(arguments) == 1 else rule(self, a, b) if len(arguments) == 2 else rule(self, a, b, c)
        )

    def _apply(self, closure: Value, argument: Value) -> Value:
        code: Code = closure.tag
        if isinstance(code.body, t.Lam):
            return self._enter(closure, argument)
        key = closure, argument, self.racy
        if key in self._results:
            result, usage = self._results[key]
            self.spend((len(usage.cost) + len(usage.footprint)) // 8)
            self.usage.add(usage.copy())
            return result
        moment = self.moment
        code.under_way += 1
        result, usage = self.measure(lambda: (self._reenter if code.under_way > 1 else self._enter)(closure, argument))
        code.under_way -= 1
        size = (len(usage.cost) + len(usage.footprint)) // 4
        final = moment == self.moment and not any([summary.calls in usage.cost for summary in self.summaries])  # noqa: C419
        if final and self._kept - size >= self.study.tank.left:
            self._kept -= size
            self._results[key] = result, usage.copy()
        self.usage.add(usage)
        return result

    def _enter(self, closure: Value, argument: Value) -> Value:
        code: Code = closure.tag
        scope = dict(zip(code.captures, closure.parts, strict=True))
        if code.own_name:
            scope[code.own_name] = closure
        return NOTHING if operations.match(code.param, argument, scope) is False else self.evaluate(code.body, scope)

    def _reenter(self, closure: Value, argument: Value) -> Value:
        """Code that is called from inside itself with other functions in hand, as `twice` may be, is no recursion."""
        parts = *closure.parts, argument
        key = closure.tag, *[part.tag if part.kind is Kind.CLOSURE else part.kind for part in parts if part.depth]

        def body(frame: Value) -> Value:
            return self._enter(v.make(Kind.CLOSURE, closure.tag, frame.parts[:-1]), frame.parts[-1])

        return self._recur(key, v.make(Kind.TUPLE, len(parts), parts), body, closure.tag.span, True)

    def _recur(self, key: Hashable, frame: Value, body: Callable[[Value], Value], span: Span, unroll: bool) -> Value:
        key = key, self.level
        if key in self._recursions:
            return self._recursions[key].enter(self, frame, body, span)
        recursion = self._recursions[key] = loops.Recursion.starting(self, frame) if unroll else loops.Recursion(0)
        result = recursion.enter(self, frame, body, span)
        del self._recursions[key]
        return result

    def _closure(self, function: t.Lam, scope: Scope, own_name: str | None = None) -> Value:
        if id(function) not in self._codes:
            captures = tuple(sorted(name for name in self.syntax.free(function) if name in scope and name != own_name))
            self._codes[id(function)] = Code(function.param, function.body, function.span, captures, own_name)
        code = self._codes[id(function)]
        return v.make(Kind.CLOSURE, code, [scope[name] for name in code.captures])

    def _declare(self, term: t.Agent | t.Tool, scope: Scope) -> Value:
        if id(term) not in self._declared:
            self._declared[id(term)] = agents.Declared.of(term)
        settings = [self.evaluate(value, scope) for _, value in term.fields]
        for (name, written), value in zip(term.fields, settings, strict=True):
            for tool in value.parts if name == "tools" else ():
                agents.offered(self, tool, written.span)
        kind = Kind.AGENT if isinstance(term, t.Agent) else Kind.TOOL
        return NOTHING if NOTHING in settings else v.make(kind, self._declared[id(term)], settings)

    def _from_library(self, name: str) -> Value:
        value = v.make(Kind.BUILTIN, (name, 0)) if name in _ARITY else self.define(prelude()[name], {})[name]
        return self._standard.setdefault(name, value)

    def _within(self, bound: Scope, body: t.Term, scope: Scope) -> Value:
        hidden = {name: scope[name] for name in bound if name in scope}
        scope |= bound
        value = self.evaluate(body, scope)
        for name in bound:
            del scope[name]
        scope |= hidden
        return value

    def _measured(self, bound: Scope, body: t.Term, scope: Scope) -> tuple[Value, Usage]:
        return self.measure(lambda: self._within(bound, body, scope))

    def _measured_case(self, value: Value, arm: t.Lam, scope: Scope) -> tuple[Value, Usage]:
        return self.measure(lambda: self._case(value, [arm], scope))

    def _branch(self, test: t.Term, then: t.Term, orelse: t.Term, scope: Scope) -> Value:
        verdict = self.evaluate(test, scope)
        if verdict is NOTHING:
            return NOTHING
        if (known := v.truth(verdict)) is not None:
            return self.evaluate(then if known else orelse, scope)
        return self.either(
            [self._measured(_given(test, holds, scope), way, scope) for holds, way in ((True, then), (False, orelse))]
        )

    def _case(self, value: Value, arms: Sequence[t.Lam], scope: Scope) -> Value:
        ways = []
        for arm in arms:
            bound: Scope = {}
            if value is NOTHING or (verdict := operations.match(arm.param, value, bound)) is False:
                continue
            ways.append(self._measured(bound, arm.body, scope))
            if verdict:
                break
            if isinstance(arm.param, t.Lit) and (options := v.texts(value)):
                value = v.text(value.size, options.difference([arm.param.value]))
        return self.either(ways)

    def _receive(self, offers: Sequence[t.Receive], scope: Scope) -> Value:
        sources = [self.access("recv", self.evaluate(offer.channel, scope), offer.channel.span) for offer in offers]
        ways = []
        for places, offer in zip(sources, offers, strict=True):
            ways.append(self._measured_case(self.load(places), offer.then, scope))
            if any(summary.calls.limit == inf for summary in self.summaries):
                charge_to_messages(self, places, ways[-1][1])
        return self.either(ways)

    def _computed(self, value: Value) -> Value:
        return operations.blur(value) if self.detail.blurred else value

    def _annotated(self, value: Value, signature: s.Signature | None, scope: Scope) -> Value:
        return self.contracts.guard(self, value, signature, self._names(signature, scope)) if signature else value

    def _names(self, signature: s.Signature, scope: Scope) -> Value:
        subjects = [effect.subject or "" for effects in effects_in(signature) for effect in effects]
        return v.record({name: scope[name] for name in subjects if scope.get(name, NOTHING) is not NOTHING})


_TRUE, _FALSE = t.Lit(True), t.Lit(False)


def _given(test: t.Term, holds: bool, scope: Scope) -> Scope:
    """What a comparison of numbers tells of the variables in it, on one of its two ways."""
    if not (isinstance(test, t.Binary) and test.operator in operations.NEGATED):
        return {}
    sign = test.operator if holds else operations.NEGATED[test.operator]
    sides = [
        scope.get(side.name) if isinstance(side, t.Var) else v.constant(side.value) if isinstance(side, t.Lit) else None
        for side in (test.left, test.right)
    ]
    a, b = sides
    if not (a and b and a.kind is b.kind is Kind.NUMBER):
        return {}
    narrowed = operations.narrow(sign, a, b), operations.narrow(operations.MIRRORED[sign], b, a)
    pairs = zip((test.left, test.right), narrowed, strict=True)
    return {side.name: value for side, value in pairs if isinstance(side, t.Var)}
