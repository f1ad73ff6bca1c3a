"""A resume: a new machine is brought to where the record ends, and a driver goes on from there.

If the failure of a provider or a tool ended the run, the resume goes back to before that failure, so that the call is
made again. The answers that came after it are kept. Nothing here touches the disk or the world.
"""

from collections.abc import Iterator, Mapping

from calculus.program import Program
from cek.requests import Timer
from runtime.identity import name_of
from runtime.journal import records as r
from runtime.policy.standard import StandardPolicy
from runtime.replay.deciding import Ruling, waiting_calls
from runtime.replay.follower import Exchange, Follower


def take_up(program: Program, policy: StandardPolicy, changes: Mapping[str, object], ruling: Ruling | None) -> Follower:
    """`changes` names the options that this resume changed, and `ruling` is for the calls that the run stopped at."""
    options, history = policy.options, policy.history
    follower = Follower(options.machine(program), history)
    again = _failures_to_retry(follower, policy)
    decided = ruling.on(waiting_calls(follower, history)) if ruling else []
    recorded = options.to_data()
    _record(policy, r.Resumed({name: recorded[name] for name in changes}))
    for decision in decided:
        _record(policy, decision)
    return _rewound(program, policy, again) if again else follower


def catch_up(follower: Follower, policy: StandardPolicy) -> Iterator[Exchange | None]:
    """`Follower.in_pieces`, for a policy that is to go on from there."""
    simulator = policy.simulator
    if simulator:
        simulator.asked.clear()
    for exchange in follower.in_pieces():
        if simulator and exchange and not isinstance(exchange.request, Timer):
            simulator.asked[name_of(exchange.request)] += 1
        yield exchange
    policy.history.spares |= {id: done for id, done in follower.held.items() if r.is_worth_keeping(done.completion)}


def _failures_to_retry(follower: Follower, policy: StandardPolicy) -> list[str]:
    """Follow the record. If a call's failure ended it, give that call and the others that nothing could catch."""
    failed: set[str] = set()
    uncaught: list[str] = []
    for request, completion, _ in filter(None, catch_up(follower, policy)):
        if r.is_worth_retrying(completion):
            failed.add(request.id)
            if not follower.machine.catches(request.id):
                uncaught.append(request.id)
    end = policy.history.end
    if end and end.status == "failed":
        follower.run_to(None)
    outcome = follower.machine.outcome
    if outcome is None:
        return uncaught
    if outcome.request is not None and outcome.request in failed:
        return list(dict.fromkeys([outcome.request, *uncaught]))
    return []


def _rewound(program: Program, policy: StandardPolicy, again: list[str]) -> Follower:
    """Go back to before the first of some failures, and give the later answers again in their old order."""
    history, dropped = policy.history, set(again)
    count = next(index for index, done in enumerate(history.dones) if done.id in dropped)
    later = history.dones[count:]
    _record(policy, r.Rewind(count, again))
    follower = Follower(policy.options.machine(program), history)
    for _ in catch_up(follower, policy):
        pass
    machine = follower.machine
    for done in later:
        follower.run_to(done.steps)
        if done.id in history.spares and (request := follower.wants(done)):
            del history.spares[done.id]
            policy.log.write(r.Done(done.id, r.mark(request), done.completion, machine.steps if machine.busy else None))
            follower.give(done)
    return follower


def _record(policy: StandardPolicy, record: r.Record) -> None:
    policy.log.write(record)
    policy.history.add(record)
