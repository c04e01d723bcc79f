"""The orders and reports of a worker whose calls go straight to a saver."""

from dataclasses import dataclass, field

from thawline.models.store.history import Outcome
from thawline.models.store.ops import Op
from thawline.models.values import Json

Versions = dict[str, str | int | float]
Frame = dict[str, Json]
"""The fields of a checkpoint beside its id and its values."""


@dataclass(frozen=True)
class SaverOrder:
    op: Op
    previous: bool = False
    parent_versions: Versions = field(default_factory=dict)
    versions: Versions | None = None
    """For a retry, those of the first attempt."""


@dataclass(frozen=True)
class Sent:
    """What a write hands to the saver."""

    call: int
    tokens: dict[str, str]
    """By the fingerprint of each value."""
    frame: Frame | None = None


@dataclass(frozen=True)
class Replied:
    call: int
    outcome: Outcome
    """With fingerprints where the values are."""
    frames: tuple[Frame, ...] = ()
    """One for each item."""
