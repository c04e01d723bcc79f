"""What a run shows of the tools of an agent."""

from dataclasses import dataclass
from typing import Literal

from thawline.models.values import Json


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


@dataclass(frozen=True)
class ToolLeft:
    """A tool's body was left."""

    name: str
    how: Literal["returned", "asked", "raised"]
    error: str = ""
    """What it raised, or returned as an error."""
