"""From JSON data to a value of a given type: an answer, a tool's result, or a program's input."""

from collections import defaultdict
from collections.abc import Iterable, Sized
from math import isfinite
from typing import assert_never, cast

from calculus import limits
from calculus.attachments import File, TextWithFiles, bare, with_files
from calculus.data import Data
from calculus.diagnostics import shortened
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, expansion, is_alias, is_number, is_optional, undescribed
from cek.values.data import PLAIN, from_data, to_json
from cek.values.kinds import Scalar, Tool, Unknown, Value, Variant, known, lazily
from cek.values.lists import List

ANYTHING = s.Variable("_")
_NULL, _BOOL, _NUMBER, _TEXT, _LIST, _MAP = s.JSON.constructors
_VALUES = Unknown, Variant, List  # which the explorer puts among its data
_USUAL = {"Text": str, "Bool": bool, "Int": int, "Number": int}  # data of this class is the value itself
_SHOWN = 80  # characters of what does not fit


class Mismatch(ValueError):
    """Data does not have the type that was asked for."""

    def __init__(self, problem: str, path: str = "") -> None:
        self.problem, self.path = problem, path

    def __str__(self) -> str:
        return f"at ${self.path}: {self.problem}" if self.path else self.problem

    def under(self, key: int | str) -> "Mismatch":
        return Mismatch(self.problem, (f"[{key}]" if isinstance(key, int) else f".{key}") + self.path)


def decode(signature: s.Signature, data: object) -> Value:
    """The value of the given type that some data stands for. Fields that the type does not name are dropped."""
    if type(signature) is s.Named and type(data) in PLAIN:
        return scalar(signature.name, data)
    return _decode(signature, data)


@limits.deep_if_need_be
def _decode(signature: s.Signature, data: object) -> Value:
    return Decoder().value(signature, data, 0)


def fits(signature: s.Signature, data: object) -> bool:
    try:
        decode(signature, data)
    except Mismatch:
        return False
    return True


def parameters(tool: Tool) -> s.RecordOf:
    """The arguments that a model sends to a tool, which are always a record."""
    argument = undescribed(tool.argument)
    if isinstance(argument, s.RecordOf):
        return argument
    return s.RecordOf(() if argument == s.TupleOf(()) else (("input", tool.argument),))


def takes_a_record(tool: Tool) -> bool:
    """Whether those arguments are the tool's own argument. Otherwise that is their field `input`, or `()`."""
    return isinstance(undescribed(tool.argument), s.RecordOf)


