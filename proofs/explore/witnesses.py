"""From what a run assumed of unknown answers to real answers of which it is true, or to seeing that there are none."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import chain, combinations, islice, permutations, product
from math import inf, prod
from typing import Any

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import Smallest, ends, is_number, plain, undescribed
from cek.values import operators, primitives
from cek.values.decoding import decode, fits, has_files
from cek.values.failures import Failure
from cek.values.kinds import Value, Wait
from cek.values.samples import sample
from proofs.explore.symbols import (
    FREE_TEXT,
    TEXT_TESTS,
    Symbol,
    evaluate,
    ingredients,
    is_filled,
    is_whole,
    key,
    may_have_files,
)
from proofs.runs import schedule

Fact = tuple[Symbol, Value]
"""A test with the way that it went, or a leaf with the value that it was given, which may hold further leaves."""

_TRIES = 20_000
_DRAWN = 12  # values of a map, or of a type that holds itself
_JSON: tuple[Data, ...] = ("text", 1, True, None, [], ["text"], {}, {"key": "text"})
_SAMPLES = 4
_ITEMS = 100  # of a list that is made up
_FEW = 1024  # values that are all tried
_LONGEST = 100_000  # characters
_UNTIDY: Mapping[object, Callable[[str], str]] = {
    primitives.lower: str.upper,
    primitives.upper: str.lower,
    primitives.trim: " {} ".format,
}
"""For each builtin that tidies a text, a way to give it something to do."""


def contradicts(new: Fact, facts: Iterable[Fact]) -> bool:
    """Whether a test of one unknown against a constant cannot go that way, after the others on that unknown.

    It knows the common cases. Where it misses one, a run is explored that no answers could cause.
    """
    facts = list(facts)
    if new[0].function is has_files:
        return bool(new[1]) and not may_have_files(new[0])
    if (refuted := _by_trying_all(new, facts)) is not None:
        return refuted
    subject = _subject(new[0])
    if subject is None:
        return False
    same = [new, *[fact for fact in facts if fact[0].function and _subject(fact[0]) is subject]]
    constants = [_constant(test) for test, _ in same]
    if type(constants[0]) is str:
        pinned = [_constant(test) for test, went in same if went and test.function is operators.equal]
        if pinned:
            return not (_all_hold(same, subject, pinned[0]) and _fits(subject, pinned[0]))
        return any(_clash(one, other) for one, other in permutations(same, 2))
    if type(constants[0]) in (int, float):
        counts = subject.function is primitives.length
        low, high = _ends(subject.arguments[0] if counts else subject)
        low = max(low, is_filled(subject.arguments[0])) if counts else low
        numbers = _near([*constants, *_finite(low, high)], whole=is_whole(subject))
        return not any(_all_hold(same, subject, number) for number in numbers if low <= number <= high)
    return False


def all_values(leaf: Symbol) -> Sequence[Value] | None:
    """Those of a leaf that has only a few."""
    if isinstance(leaf.signature, s.OneOf):
        return leaf.signature.options
    low, high = _ends(leaf)
    return range(int(low), int(high) + 1) if high - low < _FEW and is_whole(leaf) else None


def _by_trying_all(new: Fact, facts: Sequence[Fact]) -> bool | None:
    """`contradicts`, for a fact about leaves that have only a few values between them. Otherwise None."""
    leaves = _leaves(new[0])
    choices = [found for leaf in leaves if (found := all_values(leaf))]
    if len(choices) < len(leaves) or (len(choices) > 1 and prod(map(len, choices)) > _FEW):
        return None
    about = [*[fact for fact in facts if _leaves(fact[0]) <= leaves], new]
    models = (dict(zip(leaves, values, strict=True)) for values in product(*choices))
    return not any(all(_holds(fact, model) for fact in about) for model in models)


def _leaves(value: Value) -> set[Symbol]:
    return set(_free_leaves(value, {}))


def _free_leaves(value: Value, given: Mapping[Symbol, Value]) -> Iterator[Symbol]:
    """In place of a leaf that was given a value, those of that value."""
    for part in ingredients(value):
        if isinstance(part, Symbol) and part.signature:
            yield from _free_leaves(given[part], given) if part in given else [part]


def _ends(value: Value) -> tuple[float, float]:
    """Of a leaf's range."""
    signature = value.signature and undescribed(value.signature) if isinstance(value, Symbol) else None
    return ends(signature) if isinstance(signature, s.Ranged) else (-inf, inf)


def _finite(*numbers: float) -> list[float]:
    return [number for number in numbers if abs(number) < inf]


def _fits(symbol: Symbol, data: object) -> bool:
    if isinstance(data, str) and not data.strip() and is_filled(symbol):
        return False
    return symbol.signature is None or fits(symbol.signature, data)


