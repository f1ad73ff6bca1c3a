"""Tools: finding a Python function or an MCP server, and calling it with plain data."""
