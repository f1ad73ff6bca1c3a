"""What the MCP servers of an agent may do and add to a request, as far as the program says. None of them is started."""

from itertools import chain
from math import inf

from calculus.check.flow import values as v
from calculus.check.flow.amounts import Amount, most, times, total
from calculus.check.flow.lattice import items
from calculus.check.flow.operations import count
from calculus.check.flow.typed import OTHER_FIELDS
from calculus.check.flow.values import Kind, Value
from calculus.servers import MAX_BYTES, Some, covers


def listings_size(servers: Value) -> Amount:
    """Of the tools that they declare. A run refuses a server that goes past its `max_bytes`."""
    if servers.amounts:
        return times(items(servers).length, _listing_size(items(servers).item))
    return total(*map(_listing_size, servers.parts))


def only_look(servers: Value) -> bool:
    """Whether the program calls each tool `readonly` that it takes from them."""
    listed = [items(servers).item] if servers.amounts else servers.parts
    for server in chain.from_iterable(map(v.alternatives, listed)):
        settings = _settings(server) or {}
        if not covers(_some(settings.get("readonly"), False), _some(settings.get("only"), True)):
            return False
    return True


def _listing_size(server: Value) -> Amount:
    size: Amount = 0
    for settings in map(_settings, v.alternatives(server)):
        if settings is None:
            return inf
        size = most(size, count(settings["max_bytes"])[1] if "max_bytes" in settings else MAX_BYTES)
    return size


def _settings(server: Value) -> dict[str, Value] | None:
    """None if it is not even known which it has."""
    if server.kind is not Kind.RECORD or OTHER_FIELDS in server.tag:
        return None
    return dict(zip(server.tag, server.parts, strict=True))


def _some(value: Value | None, otherwise: bool) -> Some:
    """`otherwise` is for a choice of tools that is left out, or not known before the run."""
    if value is v.TRUE:
        return True
    if value is None or value.kind is not Kind.LIST or value.amounts:
        return otherwise
    names = [name for part in value.parts if (name := v.exact_text(part)) is not None]
    return tuple(names) if len(names) == len(value.parts) else otherwise
