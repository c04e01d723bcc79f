"""How far a search goes, and what it starts from."""

from dataclasses import dataclass, field
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.search.exhaustive import Bounds
from thawline.fuzz.search.share import Share, Swept
from thawline.models.anomalies import Signature
from thawline.models.moves import DURABILITIES, Durability

DEFAULT_SECONDS = 30.0


@dataclass(frozen=True)
class Budget:
    seed: int
    seconds: float | None = DEFAULT_SECONDS
    runs: int | None = None
    """Of the search itself. Shrinking comes on top."""
    findings: int | None = None
    durabilities: tuple[Durability, ...] = DURABILITIES
    corpus: Path = Path(".thawline")
    known: frozenset[Signature] = field(default_factory=frozenset)
    cases: tuple[tuple[Path, Case], ...] = ()
    """To replay under this search's plan, before the search unless `cases_last`."""
    cases_last: bool = False
    swept: Swept = field(default_factory=dict)
    share: Share = field(default_factory=Share)
    muted: frozenset[Signature] = frozenset()
    """Reported already, by another part of this search."""
    bounds: Bounds | None = None
    """Enumerate the schedules within these, rather than draw them."""
    is_default: bool = False
    """The user gave no limit, so `seconds` yields to the floor: a slow machine takes longer."""
    sweeps: bool = True
    """Only a benchmark turns the opening and the sweep off, to show what they are worth."""
