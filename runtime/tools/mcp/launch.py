"""What it takes to start a server or to reach one, and whether this machine has it."""

import os
from importlib.util import find_spec
from shutil import which

from calculus.diagnostics import error, install_hint
from calculus.servers import Address
from calculus.source import NOWHERE, Span
from runtime.keys import protect


def require(address: Address, folder: str | None, span: Span) -> None:
    """Raises LampiError if the SDK, the command or a variable is missing."""
    if find_spec("mcp") is None:
        raise error("config", f"the MCP server `{address}` needs a package", span, install_hint("mcp"))
    for command in address.mcp[:1]:
        if not which(os.path.join(folder or "", command) if os.path.dirname(command) else command):
            raise error("config", f"this MCP server needs the command `{command}`, which is not found", span)
    variables(address, span)


def variables(address: Address, span: Span = NOWHERE) -> dict[str, str]:
    """The values that the server is to get. From now on they are masked like keys."""
    protect(address.variables)
    for name in address.variables:
        if name not in os.environ:
            raise error("config", f"the MCP server `{address}` needs the variable {name}, which is not set", span)
    return {name: os.environ[name] for name in address.variables}
