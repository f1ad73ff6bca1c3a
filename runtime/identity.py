"""Telling requests apart."""

from zlib import crc32

from cek.requests import Ask, Data, Request, Use


def name_of(request: Request) -> str:
    return (
        request.agent.name if isinstance(request, Ask) else request.tool.name if isinstance(request, Use) else "timeout"
    )


def mark(request: Request) -> int:
    """A check that a request made again is the one that was answered. It samples long values, to take fixed time."""
    if isinstance(request, Ask):
        agent, messages = request.agent, request.messages
        parts = agent.name, _sample(agent.system), len(messages), _sample(messages[-1]["text"]) if messages else ""
        return crc32(ascii(parts).encode())
    return crc32(ascii((request.tool.name, _sample(request.argument))).encode()) if isinstance(request, Use) else 0


def _sample(data: Data, depth: int = 3) -> object:
    if isinstance(data, str):
        return data if len(data) <= 256 else (len(data), data[:128], data[-128:])
    if isinstance(data, list | tuple | dict):
        items = [data[name] for name in sorted(data)] if isinstance(data, dict) else data
        ends = items if len(items) <= 8 else (*items[:4], *items[-4:])
        return len(items), [_sample(item, depth - 1) for item in ends if depth]
    return hash(data) if isinstance(data, int) else data
