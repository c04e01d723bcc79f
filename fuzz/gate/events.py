"""What the gate is asked, and what it tells its readers. It prints nothing itself."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.store import DEFAULT_CORPUS
from thawline.fuzz.gate.case import LEVELS, GateCase, Level
from thawline.fuzz.search.events import Conclusion
from thawline.models.anomalies import Finding, Signature

LevelVerdict: TypeAlias = Literal["pass", "fail", "partial", "untested", "absent"]
"""`partial`: what could be tested passed. `absent`: the saver has no ownership."""


@dataclass(frozen=True)
class Brief:
    saver: str
    seed: int
    seconds: float | None = 40.0
    runs: int | None = None
    """Of each level's search. Shrinking comes on top."""
    is_default: bool = False
    """The user gave no limit, so `seconds` yields to each level's minimum of runs."""
    findings_max: int = 1
    previous_saver: str | None = None
    guard: str = "none"
    levels: tuple[Level, ...] = LEVELS
    required: tuple[Level, ...] = ()
    corpus: Path = DEFAULT_CORPUS
    baseline: Mapping[Signature, Path | None] = field(default_factory=dict)


@dataclass(frozen=True)
class Reported:
    level: Level
    case: GateCase | Case
    path: Path
    known: bool

    @property
    def finding(self) -> Finding:
        assert self.case.finding is not None
        return self.case.finding


@dataclass
class LevelResult:
    verdict: LevelVerdict = "untested"
    runs: int = 0
    set_aside: int = 0
    """Failing runs that are LangGraph's doing, and not the saver's."""
    notes: list[str] = field(default_factory=list)
    """What was not tested, and why."""


@dataclass(frozen=True)
class Decision:
    verdict: Conclusion
    reason: str
    brief: Brief
    saver_class: str = ""
    levels: Mapping[Level, LevelResult] = field(default_factory=dict)
    findings: tuple[Reported, ...] = ()
    mended: tuple[Signature, ...] = ()
    calls: Mapping[str, int] = field(default_factory=dict)
    """How often each method returned."""
    runs: int = 0
    distinct_schedules: int = 0
    seconds: float = 0.0
    first_failure_seconds: float | None = None


Tell: TypeAlias = Callable[[Reported], None]