def _holds(fact: Fact, model: Mapping[Symbol, Value]) -> bool:
    try:
        return key(evaluate(fact[0], model)) == key(fact[1])
    except (Failure, ValueError, ZeroDivisionError):
        return False


def _subject(test: Symbol) -> Symbol | None:
    symbols = [argument for argument in test.arguments if isinstance(argument, Symbol)]
    plain = [argument for argument in test.arguments if type(argument) in (str, int, float)]
    if len(symbols) != 1 or len(plain) != 1 or (test.function in TEXT_TESTS and test.arguments[0] is symbols[0]):
        return None
    return symbols[0]


def _constant(test: Symbol) -> Any:
    return next(argument for argument in test.arguments if not isinstance(argument, Symbol))


def _all_hold(facts: Sequence[Fact], subject: Symbol, value: Value) -> bool:
    return all(evaluate(test, {subject: value}) == went for test, went in facts)


def _clash(one: Fact, other: Fact) -> bool:
    """Whether a text that passed the one test cannot have gone the other's way."""
    (test, passed), (second, went) = one, other
    if not passed or test.function not in TEXT_TESTS or second.function not in TEXT_TESTS:
        return False
    part, more = _constant(test), _constant(second)
    if second.function is primitives.contains:
        return not went and more in part and (test.function is not primitives.signals or more.isalnum())
    if second.function is not test.function or test.function is primitives.signals:
        return False
    return not (test.function(more, part) or test.function(part, more)) if went else test.function(more, part)


def _near(numbers: Iterable[float], whole: bool) -> list[Any]:
    """A number from each stretch between the given ones, and those themselves."""
    points = sorted({0, *numbers})
    near = [int(point) + step for point in points for step in (0, 1, -1)]
    between = [] if whole else [*points, *[(a + b) / 2 for a, b in combinations(points, 2)], 0.5]
    return list(dict.fromkeys([*near, *between]))


def candidates(leaf: Symbol, facts: Sequence[Fact]) -> Iterator[Value]:
    """Values worth trying for a leaf, given the facts that mention it."""
    assert leaf.signature
    constants = list(
        dict.fromkeys(part for test, _ in facts for part in ingredients(test) if type(part) in (str, int, float))
    )
    signature, limits = plain(leaf.signature), _finite(*_ends(leaf))
    numbers = _near([*[part for part in constants if isinstance(part, int | float)], *limits], signature != s.NUMBER)
    found: Iterable[object]
    if every := all_values(leaf):
        found = every
    elif signature == s.TEXT:
        found = _texts(leaf, facts, [part for part in constants if type(part) is str], numbers)
    elif is_number(signature):
        found = dict.fromkeys([1 + list(leaf.table.values()).index(leaf), *numbers, *range(12)])
    elif isinstance(signature, s.ListOf) and Smallest(signature).of(signature.item) < inf:
        sizes = sorted({0, 1, 2, *map(int, limits[:1]), *[number for number in numbers if 0 <= number <= _ITEMS]})
        mixed = ([sample(signature.item, schedule(seed + place)) for place in range(3)] for seed in range(_DRAWN))
        found = chain(([sample(signature.item)] * size for size in sizes), mixed)
    elif signature == s.ANY_JSON:
        found = _JSON
    else:
        found = (sample(leaf.signature, schedule(seed)) for seed in range(_DRAWN))
    yield from (decode(leaf.signature, data) for data in found if _fits(leaf, data))


def _texts(leaf: Symbol, facts: Sequence[Fact], constants: list[str], numbers: list[int]) -> Iterator[str]:
    def passed(*tests: object) -> list[str]:
        wanted = [test.arguments[0] for test, went in facts if went is True and test.function in tests]
        return sorted((part for part in wanted if type(part) is str), key=len, reverse=True)

    signs = passed(primitives.signals)
    start = [*passed(primitives.starts_with)[:1], *[sign + "\n" for sign in signs[1:2]]]
    end = [*["\n" + sign for sign in signs[:1]], *passed(primitives.ends_with)[:1]]
    head, tail = "".join(start) + " ".join(passed(primitives.contains)), "".join(end)
    if head or tail:
        yield from ((head + tail).strip("\n"), f"{head} {leaf.label} {tail}")
    yield from (leaf.label, *constants, "", "text", " ".join(constants))
    used = {part.function for test, _ in facts for part in ingredients(test) if isinstance(part, Symbol)}
    for function, undo in _UNTIDY.items():
        yield from map(undo, [*constants, leaf.label] if function in used else ())
    for size in numbers:
        if len(head + tail) <= size <= _LONGEST:
            yield from (head + filler * (size - len(head + tail)) + tail for filler in "x~")


