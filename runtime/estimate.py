"""What a typical run costs: the mean of a few runs of the machine on made-up answers of an ordinary size."""

from collections.abc import Hashable
from decimal import Decimal
from itertools import count
from random import Random
from time import time
from typing import NamedTuple

from attrs import evolve

from calculus import limits
from calculus.builtins import MAX_TOKENS
from calculus.check import argument_types, takes_input
from calculus.data import Data
from calculus.diagnostics import LampiError
from calculus.program import Program
from calculus.syntax import signatures as s
from cek.requests import Answer, Ask, Completion, Cost, ToolUse, Use, message
from cek.simulation import finish, simulate
from cek.values.data import to_json
from cek.values.decoding import parameters
from cek.values.samples import Filling, sample
from runtime.models.prices import Tariff, Usage
from runtime.models.prompts import call_of
from runtime.models.sizes import BYTES_A_TOKEN, usual_tokens
from runtime.options import Options
from runtime.policy.routes import endpoint_of, tariff_of

ANSWER_TOKENS, _ARGUMENT_TOKENS, _ITEMS = 300, 50, 3
"""An input that is not given is taken to be as long as the arguments of a tool."""
_RUNS, _AGREEING = 12, 8
_STEPS, _CALLS = 100_000, 2_000
"""No run takes more, and none is started once those before it have taken a tenth of that."""
_WORDS = "some words "


class Estimate(NamedTuple):
    usd: Decimal | None
    basis: tuple[str, ...]
    """What it assumes, or why there is none."""


class _TooLong(Exception):
    pass


@limits.deep()
def estimate(program: Program, options: Options, is_confluent: bool) -> Estimate:
    """Of a program that has been checked. It is the same each time, and it calls no model and no tool.

    One run is enough for a confluent program whose answers leave no choice.
    """
    world = _World(options)
    runs: list[tuple[Decimal, bool]] = []
    steps, is_made_up = 0, options.input is None and takes_input(program)
    try:
        while len(runs) < _RUNS and steps < _STEPS // 10 and world.calls < _CALLS // 10:
            world.start_run(len(runs))
            given = world.input_for(program) if is_made_up else options.input
            machine = evolve(options, input=given, overlap=False, max_steps=_STEPS, seed=len(runs)).machine(program)
            status = finish(machine, world.answer).status
            if status == "stopped":
                raise _TooLong
            runs.append((machine.cost.usd, status == "ok"))
            steps += machine.steps
            if not world.had_a_choice and is_confluent:
                break
    except _TooLong:
        return Estimate(None, ("a run is too long to try out",))
    except (LampiError, ValueError) as problem:
        why = problem.diagnostic.message if isinstance(problem, LampiError) else str(problem)
        return Estimate(None, (why,))
    whole = [usd for usd, ended_well in runs if ended_well]
    costs = whole or [usd for usd, _ in runs]
    in_the_input = f", {_ARGUMENT_TOKENS} in the input" * is_made_up
    basis = [
        f"{ANSWER_TOKENS} tokens in each answer or result{in_the_input}, and no repairs",
        f"{_ITEMS} items in a list, even odds for each choice, and a use of a tool in one reply of three",
        *["each trial run failed, so this is the cost up to a failure"] * (not whole),
    ]
    return Estimate(round(sum(costs, Decimal(0)) / len(costs), 6), tuple(basis))


class _World:
    """Typical models and tools."""

    def __init__(self, options: Options) -> None:
        self._options, self._random, self._serial = options, Random(0), count()
        self._tariffs: dict[Hashable, Tariff] = {}
        self._habit: list[float] = []
        self.calls, self.had_a_choice = 0, False

    def start_run(self, number: int) -> None:
        """Models agree more often than dice do. In every other run, the first answers make the same choices."""
        self._habit = [self._random.random()] * (_AGREEING if number % 2 else 0)

    def input_for(self, program: Program) -> Data:
        [signature] = argument_types(program)
        given = self._made_up(signature, _ARGUMENT_TOKENS)
        return () if given is None else given

    def answer(self, request: Ask | Use) -> Completion:
        self.calls += 1
        if self.calls > _CALLS:
            raise _TooLong
        if isinstance(request, Use):
            return (
                simulate(request) if request.tool.lists else Answer(self._made_up(request.tool.result, ANSWER_TOKENS))
            )
        agent = request.agent
        self.had_a_choice |= request.may_use_tools
        if request.may_use_tools and agent.tools and self._random.randrange(3) == 0:
            tool = self._random.choice(agent.tools)
            arguments = to_json(self._made_up(parameters(tool), _ARGUMENT_TOKENS))
            use = ToolUse(id=f"use_{self.calls}", name=tool.name, arguments=arguments)
            return Answer(None, self._cost(request, _ARGUMENT_TOKENS), message("assistant", "", [use]))
        tokens = min(ANSWER_TOKENS, agent.max_tokens or MAX_TOKENS)
        return Answer(self._made_up(request.answer or s.TEXT, tokens), self._cost(request, tokens))

    def _cost(self, ask: Ask, output: int) -> Cost:
        agent = ask.agent
        usage = Usage(usual_tokens(call_of(ask, endpoint_of(agent, self._options))), output)
        key = agent.model, agent.base_url, repr(agent.price)
        if key not in self._tariffs:
            self._tariffs[key] = tariff_of(agent, self._options)
        return Cost(1, usage.input, usage.output, self._tariffs[key].charge(usage, time()))

    def _made_up(self, signature: s.Signature, tokens: int) -> Data:
        """A value whose texts differ, and share the tokens among them. The first try only counts them."""
        seed, texts = self._habit.pop() if self._habit else self._random.random(), count()
        random = Random(seed)

        def choose(options: int) -> int:
            self.had_a_choice = True
            return random.randrange(options)

        sample(signature, choose, Filling(lambda: str(next(texts)), _ITEMS))
        length = tokens * BYTES_A_TOKEN // max(next(texts), 1)

        def text() -> str:
            return f"{next(self._serial)} {_WORDS * (length // len(_WORDS))}".strip()

        return sample(signature, Random(seed).randrange, Filling(text, _ITEMS))
