"""The coverage of a search on a saver, level by level."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

from thawline.fuzz.config.plan import LEVELS, Level, SaverPlan
from thawline.models.anomalies import Signature

LevelVerdict: TypeAlias = Literal["pass", "fail", "partial", "untested", "absent"]
"""`partial`: what could be tested passed. `absent`: the saver has no ownership."""

# Below these, the likeliest scenarios of a level have not all been tried, and nothing passes.
RUNS_MIN: dict[Level, int] = {
    "store": 20,
    "concurrency": 60,
    "crashes": 30,
    "graphs": 20,
    "upgrade": 3,
    "ownership": 0,
}


_NEEDED_METHODS = ("put", "put_writes", "get_tuple", "list")
_NO_TIME = "no time"


@dataclass
class LevelResult:
    """What the runs of one level came to."""

    runs: int = 0
    deepest: int = 0
    """The most runs that one job made. Jobs all begin with the same scenarios."""
    failure: Literal["", "fail", "absent"] = ""
    set_aside: int = 0
    """Failing runs that are LangGraph's doing, and not the saver's."""
    notes: list[str] = field(default_factory=list)
    """What was not tested, and why."""


@dataclass
class SaverCoverage:
    """How far each level was tested."""

    plan: SaverPlan
    saver_class: str = ""
    results: dict[Level, LevelResult] = field(
        default_factory=lambda: {level: LevelResult() for level in LEVELS}
    )
    calls: dict[str, int] = field(default_factory=dict)
    """How often each method returned."""
    has_enough: bool = False
    """The search ended because it had as many findings as were asked for."""
    replayed: set[Signature] = field(default_factory=set)
    """The findings of the baseline whose cases ran."""
    without_case: set[Signature] = field(default_factory=set)
    """Those that have none. Only a whole search says anything of them."""

    def judged(self, level: Level) -> tuple[LevelVerdict, list[str]]:
        """With what was not tested, and why."""
        result = self.results[level]
        left_out = "found at another level" if result.failure else "--levels leaves it out"
        notes = [*result.notes] if level in self.plan.levels else [left_out]
        if result.failure:
            return result.failure, notes
        if self._is_short(level) and not self.has_enough:
            notes.append(f"it needs {RUNS_MIN[level]} runs")
        if result.runs and not (notes or self.has_enough):
            return "pass", notes
        notes = notes or [
            "a finding ended the search (see --max-findings)" if self.has_enough else _NO_TIME
        ]
        return "partial" if result.runs else "untested", notes

    def _is_short(self, level: Level) -> bool:
        return 0 < self.results[level].deepest < RUNS_MIN[level]

    def merge(self, other: "SaverCoverage") -> None:
        for level, theirs in other.results.items():
            ours = self.results[level]
            self.results[level] = LevelResult(
                ours.runs + theirs.runs,
                max(ours.deepest, theirs.deepest),
                ours.failure or theirs.failure,
                ours.set_aside + theirs.set_aside,
                list(dict.fromkeys(ours.notes + theirs.notes)),
            )
        self.saver_class = self.saver_class or other.saver_class
        self.calls = dict(Counter(self.calls) + Counter(other.calls))
        self.has_enough |= other.has_enough
        self.replayed |= other.replayed
        self.without_case |= other.without_case

    def why_no_pass(self) -> str | None:
        for level in self.plan.required:
            verdict, notes = self.judged(level)
            if verdict in ("partial", "untested"):
                return f"the level {level} is required, and {'; '.join(notes)}"
        for level in self.plan.levels:
            if self.judged(level)[1] == [_NO_TIME]:
                return f"time ran out before the level {level} was tested"
        for level in filter(self._is_short, LEVELS):
            return (
                f"the level {level} had {self.results[level].deepest} of the {RUNS_MIN[level]}"
                " runs that it needs: allow more --time or --runs, or give neither"
            )
        if not any(result.runs for result in self.results.values()):
            return "no level could be tested"
        unreached = [method for method in _NEEDED_METHODS if method not in self.calls]
        if unreached and "store" in self.plan.levels:
            return f"no call of {', '.join(unreached)} ever returned"
        return None
