"""Words for a type error: what was found, what was wanted, and who wanted it."""

from calculus.check.naming import Namer
from calculus.check.types import BOOL, NUMBER, TEXT, Built, Clash, Need, Type, is_built, resolve
from calculus.diagnostics import Diagnostic, Label, LampiError, did_you_mean
from calculus.source import Span
from calculus.syntax.signatures import OPTIONAL

_UNMET = {
    Need.SEQUENCE: "a text or a list",
    Need.EQUALITY: "values that can be compared, and functions cannot",
    Need.ORDER: "values with an order: numbers, texts, booleans, and tuples, lists and variants of those",
}


def quote(span: Span, otherwise: str = "this") -> str:
    """A short piece of source, for a message."""
    text = span.source.text[span.start : min(span.end, span.start + 41)]
    return f"`{text}`" if 0 < len(text) <= 40 and "\n" not in text else otherwise


def mismatch(clash: Clash, found: Type, wanted: Type, place: Span, why: str, demand: Span) -> LampiError:
    """In `why`, `{wanted}` stands for the type and `{who}` for the source of the demand."""
    namer = Namer()
    ours, theirs = namer.show(found), namer.show(wanted)
    reason = why.format(wanted=f"`{theirs}`", who=quote(demand))
    message, hint = f"expected `{theirs}`, but found `{ours}`", _hint(found, wanted, why)
    if clash.row:
        name = clash.missing or clash.surplus
        hint = did_you_mean(name, clash.row.fields)
        message = f"`{namer.show(clash.row)}` has no field `{name}`"
        if clash.surplus:
            message = f"expected `{namer.show(clash.row)}`, but found a record with the field `{name}` too"
    elif clash.culprit:
        who = quote(clash.asked.span) if clash.asked and not clash.asked.text else clash.asked and clash.asked.text
        message = f"found `{namer.show(clash.culprit)}`, but {who} needs {_UNMET[clash.unmet]}"
        demand, reason = clash.asked.span if clash.asked else demand, "needed here"
        hint = "add numbers with `+`, or turn one into a text with `show`" if clash.culprit is NUMBER else ""
    elif clash.circular:
        message = f"`{ours}` would have to be `{theirs}`, and no type can contain itself"
        hint = "for recursion use `let rec` or `Y_n`; `lampi run --untyped` runs terms that have no type"
        hint += "\nfor data that holds itself, declare a `type`, and name it in the pattern: `\\(part : Section). …`"
    elif ours == theirs and not clash.written:
        hint = "two types were declared with the same name"
    elif clash.written:
        hint = f"the annotation promises that this works for any type `{clash.written}`"
    labels = (Label(place, f"this is `{ours}`"), Label(demand, reason))
    return LampiError(Diagnostic("type", f"{message} ({reason})" if _plain(clash) else message, labels, hint))


def _is_optional(type_: Type) -> bool:
    return isinstance(type_, Built) and type_.datatype is OPTIONAL


def _plain(clash: Clash) -> bool:
    return not (clash.row or clash.culprit or clash.circular)


def _hint(found: Type, wanted: Type, why: str) -> str:
    found, wanted = resolve(found), resolve(wanted)
    if is_built(found, "->") and not is_built(wanted, "->"):
        return "if this is a tool, write `offer` before it" if is_built(wanted, "Offer") else "is an argument missing?"
    if is_built(found, "Cell") and not is_built(wanted, "Cell"):
        return "`read` gives what a cell holds"
    if _is_optional(found) != _is_optional(wanted):
        return "write `Some` before it" if _is_optional(wanted) else "it may be `None`: use `case`, or `default`"
    if is_built(wanted, "->"):
        return "is there an argument too many, or a `;` or `,` missing?" if "given" in why else ""
    if wanted is TEXT:
        return "`show` turns any value into a text"
    if wanted is NUMBER and found is TEXT:
        return "join texts with `++`" if why.startswith("`+`") else "`number` reads a number from a text"
    return "only `true` and `false` are conditions; write a comparison" if wanted is BOOL else ""
