"""An MCP server of the protocol's first version, with no SDK. It lists 120 tools in pages, and each one echoes."""

import json
import sys

TOOLS = [{"name": f"echo.{number}", "inputSchema": {"type": "object"}} for number in range(120)]
ABOUT = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}


def answer(method, parameters):
    if method == "initialize":
        return {"result": ABOUT}
    if method == "tools/list":
        start = int(parameters.get("cursor") or 0)
        more = {"nextCursor": str(start + 50)} if start + 50 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 50], **more}}
    if method == "tools/call":
        return {"result": {"content": [{"type": "text", "text": json.dumps(parameters["arguments"])}]}}
    return {"error": {"code": -32601, "message": "Method not found"}}


print("A banner, where only messages belong.", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
