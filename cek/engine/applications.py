"""The rules for applying a function, with short cuts for the cases that most programs spend their time in."""

from collections.abc import Callable
from typing import Any

from calculus.syntax import terms as t
from cek.engine import agents
from cek.engine.frames import About, Env, Frame, Rule, State, apply, awaiting, beta, enter_library, named, proceed
from cek.engine.operations import Use
from cek.engine.scopes import Scope
from cek.engine.staging import Code, Direct, Staging, rule
from cek.requests import Agent, Tool
from cek.values.kinds import Closure, Primitive, Value
from cek.values.primitives import PURE


class Applications(Staging):
    def application(self, term: t.App, scope: Scope) -> Code:
        spine = [term]
        while type(spine[-1].function) is t.App:
            spine.append(spine[-1].function)
        spine.reverse()
        code = self.stage(spine[0].function, scope)
        head = code.constant if isinstance(code, Direct) else None
        if type(head) is Primitive and not head.arguments and len(spine) >= head.arity and not self.fine:
            saturated, spine = spine[: head.arity], spine[head.arity :]
            parts = [call.argument for call in saturated]
            code = self.operation(saturated[-1], parts, head.function, scope, pure=head.name in PURE)
        arguments = [self.stage(call.argument, scope) for call in spine]
        getters = [self.in_place(part) for part in (code, *arguments)]
        for call, argument in zip(spine, arguments, strict=True):
            code = self.call(call, code, argument, scope)
        if len(spine) > 1 and all(getters):
            code = named(_curried(getters, rule(code)), About("App", None, term, scope))
        if type(head) is Closure and head.term.span.source.library and not term.span.source.library:
            inner, span = rule(code), term.span
            about = About("Library", None, term, scope)
            return named(lambda env, kont: (inner, env, enter_library(span, kont)), about)
        return code

    def call(self, term: t.App, function: Code, argument: Code, scope: Scope) -> Rule:
        """⟨f a, ρ, κ⟩ → ⟨f, ρ, ArgK(a, ρ) :: κ⟩, and then ⟨v, ArgK(a, ρ) :: κ⟩ → ⟨a, ρ, FunK(v) :: κ⟩"""
        span, what, users = term.span, About("Arg", "ArgK", term, scope), not term.span.source.library
        get, get_function = self.in_place(argument), self.in_place(function)
        if not get:
            operand = rule(argument)
            if get_function:

                def push(env: Env, kont: Frame) -> State:
                    f = get_function(env)
                    return operand, env, (beta, kont, f, span) if type(f) is Closure else awaiting(f, span, kont)

                return named(push, About("App", None, term, scope))
            return self.after(term.function, function, lambda f, env, k: (operand, env, awaiting(f, span, k)), what)

        def enter(f: Value, env: Env, kont: Frame) -> State:
            if type(f) is Closure:
                return f.code.body, f.env + (f, get(env)), kont  # noqa: RUF005
            return apply(f, get(env), span, kont)

        if not get_function:
            return self.after(term.function, function, enter, what)

        def enter_at_once(env: Env, kont: Frame) -> State:
            f = get_function(env)
            kind = type(f)
            if kind is Closure:
                return f.code.body, f.env + (f, get(env)), kont  # noqa: RUF005
            if kind is Tool and users and f.run is None:
                use = Use(f, get(env))
                use.span = span
                return None, use, kont
            if kind is Agent:
                return proceed(agents.call(f, get(env)), span, kont)
            return apply(f, get(env), span, kont)

        return named(enter_at_once, About("App", None, term, scope))

    def operation(
        self, term: t.Term, parts: Any, function: Callable[..., Any], scope: Scope, pure: bool = False
    ) -> Code:
        return self.operate(term, parts, [self.stage(part, scope) for part in parts], function, scope, pure)

    def operate(
        self, term: t.Term, parts: Any, codes: list[Code], function: Callable[..., Any], scope: Scope, pure: bool
    ) -> Code:
        """⟨v, PrimK(op, v₁ … ) :: κ⟩ → ⟨op(v₁ … v), κ⟩, once all of the parts have values"""
        span = term.span
        direct = self.combine(function, codes, term, scope)
        if pure and direct:
            return direct
        what = About("Prim", "PrimK", term, scope) if pure else About("Offer", f"{type(term).__name__}K", term, scope)
        if isinstance(direct, Direct):
            get = direct.get
            return named(lambda env, kont: proceed(get(env), span, kont), what._replace(frame=None))
        if pure and (lone := self.after_one(parts, codes, function, what)):
            return lone
        return self.after_all(parts, codes, lambda values, _, kont: proceed(function(*values), span, kont), what)


def _curried(getters: list[Any], otherwise: Rule) -> Rule:
    """`f a b c` in one step, where `f a` and `f a b` turn out to be nothing but closures."""
    get_function, *between, get_last = getters

    def enter(env: Env, kont: Frame) -> State:
        f = get_function(env)
        for get in between:
            if type(f) is not Closure or not f.code.curried:
                return otherwise(env, kont)
            f = f.code.curried(f.env + (f, get(env)))  # noqa: RUF005
        return f.code.body, f.env + (f, get_last(env)), kont  # noqa: RUF005

    return enter