class Decoder:
    """Only the type of an input has variables and open records. What stands in those is carried as it is."""

    def __init__(self, others: s.Signature = ANYTHING) -> None:
        self.others = others
        """The type of the fields that an open record does not name."""
        self.carried: dict[str, list[object]] = defaultdict(list)
        """The data that was found in the place of each variable."""
        self._tried: dict[tuple[int, int], Value | Mismatch] = {}
        """By the ids of an `AnyOf` and of some data. Without it, options that share a part take exponential time."""

    def value(self, signature: s.Signature, data: object, depth: int) -> Value:
        if isinstance(data, _VALUES):
            return data
        match signature:
            case s.Named():
                return scalar(signature.name, data)
            case s.RecordOf():
                return self._record(signature, data, depth)
            case s.ListOf(item):
                return self._list(item, data, depth)
            case s.OneOf(options):
                if isinstance(data, str) and data in options:
                    return data
                raise mismatch("one of " + ", ".join(map(to_json, options)), data)
            case s.TupleOf(()):
                if data is None or data == ():
                    return None
                raise mismatch("null", data)
            case s.TupleOf(items):
                if not isinstance(data, list | tuple) or len(data) != len(items):
                    raise mismatch(f"an array of {len(items)} items", data)
                return tuple([self._inside(item, data[index], index, depth) for index, item in enumerate(items)])
            case s.Instance():
                return self._instance(signature, data, depth)
            case s.Ranged(item):
                value = self.value(item, data, depth)
                refuse_attachments(value)
                measure = cast(float, value) if is_number(item) else len(cast(Sized, data))
                if not signature.allows(measure):
                    raise out_of_range(signature, to_json(measure))
                return value
            case s.Described(item):
                return self.value(item, data, depth)
            case s.AnyOf():
                return self._any_of(signature, data, depth)
            case s.Variable(name):
                self.carried[name].append(data)
                return from_data(cast(Data, data))
            case s.ChanOf() | s.CellOf() | s.Arrow():
                raise Mismatch("only plain data can come from outside")
        assert_never(signature)

    def _inside(self, signature: s.Signature, data: object, key: int | str, depth: int) -> Value:
        if depth >= limits.DATA_DEPTH:
            raise Mismatch(f"it is nested more than {limits.DATA_DEPTH} deep")
        try:
            return self.value(signature, data, depth + 1)
        except Mismatch as inner:
            raise inner.under(key) if depth < _SHOWN else inner from None

    def _record(self, signature: s.RecordOf, data: object, depth: int) -> Value:
        if not isinstance(data, dict):
            raise mismatch("an object", data)
        for name, item in signature.fields:
            if name not in data and not is_optional(item):
                raise Mismatch(f"the field {to_json(name)} is missing")
        fields: Iterable[tuple[str, s.Signature]] = signature.fields
        if signature.open:  # in the order of the data
            fields = (dict.fromkeys(data, self.others) | dict(fields)).items()
        return {name: self._inside(item, data.get(name), name, depth) for name, item in fields}

    def _list(self, item: s.Signature, data: object, depth: int) -> Value:
        if not isinstance(data, list | tuple):
            raise mismatch("an array", data)
        if len(data) > limits.LIST_ITEMS:
            raise Mismatch(f"the array has more than {limits.LIST_ITEMS:,} items")
        return List([self._inside(item, part, index, depth) for index, part in enumerate(data)])

    def _instance(self, instance: s.Instance, data: object, depth: int) -> Value:
        datatype = instance.datatype
        if datatype is s.JSON:
            return self._json(data, depth)
        if datatype is s.OPTIONAL:
            return Variant(s.NONE) if data is None else Variant(s.SOME, self.value(instance.arguments[0], data, depth))
        if datatype is s.MAP:
            return self._map(instance.arguments[0], data, depth)
        if is_alias(instance):
            return self.value(expansion(instance), data, depth)
        for constructor, holds in cases(instance).items():
            name = constructor.name
            if holds is None and data == name:
                return Variant(constructor)
            if holds and isinstance(data, dict) and len(data) == 1 and name in data:
                return Variant(constructor, self._inside(holds, data[name], name, depth))
        forms = [f'{{"{one.name}": …}}' if one.holds else f'"{one.name}"' for one in datatype.constructors]
        raise mismatch("one of " + ", ".join(forms), data)

    def _map(self, item: s.Signature, data: object, depth: int) -> Value:
        if not isinstance(data, dict):
            raise mismatch("an object", data)
        return Variant(s.MAP_OF, {key: self._inside(item, part, key, depth) for key, part in data.items()})

    def _json(self, data: object, depth: int) -> Value:
        if isinstance(data, str | File):
            return Variant(_TEXT, scalar("Text", data))
        if isinstance(data, dict):
            return Variant(_MAP, self._map(s.ANY_JSON, data, depth))
        if data is None or data == ():
            return Variant(_NULL)
        if isinstance(data, list | tuple):
            return Variant(_LIST, self._list(s.ANY_JSON, data, depth))
        return Variant(_BOOL, data) if isinstance(data, bool) else Variant(_NUMBER, scalar("Number", data))

    def _any_of(self, signature: s.AnyOf, data: object, depth: int) -> Value:
        key = id(signature), id(data)
        if key not in self._tried:
            problems = []
            for option in signature.options:
                try:
                    self.value(option, data, depth)
                    self._tried[key] = self._json(data, depth)
                    break
                except Mismatch as problem:
                    problems.append(shortened(str(problem), 2 * _SHOWN))
            else:
                self._tried[key] = Mismatch(f"it fits none of the types that it may have ({'; '.join(problems)})")
        if isinstance(found := self._tried[key], Mismatch):
            raise found
        return found


def scalar(name: str, data: object) -> Value:
    if type(data) is _USUAL.get(name):
        return data  # type: ignore[return-value]
    if name == "Text":
        if isinstance(data, str):
            return data if type(data) is TextWithFiles else bare(data)
        if isinstance(data, File):
            return with_files("", data)
        raise mismatch("a string", data)
    if name == "Bool":
        raise mismatch("true or false", data)
    if name == "File":
        if isinstance(data, File):
            return data
        raise mismatch("a file", data)
    if name == "Offer":
        raise Mismatch("only plain data can come from outside")
    if isinstance(data, int) and type(data) is not bool:
        return int(data)
    if isinstance(data, float) and isfinite(data) and (name == "Number" or data.is_integer()):
        return float(data) if name == "Number" else int(data)
    raise mismatch("a number" if name == "Number" else "a whole number", data)


def has_files(text: Value) -> bool:
    return type(known(text)) is TextWithFiles


def refuse_attachments(ranged: Value) -> None:
    """`check` takes the range of a text for a bound on its tokens."""
    if known(lazily(has_files, ranged)):
        raise Mismatch("a text with a range cannot have a file attached")


def mismatch(wanted: str, data: object) -> Mismatch:
    kinds: dict[type, str] = {list: "an array", tuple: "an array", dict: "an object"}
    found = to_json(data) if isinstance(data, Scalar) else kinds.get(type(data), f"a {type(data).__name__}")
    if isinstance(data, dict) and len(data) == 1:
        found += f" with the field {to_json(next(iter(data)))}"
    return Mismatch(f"expected {wanted}, but found {shortened(found, _SHOWN)}")


def out_of_range(ranged: s.Ranged, found: str) -> Mismatch:
    return Mismatch(f"expected {range_in_words(ranged)}, but found {shortened(found, _SHOWN)}")


def range_in_words(ranged: s.Ranged) -> str:
    """As in "from 1 to 5 items"."""
    low, high = (None if end is None else to_json(end) for end in (ranged.low, ranged.high))
    ends = f"at least {low}" if high is None else f"at most {high}" if low is None else f"from {low} to {high}"
    ends = f"exactly {low}" if low == high else ends
    if is_number(ranged.item):
        return f"a number {'of ' * (not ends.startswith('from'))}{ends}"
    unit = "character" if ranged.item == s.TEXT else "item" if isinstance(ranged.item, s.ListOf) else "field"
    return f"{ends} {unit}{'s' * ((high or low) != '1')}"
