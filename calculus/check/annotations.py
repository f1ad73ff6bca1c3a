"""Effects as annotations write them."""

from collections.abc import Iterator

from calculus.syntax import signatures as s


def effects_in(signature: s.Signature | None) -> Iterator[tuple[s.Effect, ...]]:
    """Each `! {…}` of a signature."""
    todo = [signature]
    while todo:
        match todo.pop():
            case s.Arrow(argument, result, effects):
                todo += argument, result
                if effects is not None:
                    yield effects
            case s.TupleOf(items):
                todo += items
            case s.ListOf(item) | s.CellOf(item) | s.ChanOf(item):
                todo.append(item)
            case s.RecordOf(fields):
                todo += [item for _, item in fields]
