"""What `check` returns."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal


@dataclass(frozen=True)
class Finding:
    """One bug, shrunk."""

    anomaly: str
    moves: int
    faults: tuple[str, ...]
    case: Path
    story: str
    """The failure report, as the command prints it."""
    known: bool = False
    """It is in the baseline, and does not fail the run."""


@dataclass(frozen=True)
class Report:
    """The verdict of a search or of one schedule, with its findings."""

    verdict: Literal["pass", "fail", "inconclusive"]
    reason: str
    """Why it is inconclusive."""
    seed: int | None
    runs: int
    distinct_schedules: int
    findings: tuple[Finding, ...]
    notes: tuple[str, ...] = ()
    untested: tuple[str, ...] = ()
    """What the search did not get to, each with why."""
    inferred: tuple[dict[str, Any], ...] = ()
    """For each graph, the settings that were filled in, as `[tool.thawline]` would have them."""

    def __str__(self) -> str:
        seed = "" if self.seed is None else f", seed {self.seed}"
        summary = f"{self.verdict.upper()} after {self.runs} run(s){seed}"
        parts = [finding.story for finding in self.findings if not finding.known]
        parts += [f"inferred: {settings}" for settings in self.inferred]
        parts += [f"note: {note}" for note in self.notes]
        parts += [f"untested: {one}" for one in self.untested]
        return "\n\n".join([*parts, f"{summary}: {self.reason}" if self.reason else summary])

    def assert_passed(self) -> None:
        """Raises `AssertionError` with the stories. An inconclusive report is no pass."""
        __tracebackhide__ = True
        if self.verdict != "pass":
            raise AssertionError(f"\n{self}")
