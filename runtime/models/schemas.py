"""The JSON schemas that tell a model the type of an answer, or of a tool's arguments.

They use only the keywords that every provider can enforce. A range and the order of a tuple are said in a description,
and `answers.read` checks them. A type that holds itself stands once, under `$defs`.
"""

import json
import re
from typing import assert_never

from attrs import define, field

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, expansion, holds_itself, is_alias, is_optional, undescribed
from cek.values.decoding import parameters, range_in_words, takes_a_record
from cek.values.kinds import Tool
from runtime.models.calls import Schema

WRAPPER = "answer"
"""The field that holds an answer which is not itself a record."""
_TYPES = {"Text": "string", "Number": "number", "Int": "integer", "Bool": "boolean"}
_Part = dict[str, Data]


def schema(signature: s.Signature, all_fields: bool = True) -> _Part:
    """Structured output demands `all_fields`, so there an optional one is `null`, and is not left out."""
    writer = _Writer(all_fields)
    whole = writer.part(signature, in_place=True)
    return {**whole, "$defs": writer.definitions} if writer.definitions else whole


def answer_schema(signature: s.Signature) -> _Part:
    """Providers want an object at the top, so any other answer goes in a field."""
    return schema(s.RecordOf(((WRAPPER, signature),)) if is_wrapped(signature) else signature)


def is_wrapped(answer: s.Signature) -> bool:
    return not isinstance(undescribed(answer), s.RecordOf)


def tool_schema(tool: Tool) -> _Part:
    return schema(tool.argument if takes_a_record(tool) else parameters(tool), all_fields=False)


@define
class _Writer:
    all_fields: bool
    definitions: dict[str, Data] = field(factory=dict)
    _names: dict[s.Instance, str] = field(factory=dict)

    def part(self, signature: s.Signature, in_place: bool = False) -> _Part:
        match signature:
            case s.Named(name) if name in _TYPES:
                return {"type": _TYPES[name]}
            case s.OneOf(options):
                return {"type": "string", "enum": list(options)}
            case s.TupleOf(()):
                return {"type": "null"}
            case s.TupleOf(items):
                parts = [self.part(item) for item in items]
                order = f"exactly {len(parts)} items, in this order: {json.dumps(parts, ensure_ascii=False)}"
                return {"type": "array", "items": _any_of(parts), "description": order}
            case s.ListOf(item):
                return {"type": "array", "items": self.part(item)}
            case s.RecordOf(fields, is_open):
                return {
                    "type": "object",
                    "properties": {name: self.part(item) for name, item in fields},
                    "required": [name for name, item in fields if self.all_fields or not is_optional(item)],
                    "additionalProperties": is_open,
                }
            case s.Ranged(item):
                return _described(self.part(item), range_in_words(signature))
            case s.Described(item, text):
                return _described(self.part(item, in_place), text)
            case s.AnyOf(options):
                return _any_of([self.part(option) for option in options])
            case s.Instance(s.JSON) | s.Named() | s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
                return {}
            case s.Instance(s.MAP, [item]):
                return {"type": "object", "additionalProperties": self.part(item) or True}
            case s.Instance(datatype):
                if holds_itself(datatype) and not in_place:
                    return {"$ref": f"#/$defs/{self._name(signature)}"}
                return self.part(expansion(signature), in_place) if is_alias(signature) else self._variant(signature)
        assert_never(signature)

    def _name(self, instance: s.Instance) -> str:
        if instance not in self._names:
            name = instance.datatype.name if re.fullmatch("[A-Za-z]+", instance.datatype.name) else "Type"
            name = self._names[instance] = f"{name}{len(self._names) + 1}" if name in self.definitions else name
            self.definitions[name] = {}  # so that the name is taken meanwhile
            self.definitions[name] = self.part(instance, in_place=True)
        return self._names[instance]

    def _variant(self, instance: s.Instance) -> _Part:
        """Constructors that hold nothing and have no description share one `enum`."""
        if instance.datatype is s.OPTIONAL:
            return _any_of([self.part(instance.arguments[0]), {"type": "null"}])
        parts, plain = [], []
        for constructor, holds in cases(instance).items():
            if holds or constructor.description:
                form = s.RecordOf(((constructor.name, holds),)) if holds else s.OneOf((constructor.name,))
                parts.append(_described(self.part(form), constructor.description))
            else:
                plain.append(constructor.name)
        return _any_of([*parts, self.part(s.OneOf(tuple(plain)))] if plain else parts)


def _any_of(parts: list[_Part]) -> _Part:
    kinds = [part for index, part in enumerate(parts) if part not in parts[:index]]
    return kinds[0] if len(kinds) == 1 else {"anyOf": kinds}


def _described(part: _Part, text: str) -> _Part:
    if not text:
        return part
    return {**part, "description": f"{text} ({part['description']})" if "description" in part else text}


def is_closed(part: Schema) -> bool:
    """Whether a schema leaves nothing open and does not hold itself, as structured output demands."""
    inner = [
        *part.get("properties", {}).values(),
        *part.get("anyOf", ()),
        *([part["items"]] if "items" in part else ()),
    ]
    says_what = "type" in part or "anyOf" in part
    return says_what and not part.get("additionalProperties") and all(map(is_closed, inner))
