"""The Python functions that a program calls by itself, and that may therefore get each other's results."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from calculus.data import Data
from calculus.program import Program
from runtime import preflight
from runtime.tools.locating import locate
from runtime.tools.python import Function
from runtime.tools.target import Target

if TYPE_CHECKING:
    from runtime.tools.handing import HandedOn, Taker
    from runtime.tools.python_types import PythonType


class Neighbours(NamedTuple):
    """Nothing is looked at until an object with fragile parts is met."""

    program: Program
    lent: Mapping[str, Function]
    folder: str | None
    """Where the run began. None where nothing may be imported, as in a replay."""

    def takers(self, giver: str) -> "list[Taker]":
        """Of the results of the tool with that name."""
        from runtime.tools.handing import takers_in

        functions = list(self._functions())
        return takers_in(*(found for _, found in functions if found is not None)) if giver in dict(functions) else []

    def value_as(self, kind: "PythonType", value: Data) -> Any:
        """The program's value as an object. Raises Mismatch if it does not fit, or a validator might run twice."""
        from runtime.tools.handing import Remade, validated_once
        from runtime.tools.python_types import checked

        functions = [function for _, function in self._functions()] if kind.fragile else []
        for gives in (_result_of(found) for found in functions if found is not None):
            if gives and gives.is_the_value and gives.type is kind:
                return Remade(kind).load(value)
            if gives and gives.may_be_the_value and (gives.is_open or gives.fragile & kind.fragile):
                return validated_once(kind, value)
        return validated_once(kind, value) if None in functions else checked(kind, value)

    def _functions(self) -> Iterator[tuple[str, Function | None]]:
        """None for one that is not at hand. It will not be called, but it may have been."""
        for tool in preflight.called_directly(self.program):
            function = self.lent.get(name := tool.python or "")
            if function is None and self.folder is not None:
                with suppress(LookupError, ImportError):
                    function = locate(name, Target.of(tool, self.folder).folder)
            yield tool.name, function


def _result_of(function: Function) -> "HandedOn | None":
    from runtime.tools.adapting import Lent
    from runtime.tools.handing import HandedOn
    from runtime.tools.parameters import read

    if isinstance(function, Lent):
        return function.gives if isinstance(function.gives, HandedOn) else None
    gives = read(function).result.type
    return HandedOn(gives) if gives else None
