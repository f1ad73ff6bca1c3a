"""The rules of the CEK machine, one group for each form. Work that depends only on the term is done once, here."""

from collections.abc import Mapping
from functools import cache
from operator import itemgetter
from typing import Any, assert_never

from calculus import limits
from calculus.library import standard
from calculus.memo import Memo, in_library, mentioned
from calculus.syntax import terms as t
from cek.engine import operations as op
from cek.engine.applications import Applications
from cek.engine.builtins import BUILTINS, only
from cek.engine.forms import Strict, matcher, no_match, strict
from cek.engine.frames import About, Env, Frame, Rule, State, named, proceed
from cek.engine.getters import either, on_integers
from cek.engine.scopes import Function, Scope, Slot
from cek.engine.staging import VARIES, Code, Direct, binder, binding, constant, depth_of, rule, tuple_getter
from cek.values.kinds import Cell, Channel, Closure, Value, expect, whole
from cek.values.operators import BINARY, BITS, ON_INTEGERS, append
from cek.values.primitives import PURE

_STAGED = {False: Memo[Direct](), True: Memo[Direct]()}


@limits.deep()
def stage(term: t.Term, fine: bool, names: Mapping[str, Value]) -> Rule:
    """The rule that evaluates a term in the empty environment. `names` gives values to free variables."""
    stager = _Stager(fine)
    stager.bound.update({name: [value] for name, value in names.items()})
    return rule(stager.stage(term, Scope(Function())))


@cache
def library(name: str, fine: bool) -> Value:
    """A builtin, or a function of the prelude or the kernel."""
    if name in BUILTINS:
        return BUILTINS[name]
    found = standard().definition(name)
    assert isinstance(found.value, t.Lam)
    return _Stager(fine).lam(found.value, Scope(Function()), name if found.recursive else "_").constant


