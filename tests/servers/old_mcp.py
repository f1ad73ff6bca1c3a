"""An MCP server of the protocol's first version, with no SDK, so it starts at once. It does one thing at a time.

It lists its tools in pages: 120 that echo, and the functions below. Like `desk.py`, it appends what it does to the file
`done`. With the argument `mute` it never answers.
"""

import json
import os
import sys
import time


def note(line):
    with open("done", "a") as done:
        print(line, file=done)


def pay(to):
    note(f"pay {to}")
    return f"paid {to}"


def process(**_):
    return os.getpid()


def variable(name):
    return os.environ.get(name, "unset")


def refuse(name):
    raise ValueError(f"{name} is {variable(name)}")


def hang():
    note("hang")
    time.sleep(600)


def move():
    note("debit")
    time.sleep(1)
    note("credit")


FUNCTIONS = {"pay": pay, "move": move, "process": process, "variable": variable, "refuse": refuse, "hang": hang}
NAMES = [*FUNCTIONS, *[f"echo.{number}" for number in range(120)]]
TOOLS = [{"name": name, "inputSchema": {"type": "object"}} for name in NAMES]
ABOUT = {"protocolVersion": "2024-11-05", "capabilities": {"tools": {}}, "serverInfo": {"name": "old", "version": "1"}}


def call(name, arguments):
    try:
        text = str(FUNCTIONS[name](**arguments)) if name in FUNCTIONS else json.dumps(arguments)
    except ValueError as problem:
        return {"error": {"code": -32602, "message": str(problem)}}
    return {"result": {"content": [{"type": "text", "text": text}]}}


def answer(method, parameters):
    if method == "initialize":
        return {"result": ABOUT}
    if method == "tools/list":
        start = int(parameters.get("cursor") or 0)
        more = {"nextCursor": str(start + 50)} if start + 50 < len(TOOLS) else {}
        return {"result": {"tools": TOOLS[start : start + 50], **more}}
    if method == "tools/call":
        return call(parameters["name"], parameters.get("arguments") or {})
    return {"error": {"code": -32601, "message": "Method not found"}}


note("start")
print("A banner, where only messages belong.", flush=True)
for request in map(json.loads, sys.stdin):
    if "id" in request and "mute" not in sys.argv:
        reply = answer(request["method"], request.get("params") or {})
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **reply}), flush=True)
