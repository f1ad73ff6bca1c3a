"""The code that ships with lampi and is written in lampi: the prelude, the kernel, and the modules to import.

A recorded run keeps the library that it began with, so that it asks the same again after an upgrade. That is why a
library is a value, and not only the folder `std`.
"""

import re
from collections.abc import Iterable, Iterator, Mapping
from functools import cache, cached_property, lru_cache
from pathlib import Path

from calculus.diagnostics import did_you_mean, error
from calculus.source import NOWHERE, Source, Span
from calculus.syntax import terms as t
from calculus.syntax.parser import parse, parse_binding
from calculus.syntax.type_names import TypeNames

PREFIX = "std/"
"""How the name of a module starts, as in `import "std/chat"`."""
PRELUDE, KERNEL = "std/prelude", "std/kernel"
_DEFINED = re.compile(r"^(?:let rec|let|tool) (\w+)", re.MULTILINE)


class _Definitions(Mapping[str, t.Binding]):
    """Those of a module that has nothing else. Each is parsed when it is first used, so that start-up stays quick."""

    def __init__(self, source: Source, types: TypeNames) -> None:
        self._types = types
        found = list(_DEFINED.finditer(source.text))
        ends = [*[following.start() for following in found[1:]], len(source.text)]
        self._places = {one[1]: Span(source, one.start(), end) for one, end in zip(found, ends, strict=True)}
        self._parsed: dict[str, t.Binding] = {}

    def __getitem__(self, name: str) -> t.Binding:
        if name not in self._parsed:
            self._parsed.setdefault(name, self._types.resolved(parse_binding(self._places[name])))
        return self._parsed[name]

    def __contains__(self, name: object) -> bool:
        return name in self._places

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


class Library:
    def __init__(self, texts: Mapping[str, str]) -> None:
        """From the name of each module to its source."""
        self._sources = {name: Source(name, text, library=True) for name, text in texts.items()}
        self._parsed: dict[str, list[t.Declaration]] = {}

    def source(self, name: str, wanted_at: Span = NOWHERE) -> Source:
        """Of a module that a program may import."""
        modules = self._sources.keys() - {KERNEL}
        if name not in modules:
            raise error("scope", f"the standard library has no `{name}`", wanted_at, did_you_mean(name, modules))
        return self._sources[name]

    def declarations(self, name: str) -> list[t.Declaration]:
        if name not in self._parsed:
            parsed = parse(self._sources[name])
            assert isinstance(parsed, list)
            self._parsed[name] = parsed
        return self._parsed[name]

    def texts(self, modules: Iterable[str]) -> dict[str, str]:
        """All that a program with these imports needs. `library_of` is the way back."""
        return {name: self._sources[name].text for name in (PRELUDE, KERNEL, *modules)}

    def has(self, name: str, text: str) -> bool:
        return name in self._sources and self._sources[name].text == text

    @cached_property
    def is_of_0_1_0(self) -> bool:
        """Its programs had no constructors in scope, and their tools took any argument."""
        return "\nlet at_most " not in self._sources[PRELUDE].text

    def types(self) -> TypeNames:
        """Those that a file starts with."""
        return TypeNames(built_in={}) if self.is_of_0_1_0 else TypeNames()

    @cached_property
    def prelude(self) -> Mapping[str, t.Binding]:
        """Every definition is a function, and has a name that no other has."""
        return _Definitions(self._sources[PRELUDE], self.types())

    @cached_property
    def kernel(self) -> Mapping[str, t.Binding]:
        """The bodies of the builtins that call functions. No program can name them."""
        return _Definitions(self._sources[KERNEL], self.types())

    @cached_property
    def homes(self) -> dict[str, str]:
        """The module that defines each name, found without parsing them all."""
        return {name: module for module, source in self._sources.items() for name in _DEFINED.findall(source.text)}

    def definition(self, name: str) -> t.Binding:
        """A function of the prelude or the kernel."""
        return self.prelude.get(name) or self.kernel[name]


def name_at(place: Span) -> str:
    """Of the library's definition that a place lies in."""
    return str(_DEFINED.findall(place.source.text, 0, place.start)[-1])


def read_modules(folder: Path) -> dict[str, str]:
    return {PREFIX + path.stem: path.read_text(encoding="utf-8") for path in sorted(folder.glob("*.lampi"))}


@cache
def standard() -> Library:
    """The library of this version of lampi."""
    return Library(read_modules(Path(__file__).with_name("std")))


def prelude() -> Mapping[str, t.Binding]:
    return standard().prelude


def library_of(texts: Mapping[str, str]) -> Library:
    """The library that has these modules. Equal ones are one object, so what is staged for it is kept."""
    if all(standard().has(name, text) for name, text in texts.items()):
        return standard()
    return _earlier(frozenset(texts.items()))


@lru_cache(maxsize=8)
def _earlier(modules: frozenset[tuple[str, str]]) -> Library:
    return Library(dict(modules))