class _Stager(Applications):
    def stage(self, term: t.Term, scope: Scope) -> Code:
        match term:
            case t.Var(name):
                meaning = self.meaning(name)
                if type(meaning) is Slot:
                    return self.variable(meaning, term, scope)
                return constant(meaning, "Var", term, scope)
            case t.App():
                return self.application(term, scope)
            case t.Lit(value):
                return constant(value, "Lit", term, scope)
            case t.Lam():
                return self.lam(term, scope)
            case t.Let():
                return self.let(term, scope)
            case t.If(test, then, orelse):
                return self.branch(term, test, then, orelse, scope)
            case t.Binary("and", left, right):
                return self.branch(term, left, right, t.Lit(False, span=term.span), scope)
            case t.Binary("or", left, right):
                return self.branch(term, left, t.Lit(True, span=term.span), right, scope)
            case t.Binary():
                return self.binary(term, scope)
            case t.Unary() | t.Fix() | t.Tuple() | t.List() | t.Record() | t.With() | t.Field() | t.Format():
                return self.strict(term, scope)
            case t.Agent() | t.Tool():
                return self.strict(term, scope)
            case t.Case():
                return self.case(term, scope)
            case t.Seq():
                return self.seq(term, scope)
            case t.Try():
                return self.try_(term, scope)
            case t.Par():
                return self.fork(term, term.branches, tuple, False, scope)
            case t.Racy(t.Par(branches)):
                return self.fork(term, branches, tuple, True, scope)
            case t.Racy(body):
                return self.fork(term, (body,), only, True, scope)
            case t.Shared(name, value):
                return self.operation(term, [value], lambda start: op.Allocate(Cell(start, name)), scope)
            case t.Send(channel, value):
                return self.operation(term, [channel, value], lambda c, v: op.Send(expect(c, Channel), v), scope)
            case t.Nu():
                return self.nu(term, scope)
            case t.Receive():
                return self.receive(term, (term,), scope)
            case t.Select():
                return self.receive(term, term.arms, scope)
        assert_never(term)

    def meaning(self, name: str) -> Any:
        return self.bound[name][-1] if self.bound[name] else library(name, self.fine)

    def defined(self, term: t.Lam, scope: Scope, itself: str) -> Direct:
        """As `lam`. A function of the library that captures nothing is staged once, for every run."""
        if in_library(term):
            meanings = [self.bound[name][-1] if self.bound[name] else VARIES for name in mentioned(term)]
            if Slot not in map(type, meanings):
                return _STAGED[self.fine].get(term, lambda: self.lam(term, scope, itself), meanings)
        return self.lam(term, scope, itself)

    def lam(self, term: t.Lam, scope: Scope, itself: str = "_") -> Direct:
        """⟨λx.e, ρ, κ⟩ → ⟨(λx.e, ρ), κ⟩, keeping of ρ only what e uses"""
        function = Function()
        if type(term.param) is t.Name:
            body = self.under([itself, term.param.name], term.body, Scope(function))
            function.body, function.curried = rule(body), self.in_place(body) if type(term.body) is t.Lam else None
        else:
            inner = Scope(function).extend(itself)
            self.bound[itself].append(inner.newest)
            rest = self.within(term.param, term.body, inner.extend("_"))
            self.bound[itself].pop()
            about = About("Match", None, term, inner.extend("_"))
            function.body = named(binding(term.param, itemgetter(-1), rest), about)
        if not function.captured:
            return constant(Closure(term, function, ()), "Lam", term, scope)
        capture = tuple_getter([scope.locate(slot) for slot in function.captured])
        return Direct(lambda env: Closure(term, function, capture(env)), "Lam", term, scope)

    def let(self, term: t.Let, scope: Scope) -> Code:
        """⟨let p = a in e, ρ, κ⟩ → ⟨a, ρ, LetK(p, e, ρ) :: κ⟩, and then ⟨v, LetK(p, e, ρ) :: κ⟩ → ⟨e, ρ[p ↦ v], κ⟩"""
        pattern, value = term.binding.pattern, term.binding.value
        if isinstance(value, t.Lam) and isinstance(pattern, t.Name):
            closure = self.defined(value, scope, pattern.name if term.binding.recursive else "_")
            if type(closure.constant) is Closure and (not self.fine or term.span.source.library):
                self.bound[pattern.name].append(closure.constant)  # it captures nothing, so it needs no slot
                body = self.stage(term.body, scope)
                self.bound[pattern.name].pop()
                return body
            code: Code = closure
        else:
            code = self.stage(value, scope)
        rest = self.within(pattern, term.body, scope)
        if get := self.in_place(code):
            return named(binding(pattern, get, rest), About("Bind", None, term, scope))
        bind = binder(pattern, rest)
        return self.after(value, code, bind, About("Bind", "LetK", term, scope, inspects=self.tests_at_once(term)))

    def tests_at_once(self, term: t.Let) -> bool:
        """Whether it has the form `let x = … in if p x … then`, where `p` is a builtin or a comparison."""
        name, test = term.binding.pattern, term.body.test if type(term.body) is t.If else None
        operands = [test.left, test.right] if type(test) is t.Binary and test.operator in t.COMPARISONS else []
        while type(test) is t.App:
            operands.append(test.argument)
            test = test.function
        builtin = type(test) is t.Binary or (type(test) is t.Var and test.name in PURE and not self.bound[test.name])
        plain = all(type(operand) in (t.Var, t.Lit, t.Field) for operand in operands)
        return builtin and plain and type(name) is t.Name and t.Var(name.name) in operands

    def seq(self, term: t.Seq, scope: Scope) -> Rule:
        """⟨a; b, ρ, κ⟩ → ⟨a, ρ, SeqK(b, ρ) :: κ⟩, and then ⟨v, SeqK(b, ρ) :: κ⟩ → ⟨b, ρ, κ⟩"""
        first, then = rule(self.stage(term.first, scope)), rule(self.stage(term.then, scope))
        drop = named(lambda _, frame: (then, frame[2], frame[1]), About("Drop", "SeqK", term, scope, term.first))
        return named(lambda env, kont: (first, env, (drop, kont, env)), About("Seq", None, term, scope))

    def branch(self, term: t.Term, test: t.Term, then: t.Term, orelse: t.Term, scope: Scope) -> Code:
        """⟨if c then a else b, ρ, κ⟩ → ⟨c, ρ, IfK(a, b, ρ) :: κ⟩, and then ⟨true, IfK(a, b, ρ) :: κ⟩ → ⟨a, ρ, κ⟩"""
        code, *arms = codes = [self.stage(part, scope) for part in (test, then, orelse)]
        getters: list[Any] = [self.in_place(part) for part in codes]
        if all(getters):
            return Direct(either(term.span, *getters), "Branch", term, scope, depth_of(codes))
        yes, no = map(rule, arms)
        what = About("Branch", "IfK", term, scope, inspects=True)
        if not (get := self.in_place(code)):
            return self.after(test, code, lambda value, env, k: (yes if expect(value, bool) else no, env, k), what)

        def decide(env: Env, kont: Frame) -> State:
            value = get(env)
            return (yes if value is True else no if value is False or not expect(value, bool) else yes), env, kont

        return named(decide, what._replace(frame=None))

    def case(self, term: t.Case, scope: Scope) -> Rule:
        """⟨v, CaseK(arms, ρ) :: κ⟩ → ⟨e, ρ[p ↦ v], κ⟩, for the first arm p -> e that matches"""
        arms = [(matcher(arm.param), self.within(arm.param, arm.body, scope)) for arm in term.arms]

        def select(value: Value, env: Env, kont: Frame) -> State:
            for match, body in arms:
                found = match(value)
                if found is not None:
                    return body, env + found, kont
            raise no_match(value)

        return self.after(term.subject, self.stage(term.subject, scope), select, About("Match", "CaseK", term, scope))

    def binary(self, term: t.Binary, scope: Scope) -> Code:
        """As `strict`, with short cuts for integers."""
        quick, general, span = ON_INTEGERS.get(term.operator), BINARY[term.operator], term.span
        if term.operator == "++" and type(term.right) is t.List and len(term.right.items) == 1:
            return self.appending(term, term.right, scope)
        if not quick or self.fine:
            return self.strict(term, scope)
        left, right = self.stage(term.left, scope), self.stage(term.right, scope)
        get_left, get_right = self.in_place(left), self.in_place(right)

        if get_left and get_right:
            number = right.constant if isinstance(right, Direct) and term.operator != "*" else None
            get = on_integers(quick, general, get_left, number if type(number) is int else get_right, span)
            return Direct(get, "Binary", term, scope, depth_of([left, right]))

        def finish(b: Value, frame: Frame) -> State:
            _, kont, _, (a, _) = frame
            if type(a) is int and type(b) is int and (found := quick(a, b)).bit_length() <= BITS:
                return kont[0], found, kont
            return kont[0], general(a, b), kont

        first, second, what = rule(left), rule(right), About("Prim", "PrimK", term, scope, term.right)
        named(finish, what)
        resume = named(lambda a, k: (second, k[2], (finish, k[1], k[2], (a, None))), what._replace(hole=term.left))
        return named(lambda env, kont: (first, env, (resume, kont, env, None)), About("Binary", None, term, scope))

    def appending(self, term: t.Binary, single: t.List, scope: Scope) -> Code:
        """`xs ++ [x]`, which in place makes no list of one item."""
        items, item = self.stage(term.left, scope), self.stage(single.items[0], scope)
        if direct := self.combine(append, [items, item], term, scope):
            return direct
        listed = self.operate(single, single.items, [item], strict(single)[1], scope, pure=True)
        return self.operate(term, (term.left, single), [items, listed], BINARY["++"], scope, pure=True)

    def strict(self, term: Strict, scope: Scope) -> Code:
        parts, function = strict(term)
        return self.operation(term, parts, function, scope, pure=True)

    def try_(self, term: t.Try, scope: Scope) -> Rule:
        """⟨try e catch h, ρ, κ⟩ → ⟨e, ρ, TryK(h, ρ) :: κ⟩, and then ⟨v, TryK(h, ρ) :: κ⟩ → ⟨v, κ⟩"""
        body, handler = rule(self.stage(term.body, scope)), term.handler
        bind = binder(handler.param, self.within(handler.param, handler.body, scope))

        def about(name: str, frame: str | None) -> About:
            return About(name, frame, term, scope, term.body)

        catch = named(lambda failure, frame: bind(failure, frame[2], frame[1]), about("Catch", "CatchK"))
        leave = named(lambda value, k: (None, op.LeaveTry(k[3], value), k[1]), about("Try-Done", "TryK"))
        begin = named(lambda mark, k: (body, k[2], (leave, k[1], k[2], mark, catch)), about("Guard", "GuardK"))
        return named(lambda env, kont: (None, op.EnterTry(), (begin, kont, env)), about("Try", None))

    def fork(self, term: t.Term, branches: tuple[t.Term, ...], gather: Any, racy: bool, scope: Scope) -> Rule:
        """⟨(P | Q), ρ, κ⟩ → fork ⟨P, ρ, PairLK⟩ and ⟨Q, ρ, PairRK⟩, then return their values to κ"""
        rules, spans = [rule(self.stage(branch, scope)) for branch in branches], [branch.span for branch in branches]

        def split(env: Env, kont: Frame) -> State:
            return proceed(op.Fork([(branch, env) for branch in rules], gather, spans, racy), term.span, kont)

        return named(split, About(type(term).__name__, None, term, scope))

    def nu(self, term: t.Nu, scope: Scope) -> Rule:
        """⟨νc.P, ρ, κ⟩ → ⟨P, ρ[c ↦ a fresh channel], κ⟩"""
        name = term.name.name
        body = rule(self.under([name], term.body, scope))
        bind = named(lambda channel, k: (body, (*k[2], channel), k[1]), About("Bind", "NuK", term, scope))

        def create(capacity: Value, env: Env, kont: Frame) -> State:
            return proceed(op.Allocate(Channel(name, whole(capacity, "a capacity", 0))), term.span, (bind, kont, env))

        what = About("Offer", "CapacityK", term, scope)
        return self.after(term.capacity, self.stage(term.capacity, scope), create, what)

    def receive(self, term: t.Term, arms: tuple[t.Receive, ...], scope: Scope) -> Rule:
        """⟨c?(p).P, ρ, κ⟩ → ⟨P, ρ[p ↦ v], κ⟩, once v has come over c; `select` takes the arm that it came over"""
        binds = [binder(arm.then.param, self.within(arm.then.param, arm.then.body, scope)) for arm in arms]
        take = named(lambda got, k: binds[got[0]](got[1], k[2], k[1]), About("Bind", "ReceiveK", term, scope))

        def listen(channels: list[Value], env: Env, kont: Frame) -> State:
            return proceed(op.Receive([expect(channel, Channel) for channel in channels]), term.span, (take, kont, env))

        parts = [arm.channel for arm in arms]
        codes = [self.stage(part, scope) for part in parts]
        return self.after_all(parts, codes, listen, About("Offer", "ChannelK", term, scope))
