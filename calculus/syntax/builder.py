"""Builds terms as the parser reduces. There is one method for each rule of `grammar.lark`, here or in `TypeBuilder`."""

from typing import Any, NamedTuple

from attrs import evolve
from lark import Token

from calculus.diagnostics import error
from calculus.source import Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.tokens import (
    ESCAPE_OR_BRACE,
    Parts,
    blamed,
    keyword_as_name,
    label_of,
    labelled,
    name,
    number_of,
    place,
    text_of,
    unescape,
)
from calculus.syntax.type_builder import TypeBuilder
from calculus.syntax.walk import curry


class _Tight(NamedTuple):
    """Brackets with no space before them, as in `f(x)`."""

    term: t.Term
    span: Span


class _Sent(NamedTuple):
    """The `!(v)` of a send."""

    term: t.Term
    span: Span


class _Prefix(NamedTuple):
    """A `not` whose reach is settled by the operators after it."""

    token: Token
    operand: Any


def _apply(parts: list[t.Term | _Tight]) -> t.Term:
    head: Any = parts[0]
    for part in parts[1:]:
        head = t.App(head, part.term if isinstance(part, _Tight) else part, span=place(head, part))
    applied: t.Term = head
    return applied


def _group(parts: Parts) -> t.Term:
    """Group operands and operators by precedence."""
    operands: list[t.Term] = []
    operators: list[Token] = []

    def reduce(level: int) -> None:
        while operators and t.PRECEDENCE[operators[-1]] >= level:
            operator, right = operators.pop(), operands.pop()
            if operator == "not":
                operands.append(t.Unary("not", right, span=place(operator, right)))
            else:
                left = operands.pop()
                operands.append(t.Binary(str(operator), left, right, span=place(left, right)))

    for part in parts:
        if type(part) is Token:
            if part in t.COMPARISONS:
                reduce(t.PRECEDENCE[part] + 1)
                if operators and operators[-1] in t.COMPARISONS:
                    raise error("syntax", "comparisons do not chain", place(part), "write `a < b and b < c`")
            reduce(t.PRECEDENCE[part])
            operators.append(part)
            continue
        while type(part) is _Prefix:
            operators.append(part.token)
            part = part.operand
        operands.append(part)
    reduce(0)
    return operands[0]


def _bracketed(pattern: t.Pattern) -> t.Pattern:
    """Where a bare name is defined, one in brackets may be a constructor."""
    in_brackets = pattern.span.source.text.startswith("(", pattern.span.start)
    if isinstance(pattern, t.Name) and in_brackets and t.may_be_constructor(pattern.name):
        return t.ConstructorPattern(pattern.name, span=pattern.span)
    return pattern


