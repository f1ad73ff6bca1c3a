"""What can be known of a program before it runs: its type, its effects, whether it can race, and what it may cost."""

from calculus import limits
from calculus import terms as t
from calculus.check.inference import Inference
from calculus.check.types import Built, Namer, is_built, resolve
from calculus.program import Program
from calculus.signatures import Signature

__all__ = ["admit", "argument_types", "takes_input"]


@limits.deep()
def admit(program: Program, term: t.Term | None = None, *, conflicts: bool = True) -> None:
    """Raise `LampiError` unless a term in the program's scope, by default `main`, may run."""
    Inference().program(program, term or _main(program))


@limits.deep()
def takes_input(program: Program) -> bool:
    """Whether `main` is a function."""
    return isinstance(program.main.value, t.Lam) or is_built(Inference().program(program, _main(program)), "->")


@limits.deep()
def argument_types(program: Program, claim: t.Claim | None = None) -> list[Signature]:
    """The types of a claim's parameters, or of `main`'s input. Where any type would do, it is `Text`."""
    inference = Inference()
    found = resolve(inference.program(program, None if claim else _main(program)))
    takes = found.parts[:1] if isinstance(found, Built) and found.name == "->" else ()
    return [Namer(concrete=True).signature(type_) for type_ in (inference.claims[id(claim)] if claim else takes)]


def _main(program: Program) -> t.Term:
    return t.Var("main", span=program.main.pattern.span)
