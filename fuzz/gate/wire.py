"""What the gate adds to the messages between the driver and a worker."""

from dataclasses import dataclass, field

from thawline.fuzz.worker.protocol import Ready
from thawline.models.store.history import Outcome
from thawline.models.store.ops import Op
from thawline.models.store.scenario import Traits

STORE_HOST = "thawline.fuzz.gate.worker.host:StoreHost"
"""It takes the saver from before an upgrade, if there is one, as its target's `app`."""

YIELDED = "yields an item"
"""The gate at which a list waits for its consumer."""

Versions = dict[str, str | int | float]
Frame = dict[str, object]
"""The fields of a checkpoint beside its id and its values."""


@dataclass(frozen=True)
class Opened(Ready):
    offers: Traits = field(default_factory=Traits)
    saver_class: str = ""
    modes: tuple[bool, ...] = ()
    """The values of `use_async` with which its methods can be called."""
    has_tables: bool = False
    """Its `setup()` made tables in the run's Postgres."""
    guard: str = "none"
    """The fence that its factory puts round it."""


@dataclass(frozen=True)
class Request:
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
