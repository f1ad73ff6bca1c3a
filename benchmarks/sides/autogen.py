"""AutoGen's own group chat, of agents that call the fake with no model client or context in between."""

import asyncio

from autogen_agentchat.agents import BaseChatAgent
from autogen_agentchat.base import Response
from autogen_agentchat.conditions import TextMentionTermination
from autogen_agentchat.messages import TextMessage
from autogen_agentchat.teams import RoundRobinGroupChat

from benchmarks.work import SPEAKERS, TASK, Model, expect, prompt, timed, transcript


class Speaker(BaseChatAgent):
    produced_message_types = (TextMessage,)

    def __init__(self, name, model):
        super().__init__(name, name)
        self.model, self.lines = model, []

    async def on_messages(self, messages, cancellation_token):
        self.lines += map(_line, messages)
        said = TextMessage(source=self.name, content=self.model(prompt(self.lines, self.name)))
        self.lines.append(_line(said))
        return Response(chat_message=said)

    async def on_reset(self, cancellation_token):
        self.lines.clear()


def _line(message):
    return f"[{message.source}] {message.content}"


def chat(turns):
    model = Model()
    with timed() as figures:
        speakers = [Speaker(name, model) for name in SPEAKERS]
        team = RoundRobinGroupChat(speakers, termination_condition=TextMentionTermination("DONE"), max_turns=turns)
        result = asyncio.run(team.run(task=TASK))
    expect([_line(message) for message in result.messages[1:]], transcript(turns))
    return figures
