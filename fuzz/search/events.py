"""What a search or a replay tells its readers. The engine itself prints nothing."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, TypeAlias

from thawline.fuzz.cases.case import Case
from thawline.fuzz.search.coverage import Coverage
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.share import Swept
from thawline.models.anomalies import Signature

Conclusion: TypeAlias = Literal["pass", "fail", "inconclusive"]
EXIT_CODES: dict[Conclusion, int] = {"pass": 0, "fail": 1, "inconclusive": 3}


@dataclass(frozen=True)
class SearchStarted:
    plan: Plan
    seed: int
    seconds: float | None
    runs: int | None


@dataclass(frozen=True)
class Advanced:
    runs: int
    distinct_schedules: int
    seconds: float
    findings: int
    shrinking: Signature | None
    fingerprints: tuple[bytes, ...] = ()
    """Of the runs since the last such event."""
    first_runs: int = 0
    """How many undisturbed runs there have been, while those are all that runs."""


@dataclass(frozen=True)
class Found:
    """A finding, shrunk and replayed once more."""

    case: Case
    path: Path
    known: bool = False
    seconds: float = 0.0
    """Into the search, when it was shrunk."""
    again: bool = False
    """Another job has reported this finding already, with a larger case."""

    @property
    def signature(self) -> Signature:
        assert self.case.finding is not None
        return self.case.finding.signature


@dataclass(frozen=True)
class Replayed:
    path: Path
    recorded: Case
    result: Literal["reproduced", "fixed", "passed", "diverged", "skipped"]
    match: str
    """How the moves were matched, or why the case was skipped."""
    now: Case | None = None
    known: bool = False
    """Its recorded finding is in the baseline."""

    @property
    def as_recorded(self) -> bool:
        return self.result == ("reproduced" if self.recorded.verdict == "fail" else "passed")


@dataclass(frozen=True)
class Notice:
    text: str


@dataclass(frozen=True)
class Finished:
    verdict: Conclusion
    reason: str = ""
    """Why it is inconclusive, or why it ended before its budget did."""
    seed: int | None = None
    runs: int = 0
    distinct_schedules: int = 0
    seconds: float = 0.0
    first_failure_seconds: float | None = None
    findings: tuple[Found, ...] = ()
    replays: tuple[Replayed, ...] = ()
    coverage: Coverage | None = None
    unknowns: Mapping[str, int] = field(default_factory=dict)
    """In how many runs some check could not judge, by reason."""
    distinct_programs: int = 0
    """Of the app `generated`, those that shrinking tried included."""
    progress: tuple[tuple[float, int, int], ...] = ()
    """Seconds, distinct schedules and findings, at some moments of the search."""
    shard: str | None = None
    fingerprints: frozenset[bytes] = frozenset()
    """Of the distinct schedules, so that those of several jobs can be counted together."""
    swept: Swept = field(default_factory=dict)
    doubt: str = ""
    """What makes it inconclusive whatever the other parts of the search cover."""
    interrupted: bool = False
    exhausted: bool = False
    """Every schedule within the bounds of `--exhaustive` was covered."""

    @property
    def gone(self) -> list[Signature]:
        """The known findings whose cases no longer fail, and that the search did not meet."""
        replayed = [(one, one.recorded.finding) for one in self.replays if one.known]
        fixed = {f.signature for one, f in replayed if f and one.result == "fixed"}
        return sorted(fixed - {found.signature for found in self.findings})


SearchEvent: TypeAlias = SearchStarted | Advanced | Found | Replayed | Notice | Finished
Emit: TypeAlias = Callable[[SearchEvent], None]
