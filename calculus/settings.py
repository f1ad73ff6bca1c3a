"""What the settings `effort` and `extra` of an agent may hold.

The scope check applies these rules to what is written out, and the machine to what is computed. The bound of `check`
and the reservations of a run both rest on them: `extra` goes to the provider as it is, so it must not hold a field that
makes a call longer, larger or dearer than lampi counted on.
"""

from collections.abc import Iterator, Mapping

from calculus.diagnostics import did_you_mean

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")

# Fields are named as `_plain` writes them, so one entry covers `max_output_tokens` and `maxOutputTokens`.
_RESERVED = {
    "it sets how much the model writes; use the agent's `max_tokens`": (
        "maxtokens maxcompletiontokens maxoutputtokens maxnewtokens maxgenlen maxtokencount npredict numpredict "
        "n ncmpl bestof candidatecount prediction audio modalities responsemodalities"
    ),
    "it picks the model; use the agent's `model`": "model modelid models fallbacks route",
    "lampi writes the conversation, and counts its size": (
        "messages system systeminstruction instructions input contents prompt previousresponseid conversation thread "
        "cachedcontent contextmanagement compaction resumption"
    ),
    "what a provider's own tools read and charge has no bound; use the agent's `tools`": (
        "tools toolconfig functions mcpservers container plugins websearchoptions searchparameters enablesearch"
    ),
    "lampi reads the reply and its usage as a stream": "stream streamoptions background",
}
_WHY_RESERVED = {field: why for why, fields in _RESERVED.items() for field in fields.split()}
_REPRICING = ("servicetier", "speed", "inferencegeo", "performanceconfig", "cachecontrol", "promptcacheoptions")
_NO_DEARER = ("default", "standard", "standard_only", "flex", "global")
_GROUPS = ("generationconfig", "inferenceconfig", "additionalmodelrequestfields", "options", "parameters", "extrabody")
"""Some providers keep the same fields one level down."""


def effort_problem(effort: str) -> tuple[str, str] | None:
    """What is wrong, and a hint."""
    if effort in EFFORTS:
        return None
    return f"there is no effort `{effort}`", did_you_mean(effort, EFFORTS) or f"choose one of {', '.join(EFFORTS)}"


def extra_problem(extra: Mapping[str, object], priced: bool) -> tuple[str, str] | None:
    """What is wrong, and a hint. `priced` says that the agent states its own price."""
    for name, value in _fields(extra):
        if why := _WHY_RESERVED.get(_plain(name)):
            return f"`extra` cannot set `{name}`", why
        if _plain(name) in _REPRICING and value not in _NO_DEARER and not priced:
            return f"`{name}` in `extra` can change what a token costs", "state the agent's `price` under that setting"
    return None


def _fields(extra: Mapping[str, object]) -> Iterator[tuple[str, object]]:
    for name, value in extra.items():
        yield name, value
        if _plain(name) in _GROUPS and isinstance(value, Mapping):
            yield from _fields(value)


def _plain(name: str) -> str:
    return name.replace("_", "").replace("-", "").lower()
