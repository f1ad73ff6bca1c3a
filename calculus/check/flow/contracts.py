"""Effect annotations. An annotated function is wrapped, and each call of it is held to what the annotation allows."""

from collections import Counter
from functools import cache

from attrs import frozen

from calculus.check.annotations import annotated_parts, effects_in, has_effects
from calculus.check.flow import values as v
from calculus.check.flow.heap import out_of_loops
from calculus.check.flow.lattice import field, join_all
from calculus.check.flow.run import Request, Run
from calculus.check.flow.usage import ARGUMENT, MODELS, WORLD, Access, Footprint, Place, Touch
from calculus.check.flow.values import FUNCTIONS, NOTHING, UNKNOWN, Kind, Value, alternatives
from calculus.diagnostics import Diagnostic, Label
from calculus.syntax import signatures as s
from calculus.syntax.datatypes import cases, expansion, is_alias
from calculus.syntax.terms import Name

_TRIALS = 8  # of one annotation, on the different functions that it is put on
_HOLDERS = (Kind.UNION, Kind.LIST, Kind.GUARDED)


@frozen(eq=False)
class Contract:
    arrow: s.Arrow


class Contracts:
    """Those of one study."""

    def __init__(self) -> None:
        self._of: dict[int, Contract] = {}
        self._held: dict[Place, dict[int, tuple[s.Signature, Value]]] = {}
        """The annotations on what each cell or channel holds."""
        self._tried: Counter[Contract] = Counter()
        self.to_try: dict[Value, None] = {}

    def start_pass(self) -> None:
        self._tried.clear()
        self.to_try.clear()

    def guard(self, run: Run, value: Value, signature: s.Signature, names: Value) -> Value:
        """Wrap the functions in a value. `names` is a record of what the annotation's effects refer to."""
        if not has_effects(signature):
            return value
        return join_all([self._guard(run, one, signature, names) for one in alternatives(value)])

    def _guard(self, run: Run, value: Value, signature: s.Signature, names: Value) -> Value:
        match signature:
            case s.Arrow() if value.kind in FUNCTIONS or value is UNKNOWN:
                contract = self._of.setdefault(id(signature), Contract(signature))
                if value.tag is contract and value.parts[1] is names:
                    return value
                guarded = v.make(Kind.GUARDED, contract, [value, names])
                if self._tried[contract] < _TRIALS and (trial := out_of_loops(guarded)) not in self.to_try:
                    self._tried[contract] += 1
                    self.to_try[trial] = None
                return guarded
            case s.TupleOf(items) if value.kind is Kind.TUPLE and value.tag == len(items):
                signatures: list[s.Signature | None] = list(items)
            case s.RecordOf(fields) if value.kind is Kind.RECORD:
                signatures = [dict(fields).get(name) for name in value.tag]
            case s.ListOf(item) if value.kind is Kind.LIST:
                signatures = [item] * len(value.parts)
            case s.Ranged(item) | s.Described(item):
                return self.guard(run, value, item, names)
            case s.Instance(s.MAP, [item]):
                return self.guard(run, value, s.ListOf(s.TupleOf((s.TEXT, item))), names)
            case s.Instance() if is_alias(signature):
                return self.guard(run, value, expansion(signature), names)
            case s.Instance(datatype) if value.kind is Kind.VARIANT and value.tag.datatype is datatype:
                signatures = [cases(signature)[value.tag]] * len(value.parts)
            case _ if value.kind is Kind.DATA:  # any function inside it may be the one that an annotation is about
                [others] = value.parts
                for part in annotated_parts(signature):
                    if isinstance(part, s.Arrow | s.CellOf | s.ChanOf):
                        others = self.guard(run, others, part, names)
                return v.make(Kind.DATA, value.tag, [others], amounts=value.amounts)
            case s.CellOf(item) | s.ChanOf(item) if value.kind is Kind.PLACE:
                self.hold(value.tag, item, names)
                run.store([value.tag], self.stored(run, [value.tag], run.load([value.tag])))
                return value
            case _:
                return value
        pairs = zip(value.parts, signatures, strict=True)
        parts = [self.guard(run, part, inner, names) if inner else part for part, inner in pairs]
        return v.make(value.kind, value.tag, parts, value.info, value.amounts)

    def hold(self, place: Place, signature: s.Signature, names: Value) -> None:
        self._held.setdefault(place, {})[id(signature)] = signature, out_of_loops(names)

    def stored(self, run: Run, places: list[Place], value: Value) -> Value:
        """A value on its way into a cell or a channel."""
        for place in places:
            for signature, names in list(self._held.get(place, {}).values()):
                value = self.guard(run, value, signature, names)
        return value

    def call(self, run: Run, guarded: Value, argument: Value, request: Request | None) -> Value:
        arrow, (function, names) = guarded.tag.arrow, guarded.parts
        function, names = _named_again(function, names)
        subjects = {effect.subject for effects in effects_in(arrow) for effect in effects}
        if function.kind is Kind.CLOSURE and isinstance(param := function.tag.param, Name) and param.name in subjects:
            argument = named(argument)
            names = v.record({**dict(zip(names.tag, names.parts, strict=True)), param.name: argument})
        argument = self.guard(run, argument, arrow.argument, names)
        result, usage = run.measure(lambda: run.call(function, argument, 0, request))
        if function is UNKNOWN:
            _assume(run, arrow, names)
        elif arrow.effects is not None:
            _enforce(run, arrow, names, usage.footprint, [function, argument], result)
        run.usage.add(usage)
        return self.guard(run, result, arrow.result, names)


