"""Every builtin by name, and the kernel: the builtins that call functions, written in lampi for both engines."""

from collections.abc import Callable
from functools import cache
from operator import itemgetter

from calculus.program import prelude
from calculus.source import Source
from calculus.syntax import terms as t
from calculus.syntax.parser import parse
from calculus.syntax.scope import bound_names
from cek.engine import agents
from cek.engine.operations import Allocate, Ask, Close, Fork, Invoke, Read, Swap, Take, Write
from cek.values.kinds import Cell, Channel, Primitive, Value, expect, known, number, whole
from cek.values.lists import List
from cek.values.primitives import PURE

_KERNEL = r"""
let rec change (cell, f) = let old = take' cell in if swap' cell (f old) old then () else change (cell, f)

let talk (speaker, history, allowed, private) =
  let outcome use failed text = {user_says text with role: "tool", answers: use.id, failed: failed} in
  let grant use = try outcome use false (show (use' speaker use)) catch e -> outcome use true e.message in
  let refuse use = outcome use true "Not run: no tool calls are left. Answer with what you have." in
  let rec turn (added, left) =
    let reply = ask' speaker (history ++ added) (left > 0) private in
    case (at 0 reply.messages).uses of
      [] -> {answer: reply.answer, messages: added ++ reply.messages},
      uses ->
        let results = map grant (take left uses) ++ map refuse (drop left uses) in
        turn (added ++ reply.messages ++ results, left - length uses)
    end in
  turn ([], allowed)

let consult (speaker, subject, allowed) = (talk (speaker, [user_says (show subject)], allowed, true)).answer

let choose_plainly (f, options, subject) =
  let choice = f subject in
  if any (\option. option == choice) options then choice
  else case filter (\option. signals option choice) options of
    [option] -> option,
    _ -> raise {kind: "invalid", message: f"{choice} is not one of {options}"}
  end

let converse_plainly (f, messages) =
  let answer = f (join "\n\n" (map (\message. message.text) messages)) in
  {answer: answer, messages: [assistant_says (show answer)]}
"""

only = itemgetter(0)


def _pmap(function: Value, items: Value, limit: int | None = None) -> Fork:
    return Fork([(function, item) for item in expect(items, List)], List, limit=limit)


def _timeout(seconds: Value, function: Value) -> Fork:
    return Fork([(function, None)], only, seconds=max(0, min(number(seconds), 10**9)))  # any clock can hold that


_CONTROL: dict[str, tuple[int, Callable[..., Value]]] = {
    "ref": (1, lambda value: Allocate(Cell(value))),
    "read": (1, lambda cell: Read(expect(cell, Cell))),
    "write": (2, lambda cell, value: Write(expect(cell, Cell), value)),
    "update": (2, lambda cell, function: Invoke("change", (expect(cell, Cell), function))),
    "close": (1, lambda channel: Close(expect(channel, Channel))),
    "pmap": (2, _pmap),
    "pmap_limit": (3, lambda limit, function, items: _pmap(function, items, whole(limit, "a limit", 1))),
    "timeout": (2, _timeout),
    "Lam": (1, agents.short_form),
    "choose": (3, agents.choose),
    "converse": (2, agents.converse),
    "offer": (1, agents.offer),
    # The scope check keeps the rest to the kernel.
    "take'": (1, Take),
    "swap'": (3, Swap),
    "ask'": (4, lambda agent, messages, allowed, private: Ask(agent, messages, True, known(allowed), private)),
    "use'": (2, agents.use),
}
BUILTINS = PURE | {name: Primitive(name, function, arity) for name, (arity, function) in _CONTROL.items()}


def definition(name: str) -> t.Binding:
    """A function of the prelude or the kernel."""
    return prelude().get(name) or _kernel()[name]


@cache
def _kernel() -> dict[str, t.Binding]:
    declarations = parse(Source("std/kernel", _KERNEL, library=True))
    assert isinstance(declarations, list)
    return {bound_names(found.pattern)[0]: found for found in declarations if isinstance(found, t.Binding)}


def feed(primitive: Primitive, argument: Value) -> Value:
    """Give a builtin one more argument. With its last it gives a value, an `Operation` or an `Invoke`."""
    arguments = (*primitive.arguments, argument)
    if len(arguments) < primitive.arity:
        return Primitive(primitive.name, primitive.function, primitive.arity, arguments)
    return primitive.function(*arguments)
