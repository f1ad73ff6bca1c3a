"""What can be seen of a program from its text alone, so that `flow` need not follow it."""

from collections import Counter
from collections.abc import Sequence

from calculus.builtins import BUILTINS, PURE
from calculus.library import prelude
from calculus.syntax import terms as t
from calculus.syntax.scope import offer_problem
from calculus.syntax.walk import binders, children, subterms

_ONLY_COMPUTE = (
    *(t.Var, t.Lit, t.Lam, t.Let, t.If, t.Case, t.Seq, t.Try, t.Binary, t.Unary),
    *(t.Tuple, t.List, t.Record, t.With, t.Field, t.Construct, t.Format),
)


class Plain:
    """Each answer is true only if it is plain to see."""

    def __init__(self, bindings: Sequence[t.Binding], term: t.Term) -> None:
        self._terms = [part for whole in (*[one.value for one in bindings], term) for part in subterms(whole)]
        patterns = [one.pattern for one in bindings] + [p for part in self._terms for p, _ in children(part) if p]
        self._bound = Counter(name.name for pattern in patterns for name in binders(pattern))
        definitions = [*bindings, *[part.binding for part in self._terms if isinstance(part, t.Let)]]
        self._values = {one.pattern.name: one.value for one in definitions if isinstance(one.pattern, t.Name)}

    def updates_are_pure(self) -> bool:
        functions = self._arguments_of("update", 2)
        return functions is not None and all(map(self._is_pure, functions))

    def offers_are_tools(self) -> bool:
        offered = self._arguments_of("offer", 1)
        settings = [dict(part.fields).get("tools") for part in self._terms if isinstance(part, t.Agent)]
        listed = [item for tools in settings if isinstance(tools, t.List) for item in tools.items]
        return offered is not None and all(map(self._is_tool, [*offered, *listed]))

    def _arguments_of(self, builtin: str, count: int) -> list[t.Term] | None:
        """The last argument at each call. None if the builtin is also passed around."""
        name = t.Var(builtin)
        calls = [part for part in self._terms if isinstance(part, t.App) and _callee(part) == (name, count)]
        mentions = [part for part in self._terms if isinstance(part, t.Var) and part == name]
        return [call.argument for call in calls] if len(calls) == len(mentions) else None

    def _defined(self, term: t.Term) -> t.Term:
        """What a name stands for, if nothing else has that name."""
        if (
            not isinstance(term, t.Var)
            or self._bound[term.name] != 1
            or term.name in BUILTINS
            or term.name in prelude()
        ):
            return term
        return self._values.get(term.name, term)

    def _is_tool(self, term: t.Term) -> bool:
        tool = self._defined(term)
        return isinstance(tool, t.Tool) and not offer_problem(tool.name, tool.argument)

    def _is_pure(self, function: t.Term) -> bool:
        """It is written out, and calls nothing but pure builtins."""
        function = self._defined(function)
        return isinstance(function, t.Lam) and all(map(self._only_computes, subterms(function)))

    def _only_computes(self, term: t.Term) -> bool:
        if not isinstance(term, t.App):
            return isinstance(term, _ONLY_COMPUTE)
        callee, count = _callee(term)
        if not isinstance(callee, t.Var) or callee.name not in PURE or self._bound[callee.name]:
            return False
        return count <= PURE[callee.name].signature.count("->")  # any more would go to a function that it gives


def _callee(term: t.Term) -> tuple[t.Term, int]:
    """The function of a call, and the number of its arguments."""
    count = 0
    while isinstance(term, t.App):
        term, count = term.function, count + 1
    return term, count
