"""The JSON schemas that tell a model the type of an answer, or of a tool's arguments."""

import json
import re
from collections.abc import Mapping
from typing import assert_never

from calculus.data import Data
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, holds_itself, written_out
from runtime.models.calls import Schema

WRAPPER = "answer"
"""The field that holds an answer which is not itself a record."""
_TYPES = {"Text": "string", "Number": "number", "Int": "integer", "Bool": "boolean"}


def schema(signature: s.Signature) -> dict[str, Data]:
    """Only what both providers can enforce. The rest is said in words, and checked by `answers.read`."""
    names: dict[s.Instance, str] = {}
    for part, _ in written_out(signature):
        if isinstance(part, s.Instance) and holds_itself(part.datatype) and part not in names:
            plain = part.datatype.name if re.fullmatch("[A-Za-z]+", part.datatype.name) else "Type"
            names[part] = f"{plain}{len(names) + 1}" if plain in names.values() else plain
    whole = _part(signature, names)
    return {**whole, "$defs": {name: _variant(part, names) for part, name in names.items()}} if names else whole


def _part(signature: s.Signature, names: Mapping[s.Instance, str]) -> dict[str, Data]:
    """`names` has the types that hold themselves, which stand under `$defs`."""
    match signature:
        case s.Named(name) if name in _TYPES:
            return {"type": _TYPES[name]}
        case s.OneOf(options):
            return {"type": "string", "enum": list(options)}
        case s.TupleOf(()):
            return {"type": "null"}
        case s.TupleOf(items):
            parts = [_part(item, names) for item in items]
            order = f"exactly {len(parts)} items, in this order: {json.dumps(parts, ensure_ascii=False)}"
            kinds = [part for index, part in enumerate(parts) if part not in parts[:index]]
            return {"type": "array", "items": kinds[0] if len(kinds) == 1 else {"anyOf": kinds}, "description": order}
        case s.ListOf(item):
            return {"type": "array", "items": _part(item, names)}
        case s.RecordOf(fields, is_open):
            properties = {name: _part(field, names) for name, field in fields}
            return {
                "type": "object",
                "properties": properties,
                "required": list(properties),
                "additionalProperties": is_open,
            }
        case s.Instance():
            return {"$ref": f"#/$defs/{names[signature]}"} if signature in names else _variant(signature, names)
        case s.Named() | s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
            return {}
    assert_never(signature)


def _variant(instance: s.Instance, names: Mapping[s.Instance, str]) -> dict[str, Data]:
    forms: list[s.Signature] = [s.RecordOf(((one.name, held),)) for one, held in cases(instance).items() if held]
    if bare := tuple(one.name for one, held in cases(instance).items() if not held):
        forms.append(s.OneOf(bare))
    parts = [_part(form, names) for form in forms]
    return parts[0] if len(parts) == 1 else {"anyOf": parts}


def answer_schema(signature: s.Signature) -> dict[str, Data]:
    """Providers want an object at the top, so any other answer goes in a field."""
    return schema(signature if isinstance(signature, s.RecordOf) else s.RecordOf(((WRAPPER, signature),)))


def is_closed(part: Schema) -> bool:
    """Whether a schema leaves nothing open, as structured output demands."""
    inner = [
        *part.get("properties", {}).values(),
        *part.get("anyOf", ()),
        *([part["items"]] if "items" in part else ()),
    ]
    return bool(part) and not part.get("additionalProperties") and all(map(is_closed, inner))
