"""Whole programs: imports followed, types looked up and scope checked, as one flat list of definitions."""

import os
from collections.abc import Callable, Mapping
from functools import cached_property, partial
from itertools import count

from attrs import define, evolve, field, frozen

from calculus import limits
from calculus.attachments import File
from calculus.builtins import BUILTINS
from calculus.diagnostics import error
from calculus.files import read_source
from calculus.library import PREFIX, Library, standard
from calculus.memo import Memo
from calculus.source import Source, Span
from calculus.syntax import signatures as s
from calculus.syntax import terms as t
from calculus.syntax.embedding import FILE, Fetch, embed
from calculus.syntax.parser import parse
from calculus.syntax.scope import bound_names, check_scope
from calculus.syntax.type_names import TypeNames, in_runs
from calculus.syntax.walk import N, curry, rewrite

Reader = Callable[[str, Span], Source]


@frozen(eq=False, repr=False)
class Program:
    """Each declaration sees the prelude and the declarations before it."""

    declarations: tuple[t.Binding | t.Claim, ...]
    sources: tuple[Source, ...]
    """The user's own files, the one that was loaded first."""
    types: TypeNames = field(factory=TypeNames)
    """The types and constructors that are in scope at its end."""
    library: Library = field(factory=standard)
    modules: tuple[str, ...] = ()
    """Those of the library that it imports, directly or not."""
    renamed: Mapping[str, str] = field(factory=dict)
    """For each name that is in scope at its end, and that linking had to prime, what its definition is now called."""
    files: Mapping[str, File] = field(factory=dict)
    """Those that it names with `file`, by their paths."""

    def __repr__(self) -> str:
        return f"<Program {self.sources[0].name}, {len(self.declarations):,} declarations>"

    @property
    def bindings(self) -> list[t.Binding]:
        return [declaration for declaration in self.declarations if isinstance(declaration, t.Binding)]

    @property
    def claims(self) -> list[t.Claim]:
        return [declaration for declaration in self.declarations if isinstance(declaration, t.Claim)]

    @cached_property
    def main(self) -> t.Binding:
        for binding in reversed(self.bindings):
            if binding.pattern == t.Name("main"):
                return binding
        source = self.sources[0]
        hint = "add `let main = …`, or `let main input = …` to take a text"
        raise error("scope", f"{source.name} has no `main`", Span(source, 0, 0), hint)

    def term(self, input: str | t.Term | None = None) -> t.Term:
        """The whole program as one term: its definitions, then `main`, applied to the input if there is one."""
        return self.around(self.call_of_main(input))

    def call_of_main(self, input: str | t.Term | None) -> t.Term:
        span = self.main.pattern.span
        main = t.Var("main", span=span)
        if input is None:
            return main
        return t.App(main, t.Lit(input, span=span) if isinstance(input, str) else input, span=span)

    def around(self, body: t.Term) -> t.Term:
        """A term in the scope of all the definitions."""
        for declaration in reversed(self.declarations):
            if isinstance(declaration, t.Binding):
                body = t.Let(declaration, body, span=declaration.span)
        return body


def load(
    source: Source | str,
    read: Reader = read_source,
    after: Program | None = None,
    library: Library | None = None,
    fetch: Fetch = File,
) -> Program:
    """Parse and link a program. `read` gets its imports and `fetch` its files. `after` holds a REPL's definitions."""
    if isinstance(source, str):
        source = Source("<source>", source)
    return link(parse(source), source, read, after, library, fetch)


@limits.deep()
def link(
    parsed: t.Term | list[t.Declaration],
    source: Source,
    read: Reader = read_source,
    after: Program | None = None,
    library: Library | None = None,
    fetch: Fetch = File,
) -> Program:
    """`load`, for syntax that is already built. A lone term becomes `main`."""
    library = library or standard()
    linker = _Linker(read, fetch, library, [source])
    scope = _Scope.fresh(library)
    if after:
        linker.declarations += after.declarations
        scope.names |= {name: name for binding in after.bindings for name in bound_names(binding.pattern)}
        scope.types |= after.types
    linker.taken.update(scope.names, scope.types.built_in, [FILE])
    linker.file(parsed, source, scope, [os.path.realpath(source.name)])
    declarations, sources = tuple(linker.declarations), tuple(linker.sources)
    return Program(declarations, sources, scope.types, library, tuple(linker.modules), scope.renamed, linker.files)


def beside(name: str, written: str) -> str:
    """The path that is meant where the file of that name has written one."""
    return os.path.normpath(os.path.join(os.path.dirname(name), written))


@define
class _Scope:
    names: dict[str, str]
    """From a name as one file knows it to its name in the flat program."""
    types: TypeNames
    renamed: dict[str, str] = field(factory=dict)
    """Those of `names` that differ."""
    exports: dict[str, str] = field(factory=dict)

    @staticmethod
    def fresh(library: Library) -> "_Scope":
        return _Scope({name: name for name in (*BUILTINS, *library.prelude)}, library.types())

    def define(self, name: str, flat: str) -> None:
        self.types.define(name)
        self.names[name] = self.exports[name] = self.renamed[name] = flat
        if name == flat:
            del self.renamed[name]


