"""Builds signatures and the declarations of types. There is one method for each of their rules in `grammar.lark`."""

from typing import NamedTuple

from attrs import evolve

from calculus.diagnostics import did_you_mean, error
from calculus.source import Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.tokens import Parts, labelled, name, number_of, place, text_of

UNION_HINT = """\
`|` parts only texts or constructors. For one of two types, declare a variant: `type Id = Named Text | Numbered Int`.
A value that may be missing is `Text?`, and `Text or Int` is JSON of either kind."""
_HOLDERS: dict[str, type[s.ChanOf | s.CellOf]] = {"Chan": s.ChanOf, "Cell": s.CellOf}


class _Range(NamedTuple):
    low: float | None
    high: float | None
    span: Span


class TypeBuilder:
    def type_declaration(self, parts: Parts) -> t.TypeDeclaration:
        keyword, token, params, right = parts
        if token[0].islower():
            raise error("syntax", "the name of a type starts with a capital letter", place(token))
        if isinstance(right, tuple):
            return t.VariantType(name(token), right, params, span=place(keyword, right[-1]))
        return t.Alias(name(token), right, params, span=place(keyword, right))

    def alternatives(self, parts: Parts) -> tuple[t.Alternative, ...]:
        found: dict[str, t.Alternative] = {}
        for alternative in map(_alternative, parts):
            if found.setdefault(alternative.name, alternative) is not alternative:
                raise error("syntax", f"the constructor `{alternative.name}` is given twice", alternative.span)
        return tuple(found.values())

    def stated_type(self, parts: Parts) -> s.Signature | list[t.TypeDeclaration]:
        first = parts[0]
        if isinstance(first, tuple):
            return [t.VariantType("Variant", first, span=place(first[0], first[-1]))]
        return first if isinstance(first, s.Signature) else parts

    def type_params(self, parts: Parts) -> tuple[str, ...]:
        params: dict[str, None] = {}
        for token in parts:
            if not token[0].islower():
                raise error("syntax", "a parameter of a type starts with a small letter", place(token))
            if name(token) in params:
                raise error("syntax", f"the parameter `{token}` is given twice", place(token))
            params[name(token)] = None
        return tuple(params)

    def field_type(self, parts: Parts) -> Parts:
        return parts

    def arrow(self, parts: Parts) -> s.Signature:
        return s.Arrow(parts[0], parts[1], parts[2], span=place(parts[0], parts[1]))

    def described(self, parts: Parts) -> s.Signature:
        return s.Described(parts[0], text_of(parts[1]), span=place(*parts))

    def any_of(self, parts: Parts) -> s.Signature:
        return s.AnyOf(tuple(parts[::2]), span=place(parts[0], parts[-1]))

    def narrowed(self, parts: Parts) -> s.Signature:
        signature: s.Signature = parts[0]
        for suffix in parts[1:]:
            span = place(signature, suffix)
            if isinstance(suffix, _Range):
                signature = s.Ranged(signature, suffix.low, suffix.high, span=span)
            else:
                signature = s.Instance(s.OPTIONAL, (signature,), span=span)
        return signature

    def range(self, parts: Parts) -> _Range:
        first, dots, last = parts
        if first is None and last is None:
            raise error("syntax", "a range needs at least one of its ends", place(dots), "write `1..`, `..5` or `1..5`")
        return _Range(first and number_of(first), last and number_of(last), place(first or dots, last or dots))

    def named(self, parts: Parts) -> s.Signature:
        token, *arguments = parts
        if not token[0].islower():
            return _applied(s.Named(name(token), span=place(token)), arguments)
        if arguments:
            raise error("syntax", f"`{token}` stands for any type, and takes none after it", place(token, parts[-1]))
        return s.Variable(name(token), span=place(token))

    def one_of(self, parts: Parts) -> s.Signature:
        return s.OneOf(tuple(dict.fromkeys(map(text_of, parts))), span=place(parts[0], parts[-1]))

    def tuple_of(self, parts: Parts) -> s.Signature:
        items: list[s.Signature] = parts[1:-1]
        return items[0] if len(items) == 1 else s.TupleOf(tuple(items), span=place(parts[0], parts[-1]))

    def list_of(self, parts: Parts) -> s.Signature:
        return s.ListOf(parts[1], span=place(parts[0], parts[2]))

    def record_of(self, parts: Parts) -> s.Signature:
        fields = [part for part in parts if type(part) is list]
        return s.RecordOf(labelled(fields), parts[-2] == "..", span=place(parts[0], parts[-1]))  # type: ignore[arg-type]

    def effects(self, parts: Parts) -> tuple[s.Effect, ...]:
        return tuple(parts[2:-1])

    def effect(self, parts: Parts) -> s.Effect:
        action, subject = parts
        if action not in s.EFFECTS:
            hint = did_you_mean(action, s.EFFECTS) or f"the effects are {', '.join(s.EFFECTS)}"
            raise error("syntax", f"`{action}` is not an effect", place(action), hint)
        if (action == "llm") != (subject is None):
            problem = "`llm` takes no name" if subject else f"`{action}` needs the name that it acts on"
            raise error("syntax", problem, place(action, subject))
        return s.Effect(str(action), subject and name(subject), span=place(action, subject))


def _applied(head: s.Named, written: list[s.Signature]) -> s.Signature:
    """`Chan` and `Cell` take the one type after them, so `Chan Cell Text` needs no brackets."""
    if not written:
        return head
    span = place(head, written[-1])
    arguments: list[s.Signature] = []
    for part in reversed(written):  # so `arguments` is last first
        if isinstance(part, s.Named) and part.name in _HOLDERS and not part.arguments and arguments:
            arguments.append(_HOLDERS[part.name](held := arguments.pop(), span=place(part, held)))
        else:
            arguments.append(part)
    if head.name in _HOLDERS and len(arguments) == 1:
        return _HOLDERS[head.name](arguments[0], span=span)
    return s.Named(head.name, tuple(reversed(arguments)), span=span)


def _alternative(written: s.Signature) -> t.Alternative:
    """A constructor is read as if it were a type, since only a later `|` tells the two apart."""
    match written:
        case s.Described(item, text):
            return evolve(_alternative(item), description=text, span=written.span)
        case s.ChanOf(item) | s.CellOf(item):
            return t.Alternative(type(written).__name__.removesuffix("Of"), item, span=written.span)
        case s.Named(constructor, held) if len(held) > 1:
            hint = f"put a type of several words in brackets, and several values in a tuple: `{constructor} (A, B)`"
            raise error("syntax", "a constructor holds at most one type", written.span, hint)
        case s.Named(constructor, held) if t.may_be_constructor(constructor):
            return t.Alternative(constructor, held[0] if held else None, span=written.span)
    hint = "each one starts with a capital letter, as in `type Act = Respond Text | GiveUp`"
    if not isinstance(written, s.Variable):
        hint = UNION_HINT
    raise error("syntax", "expected a constructor", written.span, hint)
