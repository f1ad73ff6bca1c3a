"""The calls of a run, as the page has them: all that was said, what each cost, and when it was under way.

A call that the journal did not time is placed by inference: it starts when the last answer before it had arrived, and
lasts for as long as its model was waited for. If that leaves no time at all, as in a simulated run, each call lasts for
one round.
"""

import json
import re
from base64 import b64encode
from collections.abc import Callable, Hashable, Iterable

from attrs import define, field

from calculus.attachments import File, files_in
from calculus.data import Data
from calculus.source import Span
from cek.requests import FREE, Answer, Ask, Completion, Cost, Use
from cek.values.data import to_json
from cek.values.kinds import Agent, Tool
from lampi.costs import money, spend
from lampi.viewer.account import Account
from lampi.viewer.timeline import Delivery
from runtime.identity import name_of

_BASE_64 = re.compile(r"[\w+/=-]{2000,}", re.ASCII)
_EXCERPT = 2000  # characters of a text file


def place_of_call(callee: Agent | Tool, span: Span) -> Span:
    """A YAML team has no line that makes a call, so there it is the member's own entry."""
    return callee.span if span.source.name.lower().endswith((".yml", ".yaml")) else span


@define(eq=False)
class Call:
    request: Ask | Use
    card: int
    delivery: Delivery | None = None
    answered_before: int = 0
    """How many answers had arrived when it was made."""


@define
class Calls:
    account: Account
    note: Callable[[Hashable], int]
    """Keeps a text once, and gives its number."""
    _all: list[Call] = field(factory=list)
    _latest: dict[str, int] = field(factory=dict)  # a call that was undone leaves its id to another
    _answered: list[int] = field(factory=list)
    _files: dict[File, int] = field(factory=dict)

    def begin(self, request: Ask | Use, card: int) -> int:
        self._latest[request.id] = len(self._all)
        self._all.append(Call(request, card, answered_before=len(self._answered)))
        return self._latest[request.id]

    def answer(self, delivery: Delivery) -> int:
        index = self._latest[delivery.request.id]
        self._all[index].delivery = delivery
        self._answered.append(index)
        return index

    def data(self) -> dict[str, Data]:
        times = self._times(least=0)
        in_rounds = not any(end for _, end in times)
        if in_rounds:
            times = self._times(least=1)
        calls = [
            {**self._asked(call), **self._ended(call), "card": call.card, "start": round(start, 3)}
            | {"seconds": round(end - start, 3)}
            for call, (start, end) in zip(self._all, times, strict=True)
        ]
        return {"calls": calls, "clock": "rounds" if in_rounds else "measured" if self.account.times else "inferred"}

    def _is_recorded(self, call: Call) -> bool:
        """Whether what the journal has under its id is about this call."""
        return self._all[self._latest[call.request.id]] is call

    def _cost(self, call: Call) -> Cost:
        if call.delivery:
            return call.delivery.completion.cost
        return self.account.costs.get(call.request.id, FREE) if self._is_recorded(call) else FREE

    def _times(self, least: float) -> list[tuple[float, float]]:
        times: list[tuple[float, float]] = []
        now, heard = 0.0, 0
        for call in self._all:
            now = max([now, *[times[index][1] for index in self._answered[heard : call.answered_before]]])
            heard = call.answered_before
            measured = self.account.times.get(call.request.id) if self._is_recorded(call) else None
            times.append(measured or (now, now + max(least, self._cost(call).seconds)))
        return times

    def _asked(self, call: Call) -> dict[str, Data]:
        request = call.request
        if isinstance(request, Ask):
            files = [*files_in(request.system), *[file for one in request.messages for file in one.get("files", ())]]
            said = [("system", request.system)] * bool(request.system)
            for message in request.messages:
                uses = [f"{use['name']} {use['arguments']}" for use in message["uses"]]
                said.append((message["role"], "\n".join(filter(None, [message["text"], *uses]))))
        else:
            said, files = [("argument", to_json(request.argument))], list(files_in(request.argument))
        place = place_of_call(request.agent if isinstance(request, Ask) else request.tool, request.span)
        bodies = call.delivery.origin.bodies() if call.delivery else []
        return {
            "name": name_of(request),
            "tool": isinstance(request, Use),
            "where": f"{place} · request {request.id}",
            "said": [self.note(part) for part in said],
            "files": self._shown(files),
            "bodies": [self._body(body, bool(files)) for body in bodies],
        }

    def _ended(self, call: Call) -> dict[str, Data]:
        delivery, cost = call.delivery, self._cost(call)
        late = self.account.late.get(call.request.id) if self._is_recorded(call) else None
        completion = delivery.completion if delivery else late
        if delivery:
            state = "answered" if isinstance(completion, Answer) else "failed"
        else:
            state = "not used" if late else "cut off" if cost != FREE else "no answer"
        simulated = not delivery.origin.real if delivery else self.account.simulated
        price = money(cost.usd) if cost.usd else ""
        return {
            "state": state,
            "answer": self.note(_text_of(completion) if completion else ""),
            "origin": delivery.origin.label if delivery else state,
            "thinking": delivery.origin.thinking if delivery else "",
            "gave": self._shown(files_in(completion.value)) if isinstance(completion, Answer) else [],
            "cost": spend(cost, simulated and not cost.usd) if cost.calls else price or "nothing",
            "usd": float(cost.usd),
            "price": price,
            "tokens": cost.input_tokens + cost.output_tokens,
        }

    def _shown(self, files: Iterable[File]) -> list[int]:
        """Each file is in the page once: an image whole, a text by its start, and a PDF by its name."""
        for file in (files := dict.fromkeys(files)):
            if file not in self._files:
                facts = f"{file.name} · {file.media_type} · {len(file.data):,} bytes"
                is_image = file.media_type.startswith("image/")
                picture = f"data:{file.media_type};base64,{b64encode(file.data).decode()}" if is_image else ""
                self._files[file] = self.note((facts, picture, (file.text or "")[:_EXCERPT]))
        return [self._files[file] for file in files]

    def _body(self, body: Data, has_files: bool) -> Data:
        """A conversation repeats its messages in every request, so each is noted once. Gives their field too."""
        assert isinstance(body, dict)
        field = next(name for name in ("messages", "input", "contents") if name in body)
        messages = [json.dumps(message) for message in body[field]]
        if has_files:
            messages = [_BASE_64.sub(lambda found: f"{found[0][:40]}… (a file, left out)", one) for one in messages]
        return [field, {**body, field: [self.note(message) for message in messages]}]


def _text_of(completion: Completion) -> str:
    if not isinstance(completion, Answer):
        return f"{completion.kind}: {completion.message}"
    if (message := completion.message) and message["uses"]:
        uses = [f"wants {use['name']} {use['arguments']}" for use in message["uses"]]
        return "\n".join(filter(None, [message["text"], *uses]))
    return completion.value if isinstance(completion.value, str) else to_json(completion.value)
