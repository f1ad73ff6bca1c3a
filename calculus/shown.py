"""One `repr` for the large families of classes. attrs would compile one for each, every time that lampi starts."""

from typing import Any

from attrs import fields


class Shown:
    """A base for attrs classes that say `repr=False`. They are shown as attrs would show them."""

    __slots__ = ()

    def __repr__(self) -> str:
        kind: Any = type(self)
        parts = [f"{field.name}={getattr(self, field.name)!r}" for field in fields(kind) if field.repr]
        return f"{kind.__name__}({', '.join(parts)})"
