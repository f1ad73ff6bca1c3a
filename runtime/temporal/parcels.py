"""Bytes of any size, passed between workflow executions and clients with no store but Temporal's own history.

A parcel is a small JSON object that holds the first page. The other pages are in an execution's history: as
`page` signals if they were sent to it, or as the inputs of `keep` activities if it gave them out.
"""

from base64 import b64decode, b64encode
from collections.abc import Mapping
from typing import Any, TypeAlias

from temporalio.client import Client

from calculus.diagnostics import error
from runtime.temporal.codecs import converter_for, converter_for_activity, decoded

FORMAT = 1
PAGE = 360_000
"""Bytes. In base 64 it stays under the size at which Temporal warns of a payload."""
WORKFLOW, ADMIT, KEEP, CARRY = "lampi", "lampi.admit", "lampi.keep", "lampi.carry"
ASK, COUNT, USE = "lampi.ask", "lampi.count", "lampi.use"
BEGUN = "begun"
TAKEN = "lampi.taken"
RUNNING = "running"

Parcel: TypeAlias = dict[str, Any]


def wrap(blob: bytes, key: str, **label: object) -> tuple[Parcel, list[bytes]]:
    """A parcel, and the pages that must go beside it."""
    pages = [blob[at : at + PAGE] for at in range(PAGE, len(blob), PAGE)]
    return {"format": FORMAT, **label, "key": key, "pages": len(pages), "data": b64encode(blob[:PAGE]).decode()}, pages


def unwrap(parcel: Parcel, pages: Mapping[int, bytes]) -> bytes:
    if parcel.get("format") != FORMAT:
        problem = f"the run is in format {parcel.get('format')}, and this lampi reads format {FORMAT}"
        raise error("config", problem, hint="give the workers and their clients the same version of lampi")
    return b64decode(parcel["data"]) + b"".join(pages[index] for index in range(parcel["pages"]))


async def gather(client: Client, id: str, execution: str, parcel: Parcel) -> dict[int, bytes]:
    """Those of a parcel's pages that are in the history of an execution."""
    pages: dict[int, bytes] = {}
    if parcel["pages"]:
        async for event in client.get_workflow_handle(id, run_id=execution).fetch_history_events():
            signal = event.workflow_execution_signaled_event_attributes
            activity = event.activity_task_scheduled_event_attributes
            if signal.signal_name == "page":
                key, index, page = await decoded(converter_for(client, id), signal.input)
            elif activity.activity_type.name == KEEP and activity.input.payloads:
                key, index, page = await decoded(converter_for_activity(client, id, WORKFLOW, activity), activity.input)
            else:
                continue
            if key == parcel["key"]:
                pages[index] = page
    return pages


async def post(client: Client, id: str, execution: str, parcel: Parcel, pages: Mapping[int, bytes]) -> None:
    for index, page in pages.items():
        await client.get_workflow_handle(id, run_id=execution).signal("page", args=[parcel["key"], index, page])
