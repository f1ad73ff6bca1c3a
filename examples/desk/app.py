"""The desk as a web service. It keeps nothing in memory: a conversation is a run in lampi's journal.

    STAFF_TOKEN=choose-one uvicorn --app-dir examples/desk app:app
    curl -N localhost:8000/conversations --json '{"text": "My kettle came broken. It is order A1."}'

A reply is a stream of server-sent events. It opens with the conversation's `id`, and its `end` says which call waits.
"""

import json
import os
import secrets
from collections.abc import AsyncIterator
from pathlib import Path
from typing import Annotated

from fastapi import Body, Depends, FastAPI, HTTPException
from fastapi import Path as Segment
from fastapi.responses import StreamingResponse
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer

import lampi

DESK = lampi.load(Path(__file__).with_name("desk.lampi"))
SPEAKERS = {"triage", "orders", "refunds"}
STAFF_TOKEN = os.environ["STAFF_TOKEN"]

# A whole id, since lampi would also take the start of one, or `last`. A real desk must check whose conversation it is.
Id = Annotated[str, Segment(pattern=r"^\d{8}-\d{6}-[0-9a-f]{8}$")]
Text = Annotated[str, Body(embed=True, max_length=4000)]

app = FastAPI()


def frame(kind: str, data: object) -> str:
    """JSON is one line of ASCII, so nothing that a person or a model wrote can pass for an event."""
    return f"event: {kind}\ndata: {json.dumps(data)}\n\n"


async def frames(stream: lampi.Stream) -> AsyncIterator[str]:
    opened = False
    try:
        async for event in stream:
            if not opened:
                opened = True
                yield frame("id", event.run)
            if isinstance(event, lampi.Result):
                waits = [{"call": call.id, "tool": call.tool, "argument": call.argument} for call in event.pending]
                yield frame("end", {"status": event.status, "waits": waits})
            elif event.name in SPEAKERS and event.kind == "text":
                yield frame("text", {"by": event.name, "text": event.text})
            elif event.name in SPEAKERS and event.kind == "retry":
                yield frame("discard", {"by": event.name})
    except lampi.LampiError as refusal:
        yield frame("refused", refusal.diagnostic.message)


def reply(stream: lampi.Stream) -> StreamingResponse:
    return StreamingResponse(frames(stream), media_type="text/event-stream")


def staff(given: Annotated[HTTPAuthorizationCredentials, Depends(HTTPBearer())]) -> None:
    if not secrets.compare_digest(given.credentials.encode(), STAFF_TOKEN.encode()):
        raise HTTPException(403)


@app.post("/conversations")
async def begin(text: Text):
    return reply(lampi.stream(DESK, text, budget=1))


@app.post("/conversations/{id}/messages/{call}")
async def say(id: Id, call: str, text: Text):
    """A message names the call that it answers, so one that is sent twice counts once."""
    return reply(lampi.stream_resume(id, answer=text, only=call))


@app.post("/conversations/{id}/refunds/{call}", dependencies=[Depends(staff)])
async def decide(id: Id, call: str, approve: Annotated[bool, Body(embed=True)]):
    return reply(lampi.stream_resume(id, approve=approve, only=call))


@app.post("/conversations/{id}")
async def go_on(id: Id):
    """Finishes a turn that was cut off, by a lost connection or by the death of the server."""
    return reply(lampi.stream_resume(id))
