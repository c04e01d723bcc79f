"""Adds up the parts of a search."""

from collections import Counter
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.search.coverage import Coverage
from thawline.fuzz.search.events import Finished, Found, Replayed
from thawline.models.anomalies import Signature


def bulk(case: Case) -> tuple[object, ...]:
    """Orders the cases of one finding, the best first, whichever of them came in first."""
    sizes = len(repr(case.program)), len(case.faults), len(case.moves), len(case.story)
    return not case.shrunk, sizes, case.use_async, repr(case.schedule)


class Tally:
    def __init__(self) -> None:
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
        if best is None or bulk(found.case) < bulk(best.case):
            self.findings[found.signature] = found
        return self.findings[found.signature] is found

    def add_replay(self, one: Replayed) -> bool:
        return self.replays.setdefault(one.path, one) is one

    def add_coverage(self, end: Finished) -> None:
        self.unknowns.update(end.unknowns)
        self.coverage.merge(end.coverage or Coverage())
