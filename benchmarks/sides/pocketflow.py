"""PocketFlow, with one node for each job and no method that the job does not need."""

import asyncio

from pocketflow import AsyncFlow, AsyncParallelBatchNode, Flow, Node

from benchmarks.work import SPEAKERS, Model, expect, prompt, step, timed, transcript, wait


def tool_loop(turns):
    class Step(Node):
        def prep(self, shared):
            return shared["count"]

        def exec(self, count):
            return step(count)

        def post(self, shared, _, count):
            shared["count"] = count
            return "again" if count < turns else "done"

    with timed() as figures:
        node, shared = Step(), {"count": 0}
        node - "again" >> node
        node - "done" >> Node()
        Flow(node).run(shared)
    expect(shared["count"], turns)
    return figures


def chat(turns):
    model = Model()

    class Speak(Node):
        def prep(self, lines):
            return prompt(lines, SPEAKERS[len(lines) % len(SPEAKERS)])

        def exec(self, text):
            return model(text)

        def post(self, lines, _, text):
            lines.append(f"[{SPEAKERS[len(lines) % len(SPEAKERS)]}] {text}")
            return "done" if len(lines) == turns or text.endswith("DONE") else "again"

    with timed() as figures:
        node, lines = Speak(), []
        node - "again" >> node
        node - "done" >> Node()
        Flow(node).run(lines)
    expect(lines, transcript(turns))
    return figures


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
