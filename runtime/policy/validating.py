"""The last test of a typed answer: the agent's `validator`."""

from collections.abc import Generator
from typing import Any

from attrs import evolve

from calculus.data import Data
from cek.requests import Ask, Completion, Fault, Use
from cek.values.decoding import fits
from runtime.effects import CallTool, Effect
from runtime.journal.log import Log
from runtime.journal.records import Unchecked, mark
from runtime.models.answers import Unreadable
from runtime.validators import validator_of


def validation(ask: Ask, answer: Data = None) -> Use:
    return Use(ask.id, ask.process, ask.span, validator_of(ask.agent), answer)


def validated(ask: Ask, completion: Completion, log: Log) -> Generator[Effect, Any, Completion]:
    """Raises Unreadable for a broken rule. A validator that itself goes wrong is the failure of a tool."""
    if isinstance(completion, Fault) or ask.answer is None or (completion.message and completion.message["uses"]):
        return completion
    log.write(Unchecked(ask.id, mark(ask), completion))
    result = yield CallTool(validation(ask, completion.value))
    if isinstance(result, Fault):
        return evolve(result, cost=completion.cost)
    if "broken" in result.value:
        raise Unreadable(result.value["broken"])
    changed = result.value["answer"]
    return evolve(completion, value=changed) if fits(ask.answer, changed) else completion
