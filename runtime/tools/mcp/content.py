"""From a tool's argument to a server's parameters, and from the blocks of its result to plain data."""

import json
from base64 import b64decode
from collections.abc import Mapping

from mcp import types

from calculus.attachments import File, attached_to, made_from, with_files
from calculus.data import Data
from calculus.diagnostics import LampiError
from runtime.tools.target import Gives, Shape


def arguments_for(tool: types.Tool, shape: Shape, argument: Data) -> dict[str, Data]:
    """An argument that is not a record fills the server's parameters in order."""
    if isinstance(argument, dict) and isinstance(shape, list):
        return argument
    names = [*tool.input_schema.get("properties", ())] or ["input"]
    if shape is None:
        return {(tool.input_schema.get("required") or names)[0]: argument}
    items = argument if isinstance(argument, list | tuple) else ()
    return dict(zip(names, items, strict=False))


def result_of(result: types.CallToolResult, gives: Gives) -> Data:
    """Images and documents are attached to the text, so an agent that is sent the text gets them too."""
    blocks = [_as_text(block) for block in result.content]
    text = made_from("\n".join(blocks), blocks)
    if result.is_error:
        raise RuntimeError(text)
    data: Data = result.structured_content
    if gives == "nothing":
        return None
    if gives == "files":
        return list(attached_to(text))
    if gives == "file":
        return next(iter(attached_to(text)), text)  # a text then breaks the signature, and shows what came instead
    if gives == "text":
        return text if text or data is None else json.dumps(data, ensure_ascii=False)
    if data is None:
        return json.loads(text) if text else None
    if gives != "record" and isinstance(data, Mapping) and data.keys() == {"result"}:
        return data["result"]
    return data


def _as_text(block: types.ContentBlock) -> str:
    if isinstance(block, types.TextContent):
        return block.text
    if isinstance(block, types.ResourceLink):
        about = f": {block.description}" if block.description else ""
        return f"[a link to {block.name}, at {block.uri}{about}]"
    if not isinstance(block, types.EmbeddedResource):
        return _attached(block.data, block.mime_type.replace("/", "."))
    if isinstance(block.resource, types.TextResourceContents):
        return block.resource.text
    return _attached(block.resource.blob, block.resource.uri.rpartition("/")[2] or "resource")


def _attached(encoded: str, name: str) -> str:
    """The call has been made, so what no model takes, such as sound, is named and does not fail it."""
    try:
        return with_files("", File.from_bytes(b64decode(encoded), name))
    except LampiError as problem:
        return f"[left out: {problem.diagnostic.message}]"
    except ValueError:
        return f"[left out: {name} is not in base64]"
