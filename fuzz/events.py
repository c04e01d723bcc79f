"""What a search or a replay tells its readers, of a graph or of a saver. It prints nothing."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Literal, TypeAlias

from thawline.fuzz.cases.case import Case
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.protocol.codec import ByType
from thawline.models.anomalies import Signature
from thawline.models.values import Json

Verdict: TypeAlias = Literal["pass", "fail", "inconclusive"]
EXIT_CODES: dict[Verdict, int] = {"pass": 0, "fail": 1, "inconclusive": 3}
INTERRUPTED = "interrupted before the search ended"
OWN_FAULT = "thawline itself failed, which says nothing of the target"


@dataclass(frozen=True)
class SearchStarted:
    """The first event of a search."""

    plan: Annotated[Plan | SaverPlan, ByType]
    seed: int
    seconds: float | None
    runs: int | None


@dataclass(frozen=True)
class Advanced:
    """One more run has been made."""

    runs: int
    distinct_schedules: int
    seconds: float
    findings: int
    shrinking: Signature | None
    fingerprints: tuple[int, ...] = ()
    """Of the runs since the last such event."""
    first_runs: int = 0
    """How many undisturbed runs there have been, while those are all that runs."""
    race_marks: tuple[int, ...] = ()
    """Those that are new since the last such event."""


@dataclass(frozen=True)
class Found:
    """A finding, shrunk and replayed once more."""

    case: Case
    path: Path
    known: bool = False
    seconds: float = 0.0
    """Into the search, when it was shrunk."""
    consequence_of: Signature | None = None
    """The finding whose story is this one's too."""
    again: bool = False
    """Another job has reported this finding already, with a larger case."""

    @property
    def signature(self) -> Signature:
        assert self.case.finding is not None
        return self.case.finding.signature


@dataclass(frozen=True)
class Replayed:
    """A stored case has been run again."""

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
class Inferred:
    """The settings that the user left out, as `[tool.thawline]` would have them."""

    settings: dict[str, Json]


@dataclass(frozen=True)
class Notice:
    """A remark that is no finding."""

    text: str


@dataclass(frozen=True)
class Finished:
    """The last event, with all that a report needs."""

    verdict: Verdict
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
    """Of a search on a graph."""
    levels: SaverCoverage | None = None
    """Of a search on a saver."""
    unknowns: Mapping[str, int] = field(default_factory=dict)
    """In how many runs some check could not judge, by reason."""
    distinct_programs: int = 0
    """Of the app `generated`, those that shrinking tried included."""
    progress: tuple[tuple[float, int, int], ...] = ()
    """Seconds, distinct schedules and findings, at some moments of the search."""
    race_progress: tuple[tuple[float, int, int], ...] = ()
    """Seconds, races known and races tried, at the same moments."""
    shard: str | None = None
    fingerprints: frozenset[int] = frozenset()
    """Of the distinct schedules, so that those of several jobs can be counted together."""
    doubt: str = ""
    """What makes it inconclusive whatever the other parts of the search cover."""
    interrupted: bool = False
    exhausted: bool = False
    """Every schedule within the bounds of `--exhaustive` was covered."""

    @property
    def is_search(self) -> bool:
        return bool(self.coverage or self.levels)

    @property
    def gone(self) -> list[Signature]:
        """The known findings whose cases no longer fail, and that the search did not meet."""
        replayed = [(one, one.recorded.finding) for one in self.replays if one.known]
        fixed = {f.signature for one, f in replayed if f and one.result == "fixed"}
        if self.levels:
            is_whole = not (self.reason or self.levels.has_enough)
            fixed |= self.levels.replayed | (self.levels.without_case if is_whole else set())
        return sorted(fixed - {found.signature for found in self.findings})


SearchEvent: TypeAlias = SearchStarted | Advanced | Found | Replayed | Inferred | Notice | Finished
Emit: TypeAlias = Callable[[SearchEvent], None]


def verdict_of(findings: Iterable[Found], doubt: str | None) -> Verdict:
    """A new finding stands, whatever was left untested."""
    if any(not found.known for found in findings):
        return "fail"
    return "inconclusive" if doubt else "pass"
