"""Shows that the laws can fail: plants bugs one at a time, each in a copy of the source, and runs a law on it.

    python scripts/plant_bugs.py [WORD ...]      only the bugs whose description has one of the words

A bug counts as caught only if the same law, on as many examples, holds for the source as it is.
"""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

ROOT = Path(__file__).parents[1]
PACKAGES = ("calculus", "cek", "proofs", "runtime", "lampi")
EXAMPLES = 3_000


class Plant(NamedTuple):
    bug: str
    law: str
    path: str
    right: str
    wrong: str

    def applied(self) -> str:
        text = (ROOT / self.path).read_text(encoding="utf-8")
        if text.count(self.right) != 1:
            raise LookupError(f"{self.path} no longer has exactly one `{self.right}`; update the plant `{self.bug}`")
        return text.replace(self.right, self.wrong)


# fmt: off
PLANTS = [
    Plant("substitution captures a variable", "renaming", "calculus/reduction/substitution.py",
          "if all(free.isdisjoint(names) for _, free in values.values()):", "if True:"),
    Plant("a binder does not hide its name from substitution", "church-rosser", "calculus/reduction/substitution.py",
          " if name not in names}", "}"),
    Plant("the normaliser's binders capture free variables", "normalizer", "calculus/reduction/normalizer.py",
          "set(compiler.free)", "set()"),
    Plant("the printer lets a body swallow a `;`", "round-trip", "calculus/syntax/printer.py",
          "before > _Before.CLOSER", "before > _Before.SEMICOLON"),

    Plant("a wrong frame: `f >> g` runs `g` first", "composition", "cek/engine/applying.py",
          "apply(both.first, argument, span, function_frame(both.second,",
          "apply(both.second, argument, span, function_frame(both.first,"),
    Plant("`Y_n` stops a turn early", "unfolding", "cek/engine/applying.py",
          "unfold if function.bound", "unfold if function.bound > 1"),
    Plant("the recursive evaluator runs operands right to left", "engines", "cek/engine/recursive.py",
          "for term in terms:\n        values.append(", "for term in terms[::-1]:\n        values.insert(0, "),
    Plant("a pattern takes any constructor that holds something", "specification", "cek/engine/patterns.py",
          "variant.constructor is not constructor", "bool(variant.constructor.holds) != bool(constructor.holds)"),
    Plant("variants are ordered by name", "specification", "cek/values/operators.py",
          "value.constructor.index", "value.constructor.name"),
    Plant("a buffer is last in, first out", "determinacy", "cek/scheduler/channels.py",
          "channel.buffer.popleft()", "channel.buffer.pop()"),
    Plant("a buffer takes one message too many", "exploration", "cek/scheduler/channels.py",
          "len(channel.buffer) < channel.capacity", "len(channel.buffer) <= channel.capacity"),
    Plant("closing a channel drops its buffer", "specification", "cek/scheduler/channels.py",
          "channel.closed = True", "channel.closed = True; channel.buffer.clear()"),
    Plant("`select` fails once any of its channels is closed", "exploration", "cek/scheduler/channels.py",
          "if all(one.closed", "if any(one.closed"),
    Plant("a `select` that has sent still waits on its other channels", "specification", "cek/scheduler/channels.py",
          "    scheduler.leave_queues(process)\n", ""),
    Plant("a server ends while its group still waits", "exploration", "cek/scheduler/idling.py",
          " if at_rest[branch.join]]", "]"),
    Plant("a server takes only one message", "specification", "cek/scheduler/channels.py",
          "    if replicated:", "    if False:"),
    Plant("the rightmost failure is raised", "forked-store", "cek/scheduler/forks.py",
          "next(failure for child in join.children if", "next(failure for child in join.children[::-1] if"),
    Plant("a failure ends its sibling branches at once", "pair-confluence", "cek/scheduler/forks.py",
          "if not join.left:", "if not join.left or failure:"),
    Plant("a join gives its results in the wrong order", "specification", "cek/scheduler/forks.py",
          "[_exit(child).value for child in join.children]", "[_exit(child).value for child in join.children[::-1]]"),
    Plant("`update` is not atomic", "specification", "cek/scheduler/store.py",
          "operation.old is not value", "False"),
    Plant("a missed read: the machine checks writes only against writes", "footprints", "cek/scheduler/footprints.py",
          "(cell.writer, *cell.readers) if access.writes", "(cell.writer,) if access.writes"),
    Plant("the last failure that is held is released first", "specification", "cek/scheduler/forks.py",
          "min(scheduler.failing", "max(scheduler.failing"),
    Plant("reduction releases the last failure that is held", "specification", "calculus/reduction/processes.py",
          "None)][:1]", "None)][-1:]"),
    Plant("a fatal error keeps what the branches wrote", "certificate", "cek/scheduler/state.py",
          "if group and group.overwritten and self.outcome is None:", "if False:"),
    Plant("a failed call costs nothing", "cost-monotonicity", "cek/machine.py",
          "if completion.cost is not FREE:", "if hasattr(completion, 'value'):"),

    Plant("overlap keeps what was done after a call that failed", "overlap", "cek/scheduler/calls.py",
          "scheduler.undo(made.effect.after)", "pass"),
    Plant("overlap changes the world before an earlier call is back", "overlap", "cek/scheduler/calls.py",
          "gate = last if changes_world", "gate = process.world if changes_world"),
    Plant("overlap lets an argument through that did not fit", "overlap", "cek/scheduler/calls.py",
          "(misfit := _misfit(operation))", "(misfit := None)"),
    Plant("overlap sends before an earlier call is back", "overlap", "cek/machine.py",
          "_when_settled(channels.send)", "channels.send"),

    Plant("a missed read: the checker compares only writes", "certificate", "calculus/check/flow/parallel.py",
          '"read": ("write",),\n    "write": ("write", "read"),', '"write": ("write",),'),
    Plant("two senders keep the certificate", "certificate", "calculus/check/flow/parallel.py",
          '"send": ("send", "close"),', '"send": ("close",),'),
    Plant("a missed deadlock: a pool always has a worker", "deadlock-freedom", "calculus/check/flow/acts.py",
          "(min(fewest, most), most)", "(min(max(fewest, 1), most), most)"),
    Plant("a missed deadlock: a handler never runs", "deadlock-freedom", "calculus/check/flow/acts.py",
          "return make(Form.TRY, (body, handler))", "return body"),
    Plant("two readers are refused", "acceptance", "calculus/check/flow/parallel.py",
          '"read": ("write",),', '"read": ("write", "read"),'),
    Plant("the type of a cell is generalised", "type-safety", "calculus/check/inference.py",
          "general = self.is_value(value)", "general = True"),
    Plant("the `else` branch may have any type", "type-safety", "calculus/check/inference.py",
          'self.check(orelse, result, "the other branch is {wanted}", then.span)', "self.infer(orelse)"),
    Plant("substitution forgets the arms of a `select`", "preservation", "calculus/reduction/substitution.py",
          "    if not values:\n", "    if not values or isinstance(term, t.Select):\n"),
    Plant("calling a tool is no effect", "effects", "calculus/check/flow/agents.py",
          'run.touch("tool", declared.place, through=callee.info)', "pass"),
    Plant("a low bound: repairs are not counted", "cost-bound", "calculus/check/flow/agents.py",
          "times(plus(1, uses), plus(1, repairs))", "plus(1, uses)"),
    Plant("a low bound: a long loop loses a turn", "loop-bound", "calculus/check/flow/loops.py",
          "top(turns), excess(turns, 1)", "top(turns), excess(turns, 2)"),
    Plant("a low bound: a list in a range is an item too short", "loop-bound", "calculus/check/flow/typed.py",
          "_collection(item, low, high, size, call)", "_collection(item, low, high - 1, size, call)"),
    Plant("a low bound: the functions deep in a tree are forgotten", "loop-bound", "calculus/check/flow/lattice.py",
          "v.data(value.size, join_all(others))", "v.data(value.size)"),

    Plant("a skipped schedule: a read commutes with a write", "order-reduction", "proofs/explore/moves.py",
          "not (one[1] or other[1])", "not (one[1] and other[1])"),
    Plant("a skipped schedule: `close` does not race with a send", "order-reduction", "proofs/explore/moves.py",
          "case op.Receive() | op.Close():", "case op.Receive():"),
    Plant("a skipped schedule: `select` always takes its first arm", "exploration", "proofs/explore/system.py",
          "if (count := arms(process)) > 1:", "if False:"),
    Plant("a skipped schedule: a name in another branch's hands is overlooked", "order-reduction",
          "proofs/explore/persistent.py", "needed = holders[one]", "needed = ()"),
    Plant("a merged state: what a cell holds is forgotten", "order-reduction", "proofs/explore/states.py",
          "shapes.of(name.value))", "shapes.of(None))"),
    Plant("a skipped answer: a `Bool` is always true", "verdicts", "proofs/explore/answers.py",
          "yield from (True, False)", "yield True"),

    Plant("an answer that the runtime refuses: free text may be blank", "real-stories", "proofs/explore/answers.py",
          "self._leaf(FREE_TEXT, (question,), label)", "self._leaf(s.TEXT, (question,), label)"),
    Plant("a skipped answer: a model never calls a tool that it lacks", "real-answers", "proofs/calls.py",
          '"invalid", "tools"]', '"invalid"]'),
    Plant("a skipped answer: an exit never comes with another call", "real-answers", "proofs/explore/answers.py",
          "if call.tool.run is not None and not call.tool.exits:", "if False:"),
    Plant("a skipped answer: no program reads messages", "real-answers", "proofs/explore/answers.py",
          "is_read = not ask.private and self.clues.reads_messages", "is_read = False"),
    Plant("the runtime drifts: it takes a blank reply", "real-answers", "runtime/policy/replies.py",
          "if call.schema is None and (not text or text.isspace()):", "if False:"),
    Plant("the runtime drifts: it repairs once too often", "real-runs", "runtime/policy/models.py",
          "len(repairs) >= ask.agent.retries", "len(repairs) > ask.agent.retries"),
]
# fmt: on