class Builder(TypeBuilder):
    def file(self, parts: Parts) -> t.Term | list[t.Declaration]:
        only: t.Term = parts[0]
        return parts if isinstance(parts[0], t.Declaration) else only

    def declare(self, parts: Parts) -> t.Binding:
        return t.Binding(t.Name(parts[0].name, span=parts[0].span), parts[0], span=parts[0].span)

    def shared(self, parts: Parts) -> t.Binding:
        keyword, token, signature, value = parts
        span = place(keyword, value)
        return t.Binding(self.name([token]), t.Shared(name(token), value, signature, span=span), span=span)

    def claim(self, parts: Parts) -> t.Claim:
        keyword, token, params, body = parts
        if token in t.KEYWORDS:
            raise keyword_as_name(blamed(keyword, token))
        return t.Claim(name(token), tuple(params), body, span=place(keyword, body))

    def import_(self, parts: Parts) -> t.Import:
        return t.Import(text_of(parts[1]), span=place(*parts))

    def binding(self, parts: Parts) -> t.Binding:
        keyword, recursive, pattern, params, signature, body = parts
        if (params or recursive) and not isinstance(pattern, t.Name):
            raise error("syntax", "a function needs a name", pattern.span)
        if params and signature:
            hint = "annotate the whole function: `let f : A -> B = \\x. …`"
            raise error("syntax", "an annotation cannot follow parameters", signature.span, hint)
        value = curry(params, body)
        pattern = pattern if params or recursive else _bracketed(pattern)
        if recursive and not isinstance(value, t.Lam):
            raise error("syntax", "only a function can be recursive", value.span, "give it a parameter")
        return t.Binding(pattern, value, bool(recursive), signature, span=place(keyword, body))

    def params(self, parts: Parts) -> Parts:
        return [_bracketed(pattern) for pattern in parts]

    def seq(self, parts: Parts) -> t.Term:
        return t.Seq(parts[0], parts[1], span=place(*parts))

    def chain(self, parts: Parts) -> t.Term:
        return parts[0] if len(parts) == 1 and type(parts[0]) is not _Prefix else _group(parts)

    def prefix(self, parts: Parts) -> t.Term | _Prefix:
        token, operand = parts
        if token == "not":
            return _Prefix(token, operand)
        operand = self.chain([operand])
        if isinstance(operand, t.Lit) and isinstance(operand.value, int | float) and type(operand.value) is not bool:
            return t.Lit(-operand.value, span=place(token, operand))
        return t.Unary("-", operand, span=place(token, operand))

    def lam(self, parts: Parts) -> t.Term:
        keyword, first, more, body = parts
        return t.Lam(_bracketed(first), curry(more, body), span=place(keyword, body))

    def let(self, parts: Parts) -> t.Term:
        return t.Let(parts[0], parts[1], span=place(*parts))

    def if_(self, parts: Parts) -> t.Term:
        keyword, test, then, orelse = parts
        return t.If(test, then, orelse, span=place(keyword, orelse))

    def try_(self, parts: Parts) -> t.Term:
        return t.Try(parts[1], self.arm(parts[2:]), span=place(parts[0], parts[3]))

    def case(self, parts: Parts) -> t.Term:
        return t.Case(parts[1], tuple(parts[2:-1]), span=place(parts[0], parts[-1]))

    def arm(self, parts: Parts) -> t.Lam:
        return t.Lam(parts[0], parts[1], span=place(*parts))

    def select(self, parts: Parts) -> t.Term:
        return t.Select(tuple(parts[1:-1]), span=place(parts[0], parts[-1]))

    def receive(self, parts: Parts) -> t.Term:
        return t.Receive(parts[0], self.arm(parts[2:]), span=place(parts[0], parts[3]))

    offer = receive

    def send_offer(self, parts: Parts) -> t.Term:
        send, then = parts
        if not isinstance(send, t.Send):
            hint = "an arm is `c?(x) -> …` or `c!(v) -> …`"
            raise error("syntax", "an arm of `select` starts with a receive or a send", send.span, hint)
        return t.Seq(send, then, span=place(send, then))

    def replicate(self, parts: Parts) -> t.Term:
        bang, channel, _, pattern, body = parts
        return t.Replicate(channel, self.arm([pattern, body]), span=place(bang, body))

    def nu(self, parts: Parts) -> t.Term:
        keyword, token, body = parts
        return t.Nu(self.name([token]), t.Lit(0, span=place(token)), body, span=place(keyword, body))

    def nu_sized(self, parts: Parts) -> t.Term:
        keyword, token, capacity, body = parts
        return t.Nu(self.name([token]), capacity or t.Lit(0, span=place(token)), body, span=place(keyword, body))

    def agent(self, parts: Parts) -> t.Term:
        keyword, token, answer, settings = parts
        return t.Agent(name(token), answer, settings.fields, span=place(keyword, settings))

    def tool(self, parts: Parts) -> t.Term:
        keyword, token, arrow, settings = parts
        if not isinstance(arrow, s.Arrow) or arrow.effects is not None:
            raise error("syntax", "a tool's signature has the form `A -> B`", arrow.span)
        return t.Tool(name(token), arrow.argument, arrow.result, settings.fields, span=place(keyword, settings))

    def call(self, parts: Parts) -> t.Term:
        row = parts[:1]
        for part in parts[1:]:
            if type(part) is _Sent:
                row = [t.Send(_apply(row), part.term, span=place(row[0], part))]
            elif type(part) is Token:
                if type(row[-1]) is _Tight:
                    if not all(type(argument) is _Tight for argument in row[1:]):
                        hint = "write `g (f(x).k)` or `(g f x).k`, or put a space before the bracket"
                        raise error("syntax", "this field needs brackets to say whose it is", place(part), hint)
                    row = [_apply(row)]
                row[-1] = t.Field(row[-1], label_of(part, 1), span=place(row[-1], part))
            else:
                row.append(part)
        return _apply(row)

    def tight(self, parts: Parts) -> _Tight:
        return _Tight(self.brackets(parts), place(parts[0], parts[-1]))

    def send(self, parts: Parts) -> _Sent:
        return _Sent(parts[1], parts[1].span)

    def var(self, parts: Parts) -> t.Term:
        return t.Var(name(parts[0]), span=place(parts[0]))

    def constant(self, parts: Parts) -> t.Lit:
        token = parts[0]
        if token.type in ("TRUE", "FALSE"):
            return t.Lit(token == "true", span=place(token))
        return t.Lit(text_of(token) if token.type == "STRING" else number_of(token), span=place(token))

    def brackets(self, parts: Parts) -> t.Term:
        span, items = place(parts[0], parts[-1]), parts[1:-1]
        if len(items) != 1:
            return t.Tuple(tuple(items), span=span) if items else t.Lit(None, span=span)
        only: t.Term = items[0]
        return evolve(only, span=span)

    def branches(self, parts: Parts) -> t.Term:
        return t.Par(tuple(parts))

    def racy(self, parts: Parts) -> t.Term:
        return t.Racy(parts[1], span=place(*parts))

    def fix(self, parts: Parts) -> t.Term:
        token, span = parts[0], place(parts[0])
        bound = t.Lit(number_of(token, 2), span=span) if token[2] in "0123456789" else t.Var(name(token, 2), span=span)
        return t.Fix(bound, span=span)

    def fix_computed(self, parts: Parts) -> t.Term:
        return t.Fix(parts[1], span=place(parts[0], parts[2]))

    def list_(self, parts: Parts) -> t.Term:
        return t.List(tuple(parts[1:-1]), span=place(parts[0], parts[-1]))

    def record(self, parts: Parts) -> t.Record:
        return t.Record(labelled(parts[1:-1]), span=place(parts[0], parts[-1]))

    settings = record

    def with_(self, parts: Parts) -> t.Term:
        return t.With(parts[1], labelled(parts[2:-1]), span=place(parts[0], parts[-1]))

    def field(self, parts: Parts) -> Parts:
        return parts

    def hole(self, parts: Parts) -> Any:
        return parts[1]

    long_hole = hole

    def format(self, parts: Parts) -> t.Term:
        texts, holes = [""], []
        for part in parts[1:-1]:
            if type(part) is Token:
                texts[-1] += unescape(part, 0, ESCAPE_OR_BRACE)
            else:
                holes.append(part)
                texts.append("")
        return t.Format(tuple(texts), tuple(holes), span=place(parts[0], parts[-1]))

    def name(self, parts: Parts) -> t.Name:
        return t.Name(name(parts[0]), span=place(parts[0]))

    def patterns(self, parts: Parts) -> t.Pattern:
        span, items = place(parts[0], parts[-1]), parts[1:-1]
        if len(items) != 1:
            return t.TuplePattern(tuple(items), span=span) if items else t.Lit(None, span=span)
        only: t.Pattern = items[0]
        return evolve(only, span=span)

    def list_pattern(self, parts: Parts) -> t.Pattern:
        return t.ListPattern(tuple(parts[1:-1]), span=place(parts[0], parts[-1]))

    def rest_pattern(self, parts: Parts) -> t.Pattern:
        return t.ListPattern(tuple(parts[1:-3]), self.name(parts[-2:]), span=place(parts[0], parts[-1]))

    def record_pattern(self, parts: Parts) -> t.Pattern:
        return t.RecordPattern(labelled(parts[1:-1]), span=place(parts[0], parts[-1]))

    def field_pattern(self, parts: Parts) -> Parts:
        return parts if len(parts) == 2 else [parts[0], self.name(parts)]

    def typed_pattern(self, parts: Parts) -> t.Pattern:
        return t.TypedPattern(parts[0], parts[1], span=place(*parts))

    def constructor_pattern(self, parts: Parts) -> t.Pattern:
        token, held, *more = parts
        if not t.may_be_constructor(token):
            hint = "a constructor starts with a capital letter; is a `,` or `->` missing?"
            raise error("syntax", f"`{token}` is a variable, and no pattern can follow it", place(token, held), hint)
        if more:
            hint = f"put a pattern of several words in brackets, and several values in a tuple: `{token} (a, b)`"
            raise error("syntax", "a constructor holds at most one value", place(token, more[-1]), hint)
        return t.ConstructorPattern(name(token), held, span=place(token, held))
