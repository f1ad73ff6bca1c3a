"""Hypothesis strategies for terms, with no regard for types. They draw on few names, so that binders often clash."""

from collections.abc import Callable, Sequence
from typing import Any

from hypothesis import strategies as st

from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.walk import call

LETTERS = ("x", "y", "z", "x'", "x1")
_NAMES = (*LETTERS, "f", "letter", "input", "iffy", "研究员", "e5", "Y", "Chan")
_LABELS = ("a", "b'", "type", "with", "λ", "two words", "", "1", 'say "no"', "Y_1")


@st.composite
def lambda_terms(draw: st.DrawFn, size: int = 16, names: Sequence[str] = LETTERS) -> t.Term:
    """Terms of the pure λ-calculus with `let`, of at most about `size` nodes. They may be open, and may diverge."""
    name = st.sampled_from(names)

    def term(size: int) -> t.Term:
        form = draw(st.integers(0, 7)) if size > 1 else 0
        if form == 0:
            return t.Var(draw(name))
        if form <= 2:
            return t.Lam(t.Name(draw(name)), term(size - 1))
        share = draw(st.integers(1, size - 1))
        if form <= 4:
            return t.App(term(share), term(size - share))
        bound, value, body = t.Name(draw(name)), term(share), term(size - share)
        return t.Let(t.Binding(bound, value), body) if form == 7 else t.App(t.Lam(bound, body), value)

    return call(t.Lam(t.Name(draw(name)), term(size // 2)), term(size // 2))


def _several(items: st.SearchStrategy[Any], least: int = 0) -> st.SearchStrategy[tuple[Any, ...]]:
    return st.lists(items, min_size=least, max_size=3).map(tuple)


def _fields(values: st.SearchStrategy[Any], least: int = 0) -> st.SearchStrategy[tuple[Any, ...]]:
    found = st.dictionaries(st.sampled_from(_LABELS), values, min_size=least, max_size=3)
    return found.map(lambda fields: tuple(fields.items()))


_names = st.sampled_from(_NAMES)
_texts = st.text(st.sampled_from('ab "\\{}\n#') | st.characters(codec="utf-8"), max_size=6) | st.just(
    'a prompt of "several" lines,\nlong enough to be laid out as such: """\\"'
)
_constants = st.builds(
    t.Lit, st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | _texts
)


def patterns() -> st.SearchStrategy[t.Pattern]:
    names = st.builds(t.Name, _names | st.just("_"))
    return st.recursive(
        names | _constants,
        lambda inner: (
            st.builds(t.TuplePattern, _several(inner, 2))
            | st.builds(t.ListPattern, _several(inner), st.none() | names)
            | st.builds(t.ConstructorPattern, st.just("Node"), inner)
            | st.builds(t.RecordPattern, _fields(inner | st.just(t.Name("a")), 1))
            | st.builds(t.TypedPattern, inner, _signatures)
        ),
        max_leaves=3,
    )


def signatures() -> st.SearchStrategy[s.Signature]:
    effects = st.just(s.Effect("llm")) | st.builds(s.Effect, st.sampled_from(["read", "tool", "send"]), _names)
    options = st.lists(_texts, min_size=1, max_size=3, unique=True).map(tuple)
    ends = st.sampled_from([0, 1, -2, 0.5, 1e30])
    plain: list[s.Signature] = [s.TEXT, s.INT, s.Variable("a"), s.TupleOf(())]
    return st.recursive(
        st.sampled_from(plain) | st.builds(s.OneOf, options),
        lambda inner: st.one_of(
            st.builds(s.Arrow, inner, inner, st.none() | _several(effects)),
            st.builds(s.TupleOf, _several(inner, 2)),
            st.builds(s.Named, st.just("Tree"), _several(inner)),
            st.builds(s.Instance, st.just(s.OPTIONAL), st.tuples(inner)),
            st.builds(s.Ranged, inner, st.none() | ends, ends) | st.builds(s.Ranged, inner, ends, st.none()),
            st.builds(s.Described, inner, _texts),
            st.builds(s.AnyOf, _several(inner, 2)),
            st.builds(s.RecordOf, _fields(inner), st.booleans()),
            *[st.builds(holder, inner) for holder in (s.ListOf, s.ChanOf, s.CellOf)],
        ),
        max_leaves=4,
    )


_signatures = st.deferred(signatures)
_patterns = st.deferred(patterns)


@st.composite
def terms(draw: st.DrawFn, depth: int = 4) -> t.Term:
    """Every form of expression that the parser can give."""

    def term(depth: int) -> t.Term:
        def one() -> t.Term:
            return term(depth - 1)

        def some(least: int, build: Callable[[], Any] = one) -> tuple[Any, ...]:
            return tuple(build() for _ in range(draw(st.integers(least, 2))))

        def fields(least: int = 0) -> tuple[tuple[str, t.Term], ...]:
            return tuple(dict(some(least, lambda: (draw(st.sampled_from(_LABELS)), one()))).items())

        def lam() -> t.Lam:
            return t.Lam(draw(_patterns), one())

        def binary() -> t.Term:
            return t.Binary(draw(st.sampled_from([sign for sign in t.PRECEDENCE if sign != "not"])), one(), one())

        def negation() -> t.Term:
            operand = one()
            return operand if isinstance(operand, t.Lit) else t.Unary("-", operand)

        def offer() -> t.Receive | t.Seq:
            return t.Seq(t.Send(one(), one()), one()) if draw(st.booleans()) else t.Receive(one(), lam())

        def text() -> t.Term:
            holes = some(0)
            return t.Format(tuple(draw(_texts) for _ in range(len(holes) + 1)), holes)

        forms: list[Callable[[], t.Term]] = [
            lambda: t.Var(draw(_names)),
            lambda: draw(_constants),
            *(lam, binary, binary, binary, negation, text),
            *[lambda: t.App(one(), one())] * 2,
            lambda: t.Seq(one(), one()),
            lambda: t.If(one(), one(), one()),
            lambda: t.Let(t.Binding(draw(_patterns), one(), signature=draw(st.none() | _signatures)), one()),
            lambda: t.Let(t.Binding(t.Name(draw(_names)), lam(), recursive=True), one()),
            lambda: t.Case(one(), some(1, lam)),
            lambda: t.Unary("not", one()),
            lambda: t.Fix(one()),
            lambda: t.Tuple(some(2)),
            lambda: t.List(some(0)),
            lambda: t.Record(fields()),
            lambda: t.With(one(), fields(1)),
            lambda: t.Field(one(), draw(st.sampled_from(_LABELS))),
            lambda: t.Try(one(), lam()),
            lambda: t.Agent(draw(_names), draw(st.none() | _signatures), fields()),
            lambda: t.Tool(draw(_names), draw(_signatures), draw(_signatures), fields()),
            lambda: t.Par(some(2)),
            lambda: t.Racy(one()),
            lambda: t.Nu(t.Name(draw(_names)), one() if draw(st.booleans()) else t.Lit(0), one()),
            lambda: t.Send(one(), one()),
            lambda: t.Receive(one(), lam()),
            lambda: t.Replicate(one(), lam()),
            lambda: t.Select(some(1, offer)),
        ]
        return forms[draw(st.integers(0, len(forms) - 1 if depth else 1))]()

    return term(depth)
