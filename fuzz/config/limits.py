"""How far a search goes."""

from dataclasses import dataclass, field
from pathlib import Path

from thawline.fuzz.config.shard import Shard
from thawline.models.anomalies import Signature
from thawline.models.faults import Fault
from thawline.models.moves import DURABILITIES, Durability

DEFAULT_SECONDS = 30.0
DEFAULT_SECONDS_FOR_SAVER = 40.0
DEFAULT_CORPUS = Path(".thawline")


@dataclass(frozen=True)
class Bounds:
    """The limits of `--exhaustive`."""

    callers: int = 2
    """Calls in flight at once, each in a process of its own."""
    calls: int | None = None
    """Those that the search makes; the ending's come on top. None is one more than serial."""
    faults: int = 1
    """Moves that need a fault other than `overlap`."""
    preemptions: int = 2

    def allow(self, fault: Fault) -> bool:
        return self.callers > 1 and self.preemptions > 0 if fault == "overlap" else self.faults > 0

    def __str__(self) -> str:
        return ",".join(f"{name}={value}" for name, value in vars(self).items())


@dataclass(frozen=True)
class Limits:
    """The seed, the time and the runs of a search, and the findings that it knows already."""

    seed: int
    seconds: float | None = DEFAULT_SECONDS
    runs: int | None = None
    """Of the search itself, or of each level for a saver. Shrinking comes on top."""
    findings: int | None = None
    durabilities: tuple[Durability, ...] = DURABILITIES
    corpus: Path = DEFAULT_CORPUS
    known: frozenset[Signature] = frozenset()
    """The findings of the baseline."""
    cases_last: bool = False
    """Replay old cases after the search, so that its course does not depend on them."""
    shard: Shard = field(default_factory=Shard)
    muted: frozenset[Signature] = frozenset()
    """Reported already, by another part of this search."""
    bounds: Bounds | None = None
    """Enumerate the schedules within these, rather than draw them."""
    is_default: bool = False
    """The user gave no limit, so `seconds` yields to the floor: a slow machine takes longer."""
