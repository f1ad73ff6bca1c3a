"""What people call a request."""

from cek.requests import Ask, Request, Use


def name_of(request: Request) -> str:
    if isinstance(request, Ask):
        return request.agent.name
    return request.tool.name if isinstance(request, Use) else "timeout"
