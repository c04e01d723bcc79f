"""What the reports for people say, whatever their format."""

from collections import defaultdict
from dataclasses import dataclass

from thawline.fuzz.search.coverage import Coverage
from thawline.fuzz.search.events import Finished, Found, Replayed, SearchStarted
from thawline.models.anomalies import ANOMALIES
from thawline.models.moves import FAULTS


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def duration(seconds: float) -> str:
    if seconds < 120:
        return f"{seconds:.3g} s"
    return f"{seconds / 60:.3g} min" if seconds < 7200 else f"{seconds / 3600:.3g} h"


def untested_rows(coverage: Coverage) -> list[tuple[str, str]]:
    """A row for each gap. What is no gap shares a row with all that have the same reason."""
    rows = [("Untested", str(one)) for one in coverage.untested if one.is_gap]
    alike: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for one in coverage.untested:
        if not one.is_gap:
            alike[one.goal.kind, one.why].append(f"`{one.goal.name}`")
    return rows + [
        ("Not covered", f"{kind} {', '.join(sorted(names))}: {why}")
        for (kind, why), names in alike.items()
    ]


@dataclass(frozen=True)
class Summary:
    end: Finished
    started: SearchStarted | None = None
    notices: tuple[str, ...] = ()

    def findings(self, known: bool) -> list[Found]:
        """The gravest first."""
        chosen = [found for found in self.end.findings if found.known == known]
        return sorted(chosen, key=lambda f: (ANOMALIES.index(f.signature.anomaly), f.signature))

    @property
    def other_replays(self) -> list[Replayed]:
        """Those that are not among the findings."""
        return [one for one in self.end.replays if one.result != "reproduced"]

    @property
    def headline(self) -> str:
        end, new, known = self.end, len(self.findings(False)), len(self.findings(True))
        parts = [counted(new, "new finding") if new else "No new finding"]
        parts += [f"{known} known"] * bool(known) + [f"{len(end.gone)} gone"] * bool(end.gone)
        return ", ".join(parts) + (f"; {end.reason}" if end.reason else "")

    @property
    def setting(self) -> list[tuple[str, str]]:
        rows = []
        if self.started:
            plan = self.started.plan
            rows += [("Target", plan.target.app), ("Guard", plan.target.guard)]
            rows += [("Saver", plan.target.saver), ("Contract", plan.contract)]
        if self.end.seed is not None:
            rows.append(("Seed", str(self.end.seed)))
        return rows + ([("Shard", self.end.shard)] if self.end.shard else [])

    @property
    def coverage(self) -> list[tuple[str, str]]:
        if (coverage := self.end.coverage) is None:
            return []
        allowed = self.started.plan.faults if self.started else ()
        idle = [fault for fault in FAULTS if fault not in coverage.faults]
        rows = [
            ("Nodes", ", ".join(sorted(coverage.nodes)) or "none"),
            ("Questions", str(len(coverage.questions))),
            ("Effects", ", ".join(sorted(coverage.effects)) or "none"),
            ("Faults fired", ", ".join(f for f in FAULTS if f not in idle) or "none"),
            ("Allowed, never fired", ", ".join(f for f in idle if f in allowed)),
            (
                "Not tried" if self.started else "Not fired",
                ", ".join(f for f in idle if f not in allowed),
            ),
        ]
        rows += untested_rows(coverage)
        rows += [
            ("Not fully judged", f"{counted(runs, 'run')} in which {reason}")
            for reason, runs in sorted(self.end.unknowns.items())
        ]
        return [row for row in rows if row[1]]

    @property
    def effort(self) -> str:
        end = self.end
        schedules = counted(end.distinct_schedules, "distinct schedule")
        return f"{counted(end.runs, 'run')}, {schedules}, {duration(end.seconds)}"
