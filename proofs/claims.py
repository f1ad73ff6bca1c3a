"""Property tests of a user's program. Hypothesis draws its inputs, the answers to its calls, and its schedules."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial

from attrs import evolve, frozen
from hypothesis import strategies as st

from calculus.check import admit
from calculus.diagnostics import LampiError, error
from calculus.program import Program
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.datatypes import datatypes_in, parts_of
from calculus.syntax.hoisting import with_their_types
from calculus.syntax.printer import show_pattern, show_program, show_signature
from calculus.syntax.walk import call, curry, rewrite
from cek.requests import Ask, Use
from proofs.examples import PASSED_ON, Example, ending_of
from proofs.generate.constants import Constants, constants_of
from proofs.generate.functions import Places
from proofs.generate.values import values
from proofs.parameters import input_types, parameter_types, places_before, setting_of
from proofs.runs import MAX_STEPS, Run
from proofs.search import Evidence, search

EXAMPLES = 100
_FAILURES = 5  # calls that fail in one example
_FAULTS = ("assert", "conflict", "type")
"""The failures that no program means to end in."""
_MAY_HAVE_EFFECTS = (
    "note: a drawn function may have any effect, unless its type says otherwise, as in `Int -> Int ! {}`"
)


@frozen
class Effort:
    identity: Callable[[Ask | Use], Hashable]
    """Equal for two requests that must have the same answer. The runtime knows that, so it is passed in."""
    examples: int = EXAMPLES
    seed: int = 0
    max_steps: int = MAX_STEPS
    untyped: bool = False


@frozen
class Finding:
    """What came of testing `main` or one claim."""

    name: str
    evidence: Evidence

    @property
    def verdict(self) -> str:
        """An example is skipped when a run meets a limit."""
        if self.evidence.counterexample is not None:
            return "failed"
        return "incomplete" if self.evidence.skipped or not self.evidence.examples else "ok"


def _spelt(signature: s.Signature) -> str:
    """Two programs never share a datatype, but they may declare it alike."""
    return show_program(with_their_types([t.Alias("_", signature)]))


def _moved(argument: t.Term, ours: s.Signature, theirs: s.Signature) -> t.Term:
    """A value of one program's type as a value of another's, which is declared alike."""
    twins = dict(zip(datatypes_in(ours), datatypes_in(theirs), strict=True))

    def move(part: s.Node) -> s.Node:
        if not isinstance(part, t.Construct) or not part.constructor.datatype.constructors:
            return part
        return evolve(part, constructor=twins[part.constructor.datatype].constructors[part.constructor.index])

    return rewrite(argument, move)


def _test(
    name: str,
    prop: Callable[[Example], None],
    effort: Effort,
    constants: Constants,
    places: Places | None = None,
    by_place: bool = True,
) -> Finding:
    strategies = cache(partial(values, constants=constants, places=places))
    example = partial(
        Example, strategies=strategies, identity=effort.identity, max_steps=effort.max_steps, by_place=by_place
    )

    def attempt(data: st.DataObject) -> None:
        """First no call fails, so that long runs are reached."""
        prop(smooth := example(data))
        if smooth.answers:
            prop(example(data, spare_faults=_FAILURES))

    return Finding(name, search(attempt, effort.examples, effort.seed))


def _main(program: Program, arguments: Sequence[t.Term]) -> t.Term:
    return program.around(call(program.call_of_main(None), *arguments))


def _input_types(program: Program, untyped: bool) -> list[s.Signature]:
    """Raises LampiError if `run` would refuse the program."""
    if not untyped:
        admit(program)
    return input_types(program, untyped)


def _explained(run: Run) -> str:
    return f"the run {run.ending}" if run.error is None else run.error.render(run.error.kind)


def try_main(program: Program, effort: Effort) -> Finding:
    """`main` has one outcome for the same answers, never deadlocks, and fails no assertion."""
    try:
        types = _input_types(program, effort.untyped)
    except LampiError as problem:
        if problem.diagnostic.kind != "conflict":
            raise
        return Finding("main", Evidence(0, 0, str(problem)))

    def prop(example: Example) -> None:
        first = None
        for run in example.runs(_main(program, [example.argument("input", signature) for signature in types])):
            ending = ending_of(run)
            first = first or ending
            if ending.status == "deadlock" or (ending.status == "failed" and ending.result in _FAULTS):
                raise example.refuted(_explained(run))
            if ending != first:
                raise example.refuted(f"one schedule {first}\nanother {ending}")

    return _test("main", prop, effort, constants_of((program, program.main.value)))


def try_claim(program: Program, claim: t.Claim, effort: Effort) -> Finding:
    """The claim is true on every schedule, unless the failure of a call keeps it from an end."""
    patterns = [one.pattern if isinstance(one, t.TypedPattern) else one for one in claim.params]
    types, function = parameter_types(program, claim, effort.untyped), curry(claim.params, claim.body)
    arrows = [part for part in parts_of(*types) if isinstance(part, s.Arrow) and not isinstance(part.result, s.Arrow)]
    notes = [_MAY_HAVE_EFFECTS] * any(arrow.effects is None for arrow in arrows)
    setting = setting_of(program, claim)
    own = {
        pattern.name: signature
        for pattern, signature in zip(patterns, types, strict=True)
        if isinstance(pattern, t.Name) and pattern.name != "_" and isinstance(signature, s.CellOf | s.ChanOf)
    }

    def prop(example: Example) -> None:
        drawn = [
            (name, example.argument(name, one)) for name, one in zip(map(show_pattern, patterns), types, strict=True)
        ]
        applied = call(function, *[t.Var(name) if name in own else value for name, value in drawn])
        # The claim's own cells and channels are bound first, so that its functions can use them.
        term = call(curry(map(t.Name, own), applied), *[value for name, value in drawn if name in own])
        for run in example.runs(setting.around(term)):
            if run.value is not True and ending_of(run) != PASSED_ON:
                problem = _explained(run) if run.error else f"the claim at {claim.span} is false"
                raise example.refuted("\n".join([problem, *notes]))

    places = {**places_before(program, claim), **own} if arrows else {}
    return _test(claim.name, prop, effort, constants_of((program, function)), places)


def try_all(program: Program, effort: Effort) -> Iterator[Finding]:
    """`main`, then each claim. A file with claims needs no `main`."""
    has_main = any(binding.pattern == t.Name("main") for binding in program.bindings)
    tests = [partial(try_claim, program, claim) for claim in program.claims]
    for test in [partial(try_main, program), *tests] if has_main or not tests else tests:
        yield test(effort)


def try_equivalence(left: Program, right: Program, effort: Effort) -> Finding:
    """Two programs have the same outcome for the same input and answers, on every schedule."""
    types, others = _input_types(left, effort.untyped), _input_types(right, effort.untyped)
    if list(map(_spelt, types)) != list(map(_spelt, others)):
        one, other = ("".join(map(show_signature, found)) or "no input" for found in (types, others))
        raise error("type", f"one program takes {one}, and the other {other}", right.main.pattern.span)

    def prop(example: Example) -> None:
        arguments = [example.argument("input", signature) for signature in types]
        firsts = list(map(ending_of, example.runs(_main(left, arguments))))
        seconds = list(map(ending_of, example.runs(_main(right, list(map(_moved, arguments, types, others))))))
        for first, second in [(first, second) for first in firsts for second in seconds]:
            if first != second:
                raise example.refuted(f"the first {first}\nthe second {second}")

    constants = constants_of((left, left.main.value), (right, right.main.value))
    return _test("equivalence", prop, effort, constants, by_place=False)