def _enforce(run: Run, arrow: s.Arrow, names: Value, footprint: Footprint, given: list[Value], result: Value) -> None:
    """A function may do as it likes with the cells and channels that it makes for itself."""
    run.spend(len(footprint))
    extra = {
        touch: access
        for touch, access in footprint.items()
        if touch.place is not WORLD and not any(_allows(effect, touch, access, names) for effect in arrow.effects or ())
    }
    private = run.private(extra, given)
    gone = private and private & run.private(extra, [result])
    for touch, access in extra.items():
        if touch.place not in private:
            run.found.errors[_broken(arrow, touch, Label(access.span, f"`{touch.effect}` happens here"))] = None
        elif touch.place in gone:
            del footprint[touch]


def named(value: Value) -> Value:
    """A value that gets a name which some effect mentions. If it may be one of several, a binding says which."""
    candidates = _candidates(value)
    if all(candidates.values()):
        return value
    return v.bound_by(object(), value, lambda part: part in candidates or part.kind in _HOLDERS)


def _named_again(function: Value, names: Value) -> tuple[Value, Value]:
    """A function loses its bindings when it is stored, or joined with another. It still captures the same names."""
    old = dict(zip(names.tag, names.parts, strict=True))
    new = {name: named(value) for name, value in old.items()}

    @cache
    def visit(part: Value) -> Value:
        if not (part.depth and part.worldly):
            return part
        captures = part.tag.captures if part.kind is Kind.CLOSURE else [""] * len(part.parts)
        pairs = zip(captures, part.parts, strict=True)
        parts = [new[name] if old.get(name) is inner else visit(inner) for name, inner in pairs]
        return v.make(part.kind, part.tag, parts, part.info, part.amounts)

    return (function, names) if new == old else (visit(function), v.record(new))


def _candidates(whole: Value) -> dict[Value, bool]:
    """The cells, channels, tools or agents that a name may stand for, and for each whether it surely does."""
    todo, found = [(whole, True)], dict[Value, bool]()
    while todo:
        value, sure = todo.pop()
        if value.kind in v.NAMED:
            found[value] = found.get(value) or (sure and not _place(value).many)
        elif value.kind in _HOLDERS:
            parts = value.parts[:1] if value.kind is Kind.GUARDED else value.parts
            todo += [(part, sure and value.kind is not Kind.UNION and not value.amounts) for part in parts]
    return found


def _place(value: Value) -> Place:
    """An agent's stands for its MCP servers."""
    place: Place = value.tag if value.kind is Kind.PLACE else value.tag.place
    return place


def _allows(effect: s.Effect, touch: Touch, access: Access, names: Value) -> bool:
    if effect.action != touch.effect.split()[0]:
        return False
    if touch.place in (MODELS, ARGUMENT):
        return True
    if (subject := field(names, effect.subject or "")) is NOTHING:
        return effect.subject == touch.place.name
    candidates = [(one, sure) for one, sure in _candidates(subject).items() if _place(one) is touch.place]
    return any(sure or (one.info and one.info[-1] in access.through) for one, sure in candidates)


def _assume(run: Run, arrow: s.Arrow, names: Value) -> None:
    """An unknown function does all that its annotation allows."""
    for effect in arrow.effects or ():
        candidates = _candidates(field(names, effect.subject or ""))
        for one in candidates:
            run.touch(effect.action, _place(one), through=one.info)
        if not candidates:
            run.touch(effect.action, MODELS if effect.action == "llm" else ARGUMENT)


def _broken(arrow: s.Arrow, touch: Touch, offence: Label) -> Diagnostic:
    allowed = [" ".join(filter(None, (effect.action, effect.subject))) for effect in arrow.effects or ()]
    promise = f"this allows only `{', '.join(allowed)}`" if allowed else "this says that it is pure"
    hint = f"write `! {{{', '.join([*allowed, touch.effect])}}}`, or leave the effects to be inferred"
    message = f"this function has the effect `{touch.effect}`, which its annotation does not allow"
    return Diagnostic("effect", message, (offence, Label(arrow.span, promise)), hint)
