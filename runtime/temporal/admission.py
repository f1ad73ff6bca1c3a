"""Asking the workers whether they will serve an agent or a tool, and on what terms.

Keys, tools and prices are the worker's own, and a workflow may not read them. So it sends an inquiry, once for each
distinct model or tool, and the verdict becomes part of its history.
"""

import asyncio
import json
from collections.abc import Generator, Sequence
from datetime import timedelta
from typing import Any

from temporalio import workflow

from calculus.diagnostics import error
from cek.values.kinds import Agent, Tool
from runtime import preflight
from runtime.effects import Await, Effect
from runtime.models.endpoints import Endpoint
from runtime.models.prices import Tariff
from runtime.options import Options
from runtime.policy.routes import endpoint_of
from runtime.temporal.gate import BRIEF
from runtime.temporal.parcels import ADMIT
from runtime.tools.target import Target

Verdict = dict[str, Any]
"""A `Refusal`, or the worker's `heartbeat` in seconds and, for a model, its `tariff`, or for a tool, whether
it is a `plain` function and the `names` that it lists."""
_LONGEST_INQUIRY = 20_000  # characters


class Admission:
    def __init__(self, options: Options) -> None:
        self.tariffs: dict[Endpoint, Tariff] = {}
        self.heartbeat = BRIEF
        """The silence after which a worker counts as lost."""
        self._options = options
        self._verdicts: dict[str, asyncio.Future[Verdict]] = {}  # by inquiry
        self._inquiring = asyncio.Semaphore(16)

    async def admit_all(self, declared: Sequence[Agent | Tool]) -> None:
        """Before anything is spent, ask this worker about all the agents and tools that are written out."""
        needed = [subject for subject in declared if isinstance(subject, Tool) or not self._options.simulate]
        subjects = {self._inquiry(subject): subject for subject in needed}
        if not subjects:
            return
        verdicts = await workflow.execute_local_activity(ADMIT, list(subjects), start_to_close_timeout=BRIEF)
        for (inquiry, subject), verdict in zip(subjects.items(), verdicts, strict=True):
            known = self._verdicts[inquiry] = asyncio.get_running_loop().create_future()
            known.set_result(verdict)
            self._accept(subject, verdict)
        tools = (subject for subject in needed if isinstance(subject, Tool))
        listed = {tool: self._verdicts[self._inquiry(tool)].result()["names"] for tool in tools}
        preflight.refuse_namesakes(declared, listed)

    def admit(self, subject: Agent | Tool) -> Generator[Effect, Any, None]:
        """A part of a routine. Raises LampiError if the workers refuse."""
        inquiry = self._inquiry(subject)
        if inquiry not in self._verdicts:
            self._verdicts[inquiry] = asyncio.create_task(self._inquire(inquiry))
        verdict = self._verdicts[inquiry]
        if not verdict.done():
            yield Await(asyncio.shield, verdict)
        self._accept(subject, verdict.result())

    def is_plain(self, tool: Tool) -> bool:
        """Until a worker has said otherwise, a Python function is taken to be."""
        verdict = self._verdicts.get(self._inquiry(tool)) if tool.python else None
        return bool(verdict.result().get("plain") if verdict and verdict.done() else tool.python)

    async def _inquire(self, inquiry: str) -> Verdict:
        async with self._inquiring:
            verdicts: list[Verdict] = await workflow.execute_activity(ADMIT, [inquiry], start_to_close_timeout=BRIEF)
        return verdicts[0]

    def _inquiry(self, subject: Agent | Tool) -> str:
        if isinstance(subject, Tool):
            inquiry = json.dumps(["tool", target_of(subject), subject.readonly, subject.idempotent, subject.approval])
        else:
            states_a_price = subject.price is not None or bool(self._options.price)
            inquiry = json.dumps(["model", endpoint_of(subject, self._options), states_a_price])
        if len(inquiry) > _LONGEST_INQUIRY:
            problem = f"the names in this declaration have over {_LONGEST_INQUIRY:,} characters"
            raise error("config", problem, subject.span)
        return inquiry

    def _accept(self, subject: Agent | Tool, verdict: Verdict) -> None:
        if "message" in verdict:
            raise error(verdict["kind"], verdict["message"], subject.span, verdict["hint"])
        self.heartbeat = timedelta(seconds=verdict["heartbeat"])
        if isinstance(subject, Agent) and verdict["tariff"]:
            self.tariffs[endpoint_of(subject, self._options)] = Tariff.from_data(verdict["tariff"])


def target_of(tool: Tool) -> list[object]:
    """The fields of a `Target`. Where a tool's code is to be found is for the worker to say."""
    return Target.of(tool, "")._replace(folder=None).to_data()
