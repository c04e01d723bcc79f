"""Shows the event stream: live on a terminal, as plain lines in a pipe."""

from collections import Counter
from collections.abc import Collection
from contextlib import suppress

import tomli_w
from rich.console import Console
from rich.live import Live
from rich.spinner import Spinner
from rich.text import Text

from thawline.fuzz.cases.case import Case, GraphCase
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.events import (
    Advanced,
    Finished,
    Found,
    Inferred,
    Notice,
    Replayed,
    SearchEvent,
    SearchStarted,
)
from thawline.fuzz.reports.failure import PLAIN_WIDTH, consequence, printable, report
from thawline.fuzz.reports.summary import level_rows, search_rows, untested_rows
from thawline.fuzz.words import counted
from thawline.models.anomalies import Signature
from thawline.models.faults import FAULTS
from thawline.models.values import Json

_WIDTH_MAX = 110
_PIPE_SECONDS_BETWEEN_LINES = 10
_NAMES_MAX = 8
_ROWS_MAX = 20
_COLOURS = {"pass": "bold green", "fail": "bold red", "inconclusive": "bold yellow"}


class Terminal:
    """A reader of the events that prints them."""

    def __init__(self, stories: bool = True) -> None:
        """Without `stories`, each replayed case gets one line."""
        self.console = Console(soft_wrap=True, highlight=False)
        self._stories = stories
        self._plan: Plan | SaverPlan | None = None
        self._live: Live | None = None
        self._spinner = Spinner("dots")
        self._last_line_at = 0.0

    @property
    def width(self) -> int:
        return min(self.console.width, _WIDTH_MAX) if self.console.is_terminal else PLAIN_WIDTH

    def say(self, text: str = "", style: str = "") -> None:
        self.console.print(Text(printable(text), style))

    def close(self) -> None:
        if self._live:
            with suppress(OSError):
                self._live.stop()
            self._live = None

    def __call__(self, event: SearchEvent) -> None:
        with suppress(OSError):  # After a hang-up there is no terminal, and the reports are due.
            self._show(event)

    def _show(self, event: SearchEvent) -> None:
        match event:
            case SearchStarted():
                self._started(event)
            case Advanced():
                self._advanced(event)
            case Found(again=True):
                self.say(f"a smaller case: {event.path}", "dim")
            case Found(known=True):
                self.say(f"known: {': '.join(event.signature)}", "dim")
            case Found(consequence_of=Signature()):
                self.console.print(consequence(event.case, event.path, self.width))
            case Inferred():
                self._inferred(event.settings)
            case Found():
                self.console.print(Text("\n") + report(event.case, event.path, self.width))
            case Replayed(result="reproduced" | "passed") if self._plan:
                pass  # A search reports what reproduces as a finding.
            case Replayed():
                self._replayed(event)
            case Notice():
                self.say(f"note: {event.text}", "yellow")
            case Finished():
                self.close()
                self._finished(event)

    def _started(self, started: SearchStarted) -> None:
        self.close()
        plan = self._plan = started.plan
        limits = [f"{started.seconds:g} s"] if started.seconds is not None else []
        limits += [f"{started.runs} runs"] if started.runs is not None else []
        self._last_line_at = 0.0
        end = f"up to {' or '.join(limits)}" if limits else "until the bounds are exhausted"
        budget = f"seed: {started.seed}; {end}"
        if isinstance(plan, SaverPlan):
            self.say(f"Gating {plan.saver} ({budget})")
        else:
            self.say(
                f"Fuzzing {plan.target.app} (faults: {','.join(plan.faults) or 'none'};"
                f" guard: {plan.target.guard}; contract: {plan.contract}; {budget})"
            )
        if self.console.is_terminal:
            self._live = Live(self._spinner, console=self.console, transient=True)
            self._live.start()

    def _inferred(self, settings: dict[str, Json]) -> None:
        self.say("Inferred. To change any of it, paste it into pyproject.toml:")
        for line in tomli_w.dumps({"tool": {"thawline": _without_nulls(settings)}}).splitlines():
            self.say(f"    {line}" if line else "", "dim")

    def _advanced(self, now: Advanced) -> None:
        doing = f"shrinking {now.shrinking.anomaly}" if now.shrinking else "searching"
        status = (
            f"{now.seconds:.0f} s: {now.runs} runs, {now.distinct_schedules} distinct schedules,"
            f" {counted(now.findings, 'finding')}; {doing}"
        )
        if now.first_runs:
            status = f"{now.seconds:.0f} s: {counted(now.first_runs, 'undisturbed run')}"
        if self._live:
            self._spinner.update(text=Text(status))
        elif now.seconds >= self._last_line_at + _PIPE_SECONDS_BETWEEN_LINES:
            self._last_line_at = now.seconds
            self.say(status)

    def _replayed(self, one: Replayed) -> None:
        finding = (one.now and one.now.finding) or one.recorded.finding
        what = f"{finding.anomaly}, " if finding and one.result != "skipped" else ""
        matched = one.match.startswith(("exactly", "by label", "near"))
        self.say(f"{one.result}: {one.path} ({what}{'matched ' * matched}{one.match})")
        if self._stories and one.now and not self._plan:
            path = (
                one.path
                if one.now.finding and _subject(one.now) == _subject(one.recorded)
                else None
            )
            self.console.print(Text("\n") + report(one.now, path, self.width))
        elif one.now and one.now.note:
            self.say(f"  {one.now.note}", "dim")

    def _finished(self, end: Finished) -> None:
        self.say()
        if end.levels:
            self._levels(end.levels)
        if end.coverage and isinstance(self._plan, Plan):
            self._covered(end.coverage, self._plan)
        rows = untested_rows(end.coverage) if end.coverage else []
        for label, text in rows[:_ROWS_MAX]:
            self.say(f"{label}: {text}", "yellow" if label == "Untested" else "dim")
        if len(rows) > _ROWS_MAX:
            self.say(f"And {len(rows) - _ROWS_MAX} more, which --json lists", "dim")
        for reason, runs in sorted(end.unknowns.items()):
            self.say(f"Not fully judged: {counted(runs, 'run')} in which {reason}", "dim")
        for signature in end.gone:
            self.say(f"{'mended' if end.levels else 'gone'}: {': '.join(signature)}", "green")
        if end.replays and not end.is_search:
            tally = Counter(one.result for one in end.replays)
            summary = ", ".join(f"{count} {result}" for result, count in tally.items())
        else:
            anomalies = [
                f.case.finding.anomaly for f in end.findings if f.case.finding and not f.known
            ]
            names = f" ({', '.join(dict.fromkeys(anomalies))})" if anomalies else ""
            if known := sum(found.known for found in end.findings):
                names += f" and {known} known"
            summary = (
                f"{counted(len(anomalies), 'finding')}{names} in {counted(end.runs, 'run')},"
                f" {counted(end.distinct_schedules, 'distinct schedule')}"
            )
        if end.distinct_programs:
            summary += f" of {counted(end.distinct_programs, 'distinct program')}"
        reason = f"; {end.reason}" if end.reason else ""
        self.say(
            f"{end.verdict.upper()}: {summary}, {end.seconds:.1f} s{reason}", _COLOURS[end.verdict]
        )

    def _levels(self, coverage: SaverCoverage) -> None:
        for level, verdict, remarks in level_rows(coverage):
            coloured = verdict.ljust(10), {"pass": "green", "fail": "red"}.get(verdict, "yellow")
            self.console.print(Text.assemble(f"  {level:<13}", coloured, printable(remarks)))
        if coverage.calls:
            self.say(f"  Reached: {', '.join(sorted(coverage.calls))}", "dim")
        self.say()

    def _covered(self, coverage: Coverage, plan: Plan) -> None:
        self.say(
            f"Covered: {_listed(coverage.nodes, 'node')},"
            f" {counted(len(coverage.questions), 'question')},"
            f" {_listed(coverage.effects, 'effect')}"
        )
        groups = {
            "fired": [fault for fault in plan.faults if fault in coverage.faults],
            "allowed, never fired": [
                fault for fault in plan.faults if fault not in coverage.faults
            ],
            "not tried": [fault for fault in FAULTS if fault not in plan.faults],
        }
        said = [f"{name}: {', '.join(faults)}" for name, faults in groups.items() if faults]
        self.say(f"Faults {'; '.join(said)}")
        for label, text in search_rows(coverage):
            self.say(f"{label}: {text}")


def _without_nulls(value: Json) -> Json:
    """TOML has none."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return (
        [_without_nulls(item) for item in value if item is not None]
        if isinstance(value, list)
        else value
    )


def _subject(case: Case) -> object:
    return case.target if isinstance(case, GraphCase) else case.saver


def _listed(names: Collection[str], noun: str) -> str:
    listing = f" ({', '.join(sorted(names))})" if 0 < len(names) <= _NAMES_MAX else ""
    return counted(len(names), noun) + listing