@define
class _Linker:
    """Flattens files, each once. A definition that would hide a name from another file gets a primed name."""

    read: Reader
    fetch: Fetch
    library: Library
    sources: list[Source]
    modules: list[str] = field(factory=list)
    declarations: list[t.Binding | t.Claim] = field(factory=list)
    taken: set[str] = field(factory=set)
    done: dict[str, _Scope] = field(factory=dict)
    files: dict[str, File] = field(factory=dict)

    def file(self, parsed: t.Term | list[t.Declaration], source: Source, scope: _Scope, trail: list[str]) -> None:
        if not isinstance(parsed, list):
            parsed = [t.Binding(t.Name("main", span=parsed.span), parsed, span=parsed.span)]
        imports_to_come = sum(isinstance(declaration, t.Import) for declaration in parsed)
        may_name_files = not source.library and FILE in source.text
        for declaration in in_runs(parsed):
            if isinstance(declaration, list):
                for datatype in scope.types.declare(declaration):
                    self.taken.update(constructor.name for constructor in datatype.constructors)
            elif isinstance(declaration, t.Import):
                imports_to_come -= 1
                imported = self.module(declaration, source, trail)
                for name, flat in imported.exports.items():
                    if name != "main" and not (_is_library(declaration) and name.startswith("_")):
                        scope.define(name, flat)
                scope.types |= imported.types
            else:
                if may_name_files and FILE not in scope.names:
                    declaration = embed(declaration, partial(self.named_file, source))
                self.declare(declaration, scope, imported=len(trail) > 1, hide=len(trail) > 1 or imports_to_come > 0)

    def declare(self, declaration: t.Binding | t.Claim, scope: _Scope, imported: bool, hide: bool) -> None:
        declaration = _CHECKED.get(declaration, partial(_checked, declaration, scope))
        if self.library.is_of_0_1_0:
            declaration = rewrite(declaration, _unchecked)
        if isinstance(declaration, t.Claim):
            if not imported:
                self.declarations.append(_rename(declaration, scope.renamed))
            return
        outer = dict(scope.renamed)
        for name in bound_names(declaration.pattern):
            clash = imported if name == "main" else hide and name in self.taken
            primed = (f"{name}'{number}'" for number in count(1))
            scope.define(name, next(flat for flat in primed if flat not in self.taken) if clash else name)
            self.taken.add(scope.names[name])
        value = _rename(declaration.value, scope.renamed if declaration.recursive else outer)
        self.declarations.append(evolve(declaration, pattern=_rename(declaration.pattern, scope.renamed), value=value))

    def named_file(self, source: Source, written: str, wanted_at: Span) -> File:
        path = beside(source.name, written)
        if path not in self.files:
            self.files[path] = self.fetch(path, wanted_at)
        return self.files[path]

    def module(self, wanted: t.Import, importer: Source, trail: list[str]) -> _Scope:
        if _is_library(wanted):
            source, key = self.library.source(wanted.path, wanted.span), wanted.path
        else:
            path = beside(importer.name, wanted.path)
            source, key = self.read(path, wanted.span), os.path.realpath(path)
        if key in trail:
            cycle = " -> ".join(os.path.basename(step) for step in [*trail[trail.index(key) :], key])
            raise error(
                "scope", f"these files import each other: {cycle}", wanted.span, "move what they share to a third"
            )
        if len(trail) > limits.IMPORT_DEPTH:
            raise error("limit", f"imports are nested more than {limits.IMPORT_DEPTH} deep", wanted.span)
        if not source.library and all(known.name != source.name for known in self.sources):
            self.sources.append(source)
        if key not in self.done:
            self.done[key] = _Scope.fresh(self.library)
            if source.library:
                self.modules.append(key)
            parsed = self.library.declarations(key) if source.library else parse(source)
            self.file(parsed, source, self.done[key], [*trail, key])
        return self.done[key]


def _is_library(wanted: t.Import) -> bool:
    return wanted.path.startswith(PREFIX) and not wanted.path.endswith(".lampi")


_CHECKED = Memo[t.Binding | t.Claim]()


def _checked(declaration: t.Binding | t.Claim, scope: _Scope) -> t.Binding | t.Claim:
    """With its types and constructors looked up, if all of its names are in scope."""
    declaration = scope.types.resolved(declaration)
    if isinstance(declaration, t.Claim):
        check_scope(curry(declaration.params, declaration.body), scope.names, scope.types.in_scope)
    else:
        check_scope(t.Let(declaration, t.Lit(None)), scope.names, scope.types.in_scope)
    return declaration


def _unchecked(part: s.Node) -> s.Node:
    return evolve(part, checked=False) if isinstance(part, t.Tool) else part


def _rename(node: N, names: Mapping[str, str]) -> N:
    """The new names are fresh, so renaming binders along with their uses captures nothing."""

    def rename(part: s.Node) -> s.Node:
        if isinstance(part, t.Var | t.Name) and part.name in names:
            return evolve(part, name=names[part.name])
        if isinstance(part, s.Effect) and part.subject and part.subject in names:
            return evolve(part, subject=names[part.subject])
        return part

    return rewrite(node, rename) if names else node
