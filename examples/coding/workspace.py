"""An MCP server for one folder of Python code: `python workspace.py FOLDER`."""

import subprocess
import sys
from pathlib import Path

from mcp.server import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from pydantic import BaseModel

ROOT = Path(sys.argv[1]).resolve()
server = MCPServer("workspace", log_level="CRITICAL")


class Tests(BaseModel):
    passed: bool
    output: str


def inside(path: str) -> Path:
    file = (ROOT / path).resolve()
    if not file.is_relative_to(ROOT):
        raise ToolError(f"{path} is outside the project")
    return file


@server.tool()
def list_files() -> str:
    """The project's Python files."""
    return "\n".join(sorted(str(file.relative_to(ROOT)) for file in ROOT.rglob("*.py")))


@server.tool()
def read_file(path: str) -> str:
    """The whole text of a file."""
    return inside(path).read_text(encoding="utf-8")


@server.tool()
def write_file(path: str, text: str) -> str:
    """Replace the whole text of a file."""
    inside(path).write_text(text, encoding="utf-8")
    return "written"


@server.tool()
def run_tests() -> Tests:
    """Run the project's tests."""
    command = [sys.executable, "-B", "-m", "unittest"]
    done = subprocess.run(command, cwd=ROOT, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=60)
    return Tests(passed=done.returncode == 0, output=done.stderr[-2000:])


server.run()
