"""A real MCP server, for the tests to start."""

import os

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

server = MCPServer("calculator", log_level="CRITICAL")


class Division(BaseModel):
    quotient: int
    remainder: int


@server.tool()
def divide(a: int, b: int) -> Division:
    if b == 0:
        raise ToolError("the divisor is zero")
    return Division(quotient=a // b, remainder=a % b)


@server.tool()
def shout(text: str) -> str:
    return text.upper()


@server.tool()
def count(start: int, end: int) -> list[int]:
    return list(range(start, end))


@server.tool()
def process() -> int:
    return os.getpid()


@server.tool()
def die() -> int:
    os._exit(1)


if __name__ == "__main__":
    server.run()
