"""MCP servers. `launch` needs no SDK; the other modules import it, and are loaded when a server is first started."""
