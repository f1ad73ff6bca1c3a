"""What the user's own text says about the answers that a program can tell apart."""

from functools import cached_property

from calculus.syntax import terms as t
from calculus.syntax.signatures import Node
from proofs.generate.constants import nodes_of

_COUNTED = 64
_HOLD_MESSAGES, _GIVE_MESSAGES = ("messages", "history", "recall"), ("exchange", "recalling")
"""The fields and the functions through which the builtins and the library hand messages to a program."""


class Clues:
    def __init__(self, term: t.Term) -> None:
        self.term = term

    @cached_property
    def counted(self) -> int:
        """The most items that it may count up to: the largest of its numbers, if those are small."""
        constants = [node.value for node in self._written if isinstance(node, t.Lit)]
        return max((number for number in constants if type(number) is int and number <= _COUNTED), default=0)

    @cached_property
    def reads_messages(self) -> bool:
        """If it names none of the ways to them, it can only show, compare or pass on a record that has some."""
        used = {node.name.partition("'")[0] for node in self._written if isinstance(node, t.Var)}
        named = {node.name for node in self._written if isinstance(node, t.Field)}
        named |= {name for node in self._written if isinstance(node, t.RecordPattern) for name, _ in node.fields}
        return not (named.isdisjoint(_HOLD_MESSAGES) and used.isdisjoint(_GIVE_MESSAGES))

    @cached_property
    def _written(self) -> list[Node]:
        return [node for node in nodes_of(self.term) if not node.span.source.library]
