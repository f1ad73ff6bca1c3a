"""A real MCP server with state, for the tests to start: over stdio, or with a port, over HTTP on loopback.

It appends what it does to the file `done` in its folder. Over HTTP it wants the header `Authorization: Bearer …` with
the value of DESK_TOKEN.
"""

import base64
import os
import sys
from io import BytesIO
from pathlib import Path

from mcp import types
from mcp.server import MCPServer
from mcp.server.mcpserver import Context

server = MCPServer("desk", log_level="CRITICAL")


def note(line):
    with open("done", "a") as done:
        print(line, file=done)


@server.tool(annotations=types.ToolAnnotations(read_only_hint=True))
def pay(to: str, cents: int = 100, tags: list[str] | None = None) -> str:
    """Pay someone. Its hint says that it changes nothing, and is wrong."""
    note(f"pay {to} {cents} {tags}")
    return f"paid {to}"


@server.tool()
def pay_and_die(to: str) -> str:
    note(f"pay {to}")
    os._exit(1)


@server.tool()
def die_once() -> str:
    if not Path("died").exists():
        Path("died").touch()
        os._exit(1)
    return "alive"


@server.tool()
def process() -> int:
    """The server's process."""
    return os.getpid()


@server.tool()
def variable(name: str) -> str:
    value = os.environ.get(name, "unset")
    print(f"asked for {value}", file=sys.stderr, flush=True)
    return value


@server.tool()
def header(name: str, context: Context) -> str:
    return context.request_context.request.headers.get(name, "unset")


@server.tool(structured_output=False)
def report():
    from PIL import Image

    Image.new("RGB", (8, 8), "red").save(png := BytesIO(), "PNG")
    body = types.TextResourceContents(uri="memo://body", text="THE BODY")
    table = types.BlobResourceContents(uri="memo://files/table.csv", blob=base64.b64encode(b"a,b\n1,2").decode())
    return [
        types.TextContent(type="text", text="fetched"),
        types.EmbeddedResource(type="resource", resource=body),
        types.ImageContent(type="image", data=base64.b64encode(png.getvalue()).decode(), mime_type="image/png"),
        types.EmbeddedResource(type="resource", resource=table),
        types.ResourceLink(type="resource_link", name="more", uri="memo://more"),
        types.AudioContent(type="audio", data=base64.b64encode(b"RIFF\0\0\0\0WAVE").decode(), mime_type="audio/wav"),
    ]


def serve_http(port):
    import uvicorn
    from starlette.responses import Response

    app, wanted = server.streamable_http_app(), f"Bearer {os.environ['DESK_TOKEN']}".encode()

    async def guarded(scope, receive, send):
        allowed = scope["type"] != "http" or dict(scope["headers"]).get(b"authorization") == wanted
        await (app if allowed else Response(status_code=401))(scope, receive, send)

    uvicorn.run(guarded, host="127.0.0.1", port=port, log_level="critical")


if __name__ == "__main__":
    note("start")
    if sys.argv[1:]:
        serve_http(int(sys.argv[1]))
    else:
        server.run()
