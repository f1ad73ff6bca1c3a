"""Turns terms of lampi into terms of the Lean model, in the JSON that its executable reads.

Only the forms of the core have a translation. `let`, `;`, `>>` and tuple patterns become functions, `shared` becomes
`ref`, `racy` is dropped, and an agent becomes a call of the oracle. A failure is its kind alone.
"""

from calculus.syntax import terms as t
from calculus.syntax.parser import parse_term
from calculus.syntax.walk import call

_PRIMITIVES = {"+": "add", "-": "sub", "*": "mul", "<": "less", "==": "equal"}
_UNARY = ("fst", "snd", "ref", "read", "close")
_COMPOSE = parse_term("\\f g x. g (f x)")


def translate(term, scope=()):
    """`scope` lists the names that are bound, the innermost first."""

    def part(inner):
        return translate(inner, scope)

    def bind(pattern, value, body):
        return _op2("app", _function(pattern, body, scope), value)

    match term:
        case t.Var(name):
            return {"var": {"index": scope.index(name)}}
        case t.Lit(value):
            return {"const": {"c": _constant(value)}}
        case t.Lam(pattern, body):
            return _function(pattern, body, scope)
        case t.Agent():
            return {"lam": {"body": _op1("ask", {"var": {"index": 0}})}}
        case t.App(t.Var(name), argument) if name in _UNARY:
            return _op1(name, part(argument))
        case t.App(t.App(t.Var("write"), cell), value):
            return _op2("write", part(cell), part(value))
        case t.App(t.Var("raise"), t.Record([("kind", kind), ("message", t.Lit())])):
            return _op1("raise", part(kind))
        case t.App(t.Fix(t.Lit(bound)), function):
            return _op1({"fix": {"bound": bound}}, part(function))
        case t.App(function, argument):
            return _op2("app", part(function), part(argument))
        case t.Let(t.Binding(pattern, value, False), body):
            return bind(pattern, part(value), body)
        case t.Seq(first, then):
            return bind(t.Name("_"), part(first), then)
        case t.Tuple([first, second]):
            return _op2("pair", part(first), part(second))
        case t.Binary(">>", first, second):
            return part(call(_COMPOSE, first, second))
        case t.Binary(sign, left, right):
            return _op2({"prim": {"p": _PRIMITIVES[sign]}}, part(left), part(right))
        case t.If(test, then, orelse):
            return {"ite": {"test": part(test), "a": part(then), "b": part(orelse)}}
        case t.Try(body, handler):
            return {"attempt": {"body": part(body), "handler": part(handler)}}
        case t.Field(failure, "kind"):
            return part(failure)
        case t.Shared(_, value):
            return _op1("ref", part(value))
        case t.Racy(body):
            return part(body)
        case t.Par([left, right]):
            return {"par": {"a": part(left), "b": part(right)}}
        case t.Nu(name, capacity, body):
            return bind(name, _op1("nu", part(capacity)), body)
        case t.Send(channel, value):
            return _op2("send", part(channel), part(value))
        case t.Receive(channel, t.Lam(pattern, body)):
            return bind(pattern, _op1("receive", part(channel)), body)
    raise ValueError(f"this is outside the core: {term}")


def _function(pattern, body, scope):
    match pattern:
        case t.Name(name):
            return {"lam": {"body": translate(body, (name, *scope))}}
        case t.TuplePattern([first, second]):
            whole = t.Var("the pair")  # no program can spell this name, and the parts are taken before it is hidden
            halves = t.App(t.Var("fst"), whole), t.App(t.Var("snd"), whole)
            return _function(t.Name(whole.name), call(t.Lam(first, t.Lam(second, body)), *halves), scope)
    raise ValueError(f"this is outside the core: {pattern}")


def _op1(operator, operand):
    return {"op1": {"o": operator, "a": operand}}


def _op2(operator, left, right):
    return {"op2": {"o": operator, "a": left, "b": right}}


def _constant(value):
    match value:
        case None:
            return "unit"
        case bool():
            return {"bool": {"b": value}}
        case int():
            return {"num": {"n": value}}
        case str():
            return {"text": {"s": value}}
    raise ValueError(f"this is outside the core: {value}")


def to_data(value):
    """A value of the model that holds no function or name, as the data that a run gives."""
    match value:
        case {"op2": {"o": "pair", "a": first, "b": second}}:
            return [to_data(first), to_data(second)]
        case {"const": {"c": "unit"}}:
            return None
        case {"const": {"c": {"bool": {"b": data}} | {"num": {"n": data}} | {"text": {"s": data}}}}:
            return data
    raise ValueError(f"this is not data: {value}")