def _solutions(leaf: Symbol, facts: Sequence[Fact], model: Mapping[Symbol, Value]) -> Iterator[Value]:
    """The numbers around that at which the two sides of a comparison would meet, if they were straight lines."""
    for test, _ in facts if leaf.signature and is_number(plain(leaf.signature)) else ():
        if test.function in (operators.equal, operators.less):
            with suppress(Failure, ValueError, TypeError, ArithmeticError):
                sides: Any = [evaluate(test.arguments, {**model, leaf: x}) for x in (1, 2)]
                at_one, at_two = (left - right for left, right in sides)
                root = 1 + at_one / (at_one - at_two)
                yield from _numbers_of(leaf, [round(root), round(root) + 1, round(root) - 1, root])


def _numbers_of(leaf: Symbol, numbers: Iterable[float]) -> list[Value]:
    """Those that a leaf can be."""
    assert leaf.signature
    fitting = [number for number in numbers if is_number(plain(leaf.signature)) and _fits(leaf, number)]
    return [decode(leaf.signature, number) for number in fitting]


def witnesses(leaves: Iterable[Symbol], facts: Sequence[Fact]) -> Iterator[dict[Symbol, Value]]:
    """Choices for the leaves under which all the facts hold. It may miss some."""
    given = {leaf: value for leaf, value in facts if leaf.signature}
    facts = [fact for fact in facts if fact[0] not in given]
    mentions = [[*_free_leaves(test, given)] for test, _ in facts]
    if not all(found or _holds(fact, given) for fact, found in zip(facts, mentions, strict=True)):
        return
    wanted = [leaf for value in (*leaves, *given) for leaf in _free_leaves(value, given)]
    order = list(dict.fromkeys([*wanted, *[leaf for found in mentions for leaf in found]]))
    rank = {leaf: index for index, leaf in enumerate(order)}
    about: dict[Symbol, list[Fact]] = {leaf: [] for leaf in order}
    decided: dict[Symbol, list[Fact]] = {leaf: [] for leaf in order}
    for fact, found in zip(facts, mentions, strict=True):
        if found:
            decided[max(found, key=rank.__getitem__)].append(fact)
        for leaf in set(found):
            about[leaf].append(fact)
    model = given.copy()
    tries = iter(range(_TRIES + len(order)))

    def far_out(leaf: Symbol) -> Iterator[Value]:
        """A number that is compared with one that is yet to be chosen may have to leave room for it."""
        if len(about[leaf]) > len(decided[leaf]):
            parts = ingredients(tuple([test for test, _ in facts]))
            far = 2 * sum({abs(part) for part in parts if type(part) is int}) + len(order)
            yield from _numbers_of(leaf, [far, -far])

    def options(leaf: Symbol) -> Iterator[bool]:
        values = chain(candidates(leaf, about[leaf]), _solutions(leaf, decided[leaf], model), far_out(leaf))
        for value, _ in zip(values, tries, strict=False):
            model[leaf] = value
            if all(_holds(fact, model) for fact in decided[leaf]):
                yield True

    stack: list[Iterator[bool]] = [iter([True])]
    while stack:
        if not next(stack[-1], False):
            stack.pop()
        elif len(stack) > len(order):
            yield {leaf: evaluate(leaf, model) for leaf in model}
        else:
            stack.append(options(order[len(stack) - 1]))


def samples(leaf: Symbol, facts: Sequence[Fact]) -> list[Value]:
    """A few values for a leaf that is used in a way that no test describes, or all if it has only a few."""
    own = [fact for fact in facts if leaf in _leaves(fact[0])]
    if every := all_values(leaf):
        return list(every)
    count = len(_JSON) if leaf.signature == s.ANY_JSON else _SAMPLES
    own += [fact for fact in facts if fact[0].signature and any(fact[0] in _leaves(test) for test, _ in own)]
    found = [model[leaf] for model in islice(witnesses([leaf], own), count)]
    if leaf.signature in (s.TEXT, FREE_TEXT) and not own:
        found[-1:] = ["1", "one two,\nthree"]
    elif leaf.signature and plain(leaf.signature) == s.NUMBER:
        found += [number for number in candidates(leaf, own) if not is_whole(number)][:1]
    return list({key(value): value for value in found}.values())


def lengths(leaf: Symbol, facts: Sequence[Fact], longest: int) -> list[int]:
    """A few for a list: the shortest, those around the numbers that it was tested against, and one past `longest`."""
    low, high = _ends(leaf)
    low = max(low, 0)
    tested = [part for test, _ in facts if leaf in _leaves(test) for part in ingredients(test) if type(part) is int]
    near = [number + step for number in tested for step in (0, 1) if number < _ITEMS]
    return sorted({int(size) for size in (low, low + 1, low + 2, *near, min(longest + 1, high)) if low <= size <= high})


def is_refuted(leaf: Symbol, value: Value, facts: Sequence[Fact]) -> bool:
    """Whether some test of the leaf alone went the other way. One that hangs on the value's leaves does not count."""
    for fact in facts:
        with suppress(Wait):
            if _leaves(fact[0]) == {leaf} and not _holds(fact, {leaf: value}):
                return True
    return False
