"""The JSON schemas that tell a model the type of an answer, or of a tool's arguments."""

import json
from typing import assert_never

from calculus.data import Data
from calculus.syntax import signatures as s
from runtime.models.calls import Schema

WRAPPER = "answer"
"""The field that holds an answer which is not itself a record."""
_TYPES = {"Text": "string", "Number": "number", "Int": "integer", "Bool": "boolean"}


def schema(signature: s.Signature) -> dict[str, Data]:
    """Only what both providers can enforce. The rest is said in words, and checked by `answers.read`."""
    match signature:
        case s.Named(name) if name in _TYPES:
            return {"type": _TYPES[name]}
        case s.OneOf(options):
            return {"type": "string", "enum": list(options)}
        case s.TupleOf(()):
            return {"type": "null"}
        case s.TupleOf(items):
            parts = [schema(item) for item in items]
            order = f"exactly {len(parts)} items, in this order: {json.dumps(parts, ensure_ascii=False)}"
            kinds = [part for index, part in enumerate(parts) if part not in parts[:index]]
            return {"type": "array", "items": kinds[0] if len(kinds) == 1 else {"anyOf": kinds}, "description": order}
        case s.ListOf(item):
            return {"type": "array", "items": schema(item)}
        case s.RecordOf(fields, is_open):
            properties = {name: schema(field) for name, field in fields}
            return {
                "type": "object",
                "properties": properties,
                "required": list(properties),
                "additionalProperties": is_open,
            }
        case s.Named() | s.Variable() | s.ChanOf() | s.CellOf() | s.Arrow():
            return {}
    assert_never(signature)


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
