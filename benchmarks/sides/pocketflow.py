"""PocketFlow, with no method that the job does not need."""

import asyncio

from pocketflow import AsyncFlow, AsyncParallelBatchNode

from benchmarks.work import expect, timed, wait


def fan_out(branches):
    class Wait(AsyncParallelBatchNode):
        async def prep_async(self, shared):
            return range(branches)

        async def exec_async(self, item):
            return await wait(item)

        async def post_async(self, shared, _, items):
            shared["items"] = items

    with timed() as figures:
        shared = {}
        asyncio.run(AsyncFlow(Wait()).run_async(shared))
    expect(shared["items"], list(range(branches)))
    return figures
