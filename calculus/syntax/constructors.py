"""Telling constructors from variables.

To the parser both are names. This pass knows what is in scope, and replaces each constructor's name by a `Construct`
or a `ConstructorPattern` that points to its declaration. So no later pass needs a table of types, and a term keeps its
meaning wherever it is put. Constructors and variables share one namespace, in which the later hides the earlier.
"""

from collections import Counter
from collections.abc import Mapping
from typing import TypeAlias, assert_never

from attrs import evolve

from calculus import limits
from calculus.diagnostics import did_you_mean, error
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.walk import Child, binders, children, curry, rebuild, subpatterns

Constructors: TypeAlias = Mapping[str, s.Constructor | None]
"""By name. None stands for a variable, which hides any constructor of that name."""


@limits.deep()
def resolve(code: t.Term | t.Binding | t.Claim, constructors: Constructors) -> t.Term | t.Binding | t.Claim:
    resolver = _Resolver(constructors)
    if isinstance(code, t.Binding):
        definition = resolver.term(t.Let(code, t.Lit(None)))
        assert isinstance(definition, t.Let)
        return definition.binding
    if isinstance(code, t.Claim):
        params, body = [], resolver.term(curry(code.params, code.body))
        for _ in code.params:
            assert isinstance(body, t.Lam)
            params.append(body.param)
            body = body.body
        return evolve(code, params=tuple(params), body=body)
    return resolver.term(code)


class _Resolver:
    def __init__(self, constructors: Constructors) -> None:
        self.constructors = constructors
        self.hidden = Counter[str]()
        """How many variables of each name are in scope."""

    def meaning(self, name: str) -> s.Constructor | None:
        return None if self.hidden[name] else self.constructors.get(name)

    def term(self, term: t.Term) -> t.Term:
        match term:
            case t.Var(name) if constructor := self.meaning(name):
                return t.Construct(constructor, span=term.span)
            case t.App(t.Var(name), held) if (constructor := self.meaning(name)) and constructor.holds:
                return t.Construct(constructor, self.term(held), span=term.span)
        before = children(term)
        if not before:
            return term
        written = before[-1][0]
        # `let` and then a name always defines that name.
        defines = isinstance(term, t.Let | t.Nu) and isinstance(written, t.Name)
        pattern = written if written is None or defines else self.pattern(written)
        after = [self.child(pattern if bound else None, child) for bound, child in before]
        if pattern is written and all(new is old for (_, new), (_, old) in zip(after, before, strict=True)):
            return term
        resolved = rebuild(term, after)
        if isinstance(resolved, t.Case):
            self.refuse_misspelling(resolved)
        return resolved

    def child(self, pattern: t.Pattern | None, body: t.Term) -> Child:
        names = [binder.name for binder in binders(pattern)] if pattern else []
        self.hidden.update(names)
        resolved = self.term(body)
        self.hidden.subtract(names)
        return pattern, resolved

    def pattern(self, pattern: t.Pattern) -> t.Pattern:
        match pattern:
            case t.Lit():
                return pattern
            case t.Name(name) | t.ConstructorPattern(name, None) if not self.meaning(name):
                return pattern if isinstance(pattern, t.Name) else t.Name(name, span=pattern.span)
            case t.Name(name):
                return self.constructed(t.ConstructorPattern(name, span=pattern.span))
            case t.ConstructorPattern():
                return self.constructed(pattern)
            case t.TuplePattern(items) | t.ListPattern(items):
                return evolve(pattern, items=tuple([self.pattern(item) for item in items]))
        assert_never(pattern)

    def constructed(self, pattern: t.ConstructorPattern) -> t.Pattern:
        name, held = pattern.name, pattern.held
        constructor = self.meaning(name)
        if constructor is None:
            raise self.unknown(name, pattern)
        if constructor.holds and held is None:
            raise error("type", f"`{name}` holds a value", pattern.span, f"write `{name} _`, or give the value a name")
        if held and constructor.holds is None:
            raise error("type", f"`{name}` holds no value", pattern.span, f"write `{name}` alone")
        return t.ConstructorPattern(name, held and self.pattern(held), constructor, span=pattern.span)

    def refuse_misspelling(self, case: t.Case) -> None:
        """Among constructors, a capital name that is none would match everything, and no one would know."""
        parts = [part for arm in case.arms for part in subpatterns(arm.param)]
        if any(isinstance(part, t.ConstructorPattern) for part in parts):
            for part in parts:
                if isinstance(part, t.Name) and part.name[0].isupper():
                    raise self.unknown(part.name, part)

    def unknown(self, name: str, place: s.Node) -> Exception:
        if self.hidden[name] or name in self.constructors:
            return error("scope", f"`{name}` is a variable here, and not a constructor", place.span)
        hint = did_you_mean(name, filter(self.meaning, self.constructors))
        hint = hint or f"declare it, as in `type T = {name} | …`; for a variable, start with a small letter"
        return error("scope", f"there is no constructor `{name}`", place.span, hint)
