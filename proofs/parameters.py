"""What a property is about: the types of its parameters, and the cells and channels that it can name."""

from contextlib import suppress

from attrs import evolve

from calculus.check import argument_types
from calculus.diagnostics import LampiError, error
from calculus.program import Program
from calculus.reduction.substitution import free_variables
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import is_open, parts_of
from calculus.syntax.scope import bound_names
from calculus.syntax.walk import curry

_UNSAID = s.Variable("_")


def input_types(program: Program, untyped: bool) -> list[s.Signature]:
    """That of the input of `main`, if it takes one. A program that has no type is given a text, unless it says."""
    try:
        return argument_types(program)
    except LampiError:
        if not untyped:
            raise
    main = program.main.value
    stated = [_stated(main.param)] if isinstance(main, t.Lam) else []
    return [s.TEXT if _has_gaps(one) else one for one in stated]


def parameter_types(program: Program, claim: t.Claim, untyped: bool) -> list[s.Signature]:
    """As they are stated, with the rest inferred. A program that has no type must state them all."""
    stated = [_stated(pattern) for pattern in claim.params]
    unsaid = [
        pattern for pattern, one in zip(claim.params, stated, strict=True) if _has_gaps(one) and not _is_idle(pattern)
    ]
    try:
        inferred = argument_types(program, claim)
    except LampiError:
        if not untyped:
            raise
        if unsaid:
            hint = "in a program that has no type, state it, as in `(n : Int)`"
            raise error("config", "the type of this parameter is not known", unsaid[0].span, hint) from None
        inferred = [s.TEXT if _has_gaps(one) else one for one in stated]
    return list(map(_completed, stated, inferred))


def setting_of(program: Program, claim: t.Claim, with_main: bool = False) -> Program:
    """The definitions above a claim. It runs in place of `main`, so that is left out unless something there uses it."""
    kept: list[t.Binding] = []
    needs_main = "main" in free_variables(curry(claim.params, claim.body))
    for binding in reversed(program.declarations[: _position(program, claim)]):
        if isinstance(binding, t.Binding) and (with_main or needs_main or binding.pattern != t.Name("main")):
            kept.append(binding)
            needs_main = needs_main and "main" not in bound_names(binding.pattern)
            needs_main |= "main" in free_variables(t.Let(binding, t.Lit(None)))
    return evolve(program, declarations=tuple(reversed(kept)))


def places_before(program: Program, claim: t.Claim) -> dict[str, s.CellOf | s.ChanOf]:
    """The cells and channels that a program defines. Their types are found as those of a claim that equates them."""
    before = program.declarations[: _position(program, claim)]
    defined = {one.pattern.name: one for one in setting_of(program, claim).bindings if isinstance(one.pattern, t.Name)}
    values = {name: one.value for name, one in defined.items() if not isinstance(one.value, t.Lam | t.Agent | t.Tool)}
    pairs = t.Tuple((t.Lit(None), t.Lit(None), *[t.List((t.Var(name), t.Var(f"@{name}"))) for name in values]))
    probe = t.Claim("", tuple([t.Name(f"@{name}") for name in values]), t.Seq(pairs, t.Lit(True)))
    types: list[s.Signature] = []
    with suppress(LampiError):  # with no types, nothing can be drawn to put in them
        types = argument_types(
            evolve(program, declarations=(*before, probe, *program.declarations[len(before) :])), probe
        )
    return {
        name: s.CellOf(_completed(value.signature, found.item))
        if isinstance(value, t.Shared) and value.signature
        else found
        for (name, value), found in zip(values.items(), types, strict=False)
        if isinstance(found, s.CellOf | s.ChanOf)
    }


def claim_as_main(program: Program, name: str, untyped: bool, with_main: bool = False) -> Program:
    """The program whose `main` asserts a claim. Its input is the claim's parameter, or a tuple of them."""
    claim = next((claim for claim in program.claims if claim.name == name), None)
    if claim is None:
        names = ", ".join(f"`{claim.name}`" for claim in program.claims)
        raise error("config", f"there is no claim `{name}`", hint=f"the program has {names or 'none'}")
    span, types = claim.span, parameter_types(program, claim, untyped)
    main: t.Term = t.App(t.Var("@assert", span=span), claim.body, span=span)
    if len(types) == 1:
        main = t.Lam(t.TypedPattern(claim.params[0], types[0], span=span), main, span=span)
    elif types:
        together = t.TuplePattern(claim.params, span=span)
        main = t.Lam(t.TypedPattern(together, s.TupleOf(tuple(types)), span=span), main, span=span)
    before = setting_of(program, claim, with_main).bindings
    unhidden = [t.Binding(t.Name(f"@{name}"), t.Var(name, span=span), span=span) for name in ("assert", "ref")]
    last = t.Binding(t.Name("main", span=span), main, span=span)
    return evolve(program, declarations=(*unhidden, *map(_unlisted, before), last))


def _unlisted(binding: t.Binding) -> t.Binding:
    """What is left in a `shared` cell is no part of a claim's outcome."""
    cell = binding.value
    if not isinstance(cell, t.Shared):
        return binding
    return evolve(binding, value=t.App(t.Var("@ref", span=cell.span), cell.value, span=cell.span))


def _position(program: Program, claim: t.Claim) -> int:
    return next(index for index, found in enumerate(program.declarations) if found is claim)


def _is_idle(pattern: t.Pattern) -> bool:
    return pattern == t.Name("_")


def _has_gaps(signature: s.Signature) -> bool:
    return any(map(is_open, parts_of(signature)))


def _stated(pattern: t.Pattern) -> s.Signature:
    match pattern:
        case t.TypedPattern(_, signature):
            return signature
        case t.TuplePattern(items):
            return s.TupleOf(tuple(map(_stated, items)))
        case t.RecordPattern(fields):
            return s.RecordOf(tuple([(name, _stated(inner)) for name, inner in fields]), open=True)
        case t.Lit(None):
            return s.TupleOf(())
    return _UNSAID


def _completed(stated: s.Signature, inferred: s.Signature) -> s.Signature:
    """An annotation with its gaps filled. It may say more than inference does, such as `Int` or `! {}`."""
    if not _has_gaps(stated):
        return stated
    match stated, inferred:
        case s.Arrow(), s.Arrow(argument, result):
            return s.Arrow(_completed(stated.argument, argument), _completed(stated.result, result), stated.effects)
        case s.TupleOf(ours), s.TupleOf(theirs):
            return s.TupleOf(tuple(map(_completed, ours, theirs)))
        case s.ListOf(our), s.ListOf(their):
            return s.ListOf(_completed(our, their))
        case s.RecordOf(said), s.RecordOf(fields):
            return s.RecordOf(tuple([(name, _completed(dict(said).get(name, _UNSAID), one)) for name, one in fields]))
    return inferred
