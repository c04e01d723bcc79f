"""Adds up the parts of a search."""

from collections import Counter
from pathlib import Path

from thawline.fuzz.cases.case import case_size
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.events import Finished, Found, Replayed
from thawline.models.anomalies import Signature


class Totals:
    """The best case of each finding, and all that the parts have covered."""

    def __init__(self, levels: SaverCoverage | None = None) -> None:
        self.levels = levels
        self.findings: dict[Signature, Found] = {}
        self.replays: dict[Path, Replayed] = {}
        self.coverage = Coverage()
        self.unknowns: Counter[str] = Counter()

    @property
    def new_findings(self) -> int:
        return sum(not found.known for found in self.findings.values())

    def add_finding(self, found: Found) -> bool:
        """True if it is the best case of its finding so far."""
        best = self.findings.get(found.signature)
        if best is None or case_size(found.case) < case_size(best.case):
            self.findings[found.signature] = found
        return self.findings[found.signature] is found

    def add_replay(self, one: Replayed) -> bool:
        return self.replays.setdefault(one.path, one) is one

    def add_coverage(self, end: Finished) -> None:
        self.unknowns.update(end.unknowns)
        self.coverage.merge(end.coverage or Coverage())
        if self.levels and end.levels:
            self.levels.merge(end.levels)
