"""The calls of one run on a saver, and what they gave."""

from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from thawline.models.store.ops import Op
from thawline.models.values import Json

Status: TypeAlias = Literal["ok", "error", "unknown", "refused", "doubted"]
"""`refused`: the write said that its owner is superseded. `doubted`: a check after it said so."""

Written: TypeAlias = tuple[int, str, str]
"""A task, a channel and a value."""


@dataclass(frozen=True)
class Item:
    """A checkpoint tuple as a saver returned it. An id that nobody put is -1."""

    thread: str
    ns: str
    id: int
    parent: int | None = None
    values: dict[str, str] = field(default_factory=dict)
    metadata: dict[str, Json] = field(default_factory=dict)
    writes: tuple[Written, ...] = ()
    altered: tuple[str, ...] = ()
    """The other fields that differ from what was put."""


@dataclass(frozen=True)
class Delta:
    channel: str
    seed: str | None
    writes: tuple[Written, ...]


@dataclass(frozen=True)
class Outcome:
    status: Status = "ok"
    items: tuple[Item, ...] = ()
    deltas: tuple[Delta, ...] = ()
    remarks: tuple[str, ...] = ()
    """The tables with leftovers, or what a graph should have given and what it gave."""
    error: str = ""
    message: str = ""


@dataclass(frozen=True)
class SaverCall:
    """One operation, the moments between which it ran, and its outcome."""

    op: Op
    began: int
    ended: int
    """Both on one count of the run's events."""
    outcome: Outcome = Outcome()

    def overlaps(self, other: "SaverCall") -> bool:
        return self is not other and self.began < other.ended and other.began < self.ended
