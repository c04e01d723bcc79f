"""What a run shows of the tools of an agent."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from thawline.models.values import Json

LOOPS = "the graph goes round and round with what the stand-in model says"

_ENDINGS = re.compile("done|finish|complete|final|respon|answer", re.IGNORECASE)


_WORDS = re.compile("[A-Z]?[a-z]+")
_READING = (
    *("get", "read", "search", "find", "fetch", "lookup", "retrieve", "describe", "view"),
    *("think", "reflect", "calculate", "calculator", "check"),
)
_SEARCHED = ("web", "internet", "news", "docs", "document", "vector", "semantic")
# Either a second verb follows, or the first means something else, as in `check_out`.
_ACTING = {"and", "or", "then", "in", "out", "off", "mark", "save", "add", "create", "delete"}


_CHANGING = (
    *("add", "approve", "book", "cancel", "charge", "close", "create", "delete", "issue", "pay"),
    *("place", "refund", "remove", "save", "schedule", "send", "submit", "update", "write"),
)


def sounds_like_a_change(name: str) -> bool:
    """Such as `cancel_order`."""
    return any(word.lower() in _CHANGING for word in _WORDS.findall(name)[:1])


def sounds_read_only(name: str) -> bool:
    """Such as `check_calendar` and `WebSearch`, but not `get_or_create_user`."""
    words = [word.lower() for word in _WORDS.findall(name)] or [""]
    is_listing = words[0] == "list" and words[-1].endswith("s")  # But not an item for sale.
    is_search = words[0] in _SEARCHED and words[1:] == ["search"]
    return (words[0] in _READING or is_listing or is_search) and _ACTING.isdisjoint(words)


@dataclass(frozen=True)
class Bound:
    """A tool as a model is told of it."""

    name: str
    schema: Json
    has_body: bool
    """False for a mere schema, such as that of a structured reply."""
    description: str


@dataclass(frozen=True)
class ToolsOffered:
    """The stand-in model was called with these tools."""

    tools: tuple[Bound, ...]
    is_forced: bool
    is_scripted: bool
    chosen: str | None
    reply: Bound | None = None
    """The schema of the structured reply that it gave."""
    step: int = 0
    addressed: str = ""
    """The node or the schema by which `--replies` gave this reply."""


@dataclass(frozen=True)
class ToolLeft:
    """A tool's body was left."""

    name: str
    how: Literal["returned", "asked", "raised"]
    error: str = ""
    """What it raised, or returned as an error."""


def ending_tool(tools: Sequence[Bound]) -> Bound:
    """The one with which a model that must call some tool is likeliest to end its turn."""
    return max(
        reversed(tools), key=lambda one: (not one.has_body) + 2 * bool(_ENDINGS.search(one.name))
    )
