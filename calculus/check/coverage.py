"""Finding a value that no arm of a `case` matches.

The patterns are rows of a table, and the search takes the first column apart. For each shape that a value there may
have, it keeps the rows that allow the shape, and goes on with their parts. A shape that is left with no row is a gap.

Only a gap at a constructor counts. A `case` may leave out numbers, texts, booleans and lengths of lists, and then fails
with `match` if it meets one. Whatever is found is a value that really matches no arm.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias, assert_never

from calculus.diagnostics import Diagnostic, Label, LampiError
from calculus.source import Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.walk import subpatterns

_Row: TypeAlias = list[t.Pattern]
_Texts: TypeAlias = Callable[[t.Lit], Sequence[str] | None]
"""All the texts that may stand against a literal, if they are known. Each of those counts as a constructor does."""
_ANY: t.Pattern = t.Name("_")
_WORK = 2_000_000
"""The patterns that are looked at for one `case`. The problem is hard in general, and past this the run decides."""


class _Shape(NamedTuple):
    width: int
    parts: Callable[[t.Pattern], Sequence[t.Pattern] | None]
    """Of a pattern that allows the shape."""
    build: Callable[[_Row], t.Pattern]
    needed: bool = False


def require_every_constructor(case: t.Case) -> None:
    patterns = [arm.param for arm in case.arms]
    has_any = any(isinstance(part, t.ConstructorPattern) for pattern in patterns for part in subpatterns(pattern))
    if has_any and (gap := missed(patterns)):
        raise LampiError(no_arm(case, gap))


def no_arm(case: t.Case, gap: t.Pattern) -> Diagnostic:
    from calculus.syntax.printer import show_pattern

    heading = Span(case.span.source, case.span.start, max(case.span.start, case.subject.span.end))
    hint = f"add `{show_pattern(gap)} -> …`, or end with `_ -> …` for all the rest"
    return Diagnostic("type", f"this `case` has no arm for `{show_pattern(gap)}`", (Label(heading),), hint)


def missed(patterns: Sequence[t.Pattern], texts: _Texts = lambda literal: None) -> t.Pattern | None:
    """A pattern for values that match none of these."""
    gap = _Search(texts).gap([[pattern] for pattern in patterns])
    return gap[0] if gap else None


class _Search:
    def __init__(self, texts: _Texts) -> None:
        self.texts, self.work = texts, _WORK

    def gap(self, rows: list[_Row]) -> _Row | None:
        rows = [list(map(_untyped, row)) for row in rows]
        if any(all(isinstance(pattern, t.Name) for pattern in row) for row in rows):
            return None
        for shape in self.shapes([row[0] for row in rows]):
            self.work -= len(rows) * len(rows[0])
            if self.work < 0:
                return None
            anything = [_ANY] * shape.width
            left = []
            for first, *rest in rows:
                parts = anything if isinstance(first, t.Name) else shape.parts(first)
                if parts is not None:
                    left.append([*parts, *rest])
            if not left and shape.needed:
                return [shape.build(anything), *[_ANY] * (len(rows[0]) - 1)]
            if left and (found := self.gap(left)) is not None:
                return [shape.build(found[: shape.width]), *found[shape.width :]]
        return None

    def shapes(self, column: _Row) -> Iterator[_Shape]:
        written = [pattern for pattern in column if not isinstance(pattern, t.Name)]
        first = written[0] if written else _ANY
        match first:
            case t.Name() | t.TypedPattern():
                yield _OTHER
            case t.Lit(str()) if (texts := self.texts(first)) is not None:
                yield from (_constant(t.Lit(text))._replace(needed=True) for text in texts)
            case t.RecordPattern():
                yield _record(list({label: None for pattern in written for label in _fields(pattern)}))
            case t.Lit(value):
                constants = list(dict.fromkeys(written))
                yield from map(_constant, constants)
                if value is not None and not (type(value) is bool and len(constants) == 2):
                    yield _OTHER
            case t.TuplePattern(items):
                yield _Shape(len(items), _items, lambda parts: t.TuplePattern(tuple(parts)))
            case t.ListPattern():
                longest = max(len(_items(pattern)) for pattern in written)
                yield from map(_list, range(longest + 2))
            case t.ConstructorPattern(constructor=constructor):
                assert constructor
                yield from map(_constructor, constructor.datatype.constructors)
            case _:
                assert_never(first)


_OTHER = _Shape(0, lambda pattern: None, lambda parts: _ANY)
"""Whatever no pattern names."""


def _untyped(pattern: t.Pattern) -> t.Pattern:
    while isinstance(pattern, t.TypedPattern):
        pattern = pattern.pattern
    return pattern


def _fields(pattern: t.Pattern) -> dict[str, t.Pattern]:
    assert isinstance(pattern, t.RecordPattern)
    return dict(pattern.fields)


def _record(labels: list[str]) -> _Shape:
    def parts(pattern: t.Pattern) -> _Row:
        fields = _fields(pattern)
        return [fields.get(label, _ANY) for label in labels]

    return _Shape(len(labels), parts, lambda found: t.RecordPattern(tuple(zip(labels, found, strict=True))))


def _items(pattern: t.Pattern) -> Sequence[t.Pattern]:
    assert isinstance(pattern, t.TuplePattern | t.ListPattern)
    return pattern.items


def _constant(constant: t.Pattern) -> _Shape:
    return _Shape(0, lambda pattern: () if pattern == constant else None, lambda parts: constant)


def _list(length: int) -> _Shape:
    return _Shape(length, partial(_first_items, length), lambda parts: t.ListPattern(tuple(parts)))


def _first_items(length: int, pattern: t.Pattern) -> Sequence[t.Pattern] | None:
    assert isinstance(pattern, t.ListPattern)
    spare = length - len(pattern.items)
    return [*pattern.items, *[_ANY] * spare] if spare == 0 or (spare > 0 and pattern.rest) else None


def _constructor(constructor: s.Constructor) -> _Shape:
    def parts(pattern: t.Pattern) -> Sequence[t.Pattern] | None:
        assert isinstance(pattern, t.ConstructorPattern)
        if pattern.constructor is not constructor:
            return None
        return [pattern.held] if pattern.held else []

    def build(held: _Row) -> t.Pattern:
        return t.ConstructorPattern(constructor.name, held[0] if held else None, constructor)

    return _Shape(1 if constructor.holds else 0, parts, build, needed=True)