def run_in_copy(plant: Plant | None, module: str, *arguments: str) -> Any:
    """The JSON that a module prints in a copy of the source. The tests are not copied, and are used in place."""
    with tempfile.TemporaryDirectory() as folder:
        for package in PACKAGES:
            shutil.copytree(ROOT / package, Path(folder, package))
        if plant:
            Path(folder, plant.path).write_text(plant.applied(), encoding="utf-8")
        environment = {**os.environ, "PYTHONPATH": f"{folder}{os.pathsep}{ROOT}"}
        command = [sys.executable, "-m", module, *arguments]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    if not done.stdout:
        raise RuntimeError(done.stderr.decode(errors="replace"))
    return json.loads(done.stdout)


def try_law(law: str, examples: int, plant: Plant | None = None) -> dict[str, Any]:
    """What `lampi laws` says in a copy of the source."""
    report = run_in_copy(plant, "lampi", "laws", law, "--examples", str(examples), "--no-shrink", "--json")
    result: dict[str, Any] = report["laws"][0]
    return result


def main(words: list[str]) -> int:
    plants = [plant for plant in PLANTS if not words or any(word in plant.bug for word in words)]
    needed: dict[str, int] = {}
    missed = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for plant, result in zip(plants, pool.map(lambda one: try_law(one.law, EXAMPLES, one), plants), strict=True):
            if result["verdict"] != "broken":
                missed += 1
                print(f"MISSED  {plant.law:<18} {'':<13} {plant.bug}", flush=True)
                continue
            example = result["examples"] + 1
            needed[plant.law] = max(needed.get(plant.law, 0), example)
            crash = " (by a crash)" if "Traceback" in result["counterexample"] else ""
            print(f"caught  {plant.law:<18} example {example:<5} {plant.bug}{crash}", flush=True)
        broken = [found["name"] for found in pool.map(try_law, needed, needed.values()) if found["verdict"] != "holds"]
    print(f"{len(plants) - missed} of {len(plants)} caught")
    if broken:
        print(f"but with no bug planted, these do not hold either: {', '.join(broken)}")
    return 1 if missed or broken or not plants else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
