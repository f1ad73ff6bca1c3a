"""Builds terms as the parser reduces. There is one method for each rule of `grammar.lark`."""

import re
import unicodedata
from collections.abc import Iterable
from contextvars import ContextVar
from decimal import Decimal
from math import isinf
from typing import Any, NamedTuple

from attrs import evolve
from lark import Token

from calculus import limits
from calculus.diagnostics import did_you_mean, error
from calculus.source import Source, Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.walk import curry

SOURCE: ContextVar[Source] = ContextVar("source")
"""What is being parsed. One parser serves every thread."""

Parts = list[Any]

_ESCAPE = re.compile(r"\\(u\{[0-9a-fA-F]{1,6}\}|u[0-9a-fA-F]{4}|[\s\S])")
_ESCAPE_OR_BRACE = re.compile(_ESCAPE.pattern + r"|\{\{|\}\}")
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", '"': '"', "'": "'", "\\": "\\", "\n": ""}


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


def place(first: Any, last: Any = None) -> Span:
    """From the start of one token or node to the end of another."""
    last = first if last is None else last
    start: Any = first.start_pos if type(first) is Token else first.span.start
    end: Any = last.end_pos if type(last) is Token else last.span.end
    return Span(SOURCE.get(), start, end)


def word(token: Token, skip: int = 0) -> str:
    text = token[skip:]
    if text.isascii():
        return text
    for index, char in enumerate(text):
        if not ("_" + char).isidentifier() and char != "'":
            start = place(token).start + skip + index
            hint = 'write texts between straight quotes: "…"' if char in "“”‘’„«»「」" else ""
            described = unicodedata.name(char, f"U+{ord(char):04X}").lower()
            raise error("syntax", f"unexpected `{char}` ({described})", Span(SOURCE.get(), start, start + 1), hint)
    return unicodedata.normalize("NFC", text)


def name(token: Token, skip: int = 0) -> str:
    text = word(token, skip)
    if text in t.KEYWORDS:
        raise keyword_as_name(token)
    if text.startswith("Y_"):
        raise error("syntax", f"`{text}` is bounded recursion, and cannot be a name", place(token))
    return text


def keyword_as_name(token: Token) -> Exception:
    hint = f"if you meant a name, choose another, such as `{token}'`"
    return error("syntax", f"`{token}` is a keyword, and cannot stand here or be used as a name", place(token), hint)


def blamed(keyword: Token, follower: Token) -> Token:
    """Of two keywords in a row, the one that was meant as a name: the first, if it ends its line."""
    return keyword if place(keyword).line < place(follower).line else follower


def _unescape(token: Token, quotes: int, escapes: re.Pattern[str] = _ESCAPE) -> str:
    def replace(found: re.Match[str]) -> str:
        escape = found[1]
        if escape is None:
            return found[0][0]
        if escape in _ESCAPED:
            return _ESCAPED[escape]
        code = int(escape[1:].strip("{}"), 16) if len(escape) > 1 else -1
        if 0 <= code < 0xD800 or 0xE000 <= code <= 0x10FFFF:
            return chr(code)
        start = place(token).start + quotes
        span = Span(SOURCE.get(), start + found.start(), start + found.end())
        raise error("syntax", f"unknown escape `{found[0]}`", span, "write `\\\\` for a backslash")

    return escapes.sub(replace, token[quotes : len(token) - quotes])


def _text(token: Token) -> str:
    return _unescape(token, 3 if token.startswith('"""') else 1)


def _number(token: Token, skip: int = 0) -> int | float:
    digits = token[skip:]
    if digits.lstrip("-").replace("_", "").isdigit():
        if len(digits) <= limits.NUMBER_DIGITS:
            return int(Decimal(digits))  # int() alone refuses more than 4,300 digits
    elif not isinf(value := float(digits)):
        return value
    raise error("limit", "this number is too large", place(token))


def _label(token: Token, skip: int = 0) -> str:
    if token[skip] != '"':
        return word(token, skip)
    return _text(Token("STRING", token[skip:], place(token).start + skip, end_pos=token.end_pos))


def _labelled(fields: Iterable[tuple[Token, Any]]) -> tuple[tuple[str, Any], ...]:
    found: dict[str, Any] = {}
    for token, value in fields:
        label = _label(token)
        if label in found:
            raise error("syntax", f"the field `{label}` is given twice", place(token))
        found[label] = value
    return tuple(found.items())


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


