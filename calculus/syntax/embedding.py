"""Replacing each `file "path"` by the file, when a program is loaded.

`file` is no function and no keyword. It has this meaning only where the program has not defined the name, and only
before a text that is written out. So all that a program can ever read is known before it runs.
"""

from collections.abc import Callable
from typing import TypeAlias, TypeVar, cast

from attrs import evolve

from calculus.attachments import File
from calculus.diagnostics import error
from calculus.source import Span
from calculus.syntax import terms as t
from calculus.syntax.walk import binders, children, rebuild, subterms

FILE = "file"
Fetch: TypeAlias = Callable[[str, Span], File]
"""Gives the file at a path."""
Declared = TypeVar("Declared", bound=t.Binding | t.Claim)


def embed(declaration: Declared, fetch: Fetch) -> Declared:
    """For a declaration around which `file` is not defined."""
    return cast(Declared, _declaration(declaration, fetch))


def _declaration(declaration: t.Binding | t.Claim, fetch: Fetch) -> t.Binding | t.Claim:
    if isinstance(declaration, t.Claim):
        keep = any(map(_hides, declaration.params)) or not _mentions(declaration.body)
        return declaration if keep else evolve(declaration, body=_term(declaration.body, fetch))
    keep = (declaration.recursive and _hides(declaration.pattern)) or not _mentions(declaration.value)
    return declaration if keep else evolve(declaration, value=_term(declaration.value, fetch))


def _hides(pattern: t.Pattern | None) -> bool:
    return pattern is not None and any(binder.name == FILE for binder in binders(pattern))


def _mentions(term: t.Term) -> bool:
    return any(type(part) is t.Var and part.name == FILE for part in subterms(term))


def _term(term: t.Term, fetch: Fetch) -> t.Term:
    match term:
        case t.App(t.Var("file"), t.Lit(str(path))):
            return t.Lit(fetch(path, term.span), span=term.span)
        case t.Var("file"):
            hint = 'write `file "a.pdf"`; any other file comes from the input, as with `--attach`, or from a tool'
            raise error("scope", "`file` takes only a path that is written out", term.span, hint)
    parts = [(pattern, child if _hides(pattern) else _term(child, fetch)) for pattern, child in children(term)]
    embedded = rebuild(term, parts)
    if isinstance(embedded, t.Agent | t.Tool):
        return evolve(embedded, fields=tuple([(name, _setting(name, value)) for name, value in embedded.fields]))
    return embedded


def _setting(name: str, value: t.Term) -> t.Term:
    """`system: file "prompt.md"` stands for what the file holds."""
    if name not in ("system", "description") or not (isinstance(value, t.Lit) and isinstance(value.value, File)):
        return value
    if value.value.text is None:
        hint = "put an image or a PDF in the agent's argument"
        raise error("type", f"`{name}` takes a text, and {value.value.name} is no text file", value.span, hint)
    return t.Lit(value.value.text, span=value.span)
