"""What the reports for people say, whatever their format."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from thawline.fuzz.config.plan import Level, Plan, SaverPlan
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.coverage.saver import LevelVerdict, SaverCoverage
from thawline.fuzz.events import Finished, Found, Replayed, SearchStarted
from thawline.fuzz.words import counted
from thawline.models.anomalies import ANOMALIES
from thawline.models.faults import FAULTS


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


def search_rows(coverage: Coverage) -> list[tuple[str, str]]:
    (known, tried), sources = coverage.races, coverage.runs_by_source.items()
    rows = [("Races", f"{tried} of {known} known were run in both orders")] * bool(known)
    runs = ", ".join(f"{source} {count}" for source, count in sources if count)
    return rows + [("Search runs", runs)] * bool(runs)


def level_rows(coverage: SaverCoverage) -> Iterator[tuple[Level, LevelVerdict, str]]:
    for level, result in coverage.results.items():
        verdict, notes = coverage.judged(level)
        remarks = [counted(result.runs, "run")] * bool(result.runs) + notes
        if result.set_aside:
            remarks.append(f"{result.set_aside} set aside as LangGraph's own doing")
        if level == "ownership" and level not in coverage.plan.required and result.failure:
            remarks.append("counts only with --require ownership")
        yield level, verdict, "; ".join(remarks)


@dataclass(frozen=True)
class Summary:
    """All that a report file is made from."""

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
        plan = self.started and self.started.plan
        if isinstance(plan, SaverPlan):
            rows += [("Saver", plan.saver)]
            rows += [("Previous saver", plan.previous_saver)] if plan.previous_saver else []
        elif plan:
            rows += [("Target", plan.target.app), ("Guard", plan.target.guard)]
            rows += [("Saver", plan.target.saver), ("Contract", plan.contract)]
        if self.end.seed is not None:
            rows.append(("Seed", str(self.end.seed)))
        return rows + ([("Shard", self.end.shard)] if self.end.shard else [])

    @property
    def coverage(self) -> list[tuple[str, str]]:
        if levels := self.end.levels:
            by_level = [
                (f"Level {level}", f"{verdict}: {why}")
                for level, verdict, why in level_rows(levels)
            ]
            return [*by_level, ("Reached", ", ".join(sorted(levels.calls)) or "no method")]
        if (coverage := self.end.coverage) is None:
            return []
        plan = self.started and self.started.plan
        allowed = plan.faults if isinstance(plan, Plan) else ()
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
        rows += search_rows(coverage) + untested_rows(coverage)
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