class Builder:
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

    def alias(self, parts: Parts) -> t.Alias:
        keyword, token, signature = parts
        if token[0].islower():
            raise error("syntax", "the name of a type starts with a capital letter", place(token))
        return t.Alias(name(token), signature, span=place(keyword, signature))

    def import_(self, parts: Parts) -> t.Import:
        return t.Import(_text(parts[1]), span=place(*parts))

    def binding(self, parts: Parts) -> t.Binding:
        keyword, recursive, pattern, params, signature, body = parts
        if (params or recursive) and not isinstance(pattern, t.Name):
            raise error("syntax", "a function needs a name", pattern.span)
        if params and signature:
            hint = "annotate the whole function: `let f : A -> B = \\x. …`"
            raise error("syntax", "an annotation cannot follow parameters", signature.span, hint)
        value = curry(params, body)
        if recursive and not isinstance(value, t.Lam):
            raise error("syntax", "only a function can be recursive", value.span, "give it a parameter")
        return t.Binding(pattern, value, bool(recursive), signature, span=place(keyword, body))

    def params(self, parts: Parts) -> Parts:
        return parts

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
        return t.Lam(first, curry(more, body), span=place(keyword, body))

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
        return t.Receive(parts[0], self.arm(parts[1:]), span=place(parts[0], parts[2]))

    offer = receive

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
                row[-1] = t.Field(row[-1], _label(part, 1), span=place(row[-1], part))
            else:
                row.append(part)
        return _apply(row)

    def tight(self, parts: Parts) -> _Tight:
        return _Tight(self.brackets(parts), place(parts[0], parts[-1]))

    def send(self, parts: Parts) -> _Sent:
        return _Sent(parts[0], parts[0].span)

    def var(self, parts: Parts) -> t.Term:
        return t.Var(name(parts[0]), span=place(parts[0]))

    def constant(self, parts: Parts) -> t.Lit:
        token = parts[0]
        if token.type in ("TRUE", "FALSE"):
            return t.Lit(token == "true", span=place(token))
        return t.Lit(_text(token) if token.type == "STRING" else _number(token), span=place(token))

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
        bound = t.Lit(_number(token, 2), span=span) if token[2] in "0123456789" else t.Var(name(token, 2), span=span)
        return t.Fix(bound, span=span)

    def fix_computed(self, parts: Parts) -> t.Term:
        return t.Fix(parts[1], span=place(parts[0], parts[2]))

    def list_(self, parts: Parts) -> t.Term:
        return t.List(tuple(parts[1:-1]), span=place(parts[0], parts[-1]))

    def record(self, parts: Parts) -> t.Record:
        return t.Record(_labelled(parts[1:-1]), span=place(parts[0], parts[-1]))

    settings = record

    def with_(self, parts: Parts) -> t.Term:
        return t.With(parts[1], _labelled(parts[2:-1]), span=place(parts[0], parts[-1]))

    field = field_type = params

    def hole(self, parts: Parts) -> Any:
        return parts[1]

    long_hole = hole

    def format(self, parts: Parts) -> t.Term:
        texts, holes = [""], []
        for part in parts[1:-1]:
            if type(part) is Token:
                texts[-1] += _unescape(part, 0, _ESCAPE_OR_BRACE)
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

    def arrow(self, parts: Parts) -> s.Signature:
        return s.Arrow(parts[0], parts[1], parts[2], span=place(parts[0], parts[1]))

    def named(self, parts: Parts) -> s.Signature:
        return (s.Variable if parts[0][0].islower() else s.Named)(name(parts[0]), span=place(parts[0]))

    def holder(self, parts: Parts) -> s.Signature:
        return (s.ChanOf if parts[0] == "Chan" else s.CellOf)(parts[1], span=place(*parts))

    def one_of(self, parts: Parts) -> s.Signature:
        return s.OneOf(tuple(dict.fromkeys(map(_text, parts))), span=place(parts[0], parts[-1]))

    def tuple_of(self, parts: Parts) -> s.Signature:
        items: list[s.Signature] = parts[1:-1]
        return items[0] if len(items) == 1 else s.TupleOf(tuple(items), span=place(parts[0], parts[-1]))

    def list_of(self, parts: Parts) -> s.Signature:
        return s.ListOf(parts[1], span=place(parts[0], parts[2]))

    def record_of(self, parts: Parts) -> s.Signature:
        fields = [part for part in parts if type(part) is list]
        return s.RecordOf(_labelled(fields), parts[-2] == "..", span=place(parts[0], parts[-1]))  # type: ignore[arg-type]

    def effects(self, parts: Parts) -> tuple[s.Effect, ...]:
        return tuple(parts[1:-1])

    def effect(self, parts: Parts) -> s.Effect:
        action, subject = parts
        if action not in s.EFFECTS:
            hint = did_you_mean(action, s.EFFECTS) or f"the effects are {', '.join(s.EFFECTS)}"
            raise error("syntax", f"`{action}` is not an effect", place(action), hint)
        if (action == "llm") != (subject is None):
            problem = "`llm` takes no name" if subject else f"`{action}` needs the name that it acts on"
            raise error("syntax", problem, place(action, subject))
        return s.Effect(str(action), subject and name(subject), span=place(action, subject))
