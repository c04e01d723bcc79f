"""Fuzzes one cell of the guard matrix, and keeps its progress so that a later run can go on."""

import json
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from guard_cells import Cell

from thawline.fuzz.cases.case import Case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.events import Advanced, Found, SearchEvent
from thawline.fuzz.files import write_whole
from thawline.fuzz.search.campaign import Campaign
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.replay import replay_case

_RUNS_PER_SAVE = 50
# A crash costs a new process, so a long cell has crashes only in so many schedules of each app.
_SCHEDULES_WITH_CRASHES_MAX = 400
# Other answers and workers make new runs for ever, even where the gates have few orders.
_BARREN_RUNS_MAX = 150


@dataclass
class Progress:
    """Of one cell on one app."""

    searches: int = 0
    """The next search takes this as its seed."""
    fingerprints: list[int] = field(default_factory=list)
    """Kept whole, since two searches share some schedules."""
    ran_dry: bool = False

    def is_done(self, cell: Cell) -> bool:
        return self.ran_dry or len(self.fingerprints) >= cell.schedules_per_app


@dataclass(frozen=True)
class Result:
    schedules: int
    case: Path | None = None


class Searcher:
    def __init__(self, state: Path, corpus: Path) -> None:
        self._state = state
        self._corpus = corpus

    def result(self, cell: Cell) -> Result:
        """What is known so far."""
        schedules = sum(len(self._load(cell, app).fingerprints) for app in cell.apps)
        return Result(schedules, next((path for path, _ in self._cases(cell)), None))

    def try_known_cases(self, testbed: Testbed, cell: Cell) -> None:
        """Drop the cell's case if it no longer fails, and look for one among the other cases."""
        for path, case in self._cases(cell):
            with testbed.runner(case.plan) as runner:
                if replay_case(GraphEvaluator(testbed, runner, case.plan), path, case).as_recorded:
                    return
            path.unlink()
        for app in cell.apps:
            if not self._path(cell, app).exists() and (found := self._borrow(testbed, cell, app)):
                self._keep(found)
                return

    def search(self, testbed: Testbed, cell: Cell) -> None:
        while not self._cases(cell) and (apps := self._unfinished(cell)):
            if found := self._fuzz(testbed, cell, apps[0]):
                self._keep(found)

    def _keep(self, case: Case) -> None:
        write_case(self._corpus / _file_name(case), case)

    def _unfinished(self, cell: Cell) -> list[str]:
        """The least searched first."""
        progress = {app: self._load(cell, app) for app in cell.apps}
        apps = [app for app in cell.apps if not progress[app].is_done(cell)]
        return sorted(apps, key=lambda app: len(progress[app].fingerprints))

    def _cases(self, cell: Cell) -> list[tuple[Path, Case]]:
        """Cells share cases: one that needs fewer faults fails here too."""
        fitting = [
            (path, case) for path, case in _cases_in(self._corpus) if cell.is_broken_by(case)
        ]
        return sorted(fitting, key=lambda each: (-len(each[1].faults), len(each[1].moves)))

    def _borrow(self, testbed: Testbed, cell: Cell, app: str) -> Case | None:
        """What breaks another guard is the likeliest to break this one, and is already shrunk."""
        schedules = {
            repr(case.schedule): case.schedule
            for _, case in _cases_in(self._corpus) + _cases_in(self._corpus.parent)
            if case.finding and case.target.app == app and set(case.faults) <= set(cell.faults)
        }
        if not schedules:
            return None
        plan = cell.plan(app)
        with testbed.runner(plan) as runner:
            evaluator = GraphEvaluator(testbed, runner, plan)
            for schedule in schedules.values():
                played, findings = evaluator.run(schedule)
                cases = (record_case(plan, schedule.setup, played, each) for each in findings)
                if found := next(filter(cell.is_broken_by, cases), None):
                    return found
        self._save(cell, app, Progress(), evaluator)
        return None

    def _fuzz(self, testbed: Testbed, cell: Cell, app: str) -> Case | None:
        plan, progress = cell.plan(app), self._load(cell, app)
        progress.searches += 1
        goal = min(cell.schedules_per_app, _SCHEDULES_WITH_CRASHES_MAX)
        if len(progress.fingerprints) >= goal:
            goal = cell.schedules_per_app
            plan = replace(plan, faults=tuple(fault for fault in plan.faults if fault != "crash"))
        # As a default, the limit yields to the floor: the opening finishes after the deadline.
        limits = Limits(progress.searches, seconds=None, is_default=True)
        cases: list[Case] = []
        reached_at: dict[int, int] = {}
        has_enough = False

        def watch(event: SearchEvent) -> None:
            nonlocal has_enough
            if isinstance(event, Found) and cell.is_broken_by(event.case):
                cases.append(event.case)
                testbed.deadline = 0
            elif isinstance(event, Advanced) and not (event.shrinking or has_enough):
                barren = event.runs - reached_at.setdefault(event.distinct_schedules, event.runs)
                if event.distinct_schedules >= goal or barren >= _BARREN_RUNS_MAX:
                    has_enough, testbed.deadline = True, 0
                elif event.runs % _RUNS_PER_SAVE == 0:
                    self._save(cell, app, progress, evaluator)

        with testbed.runner(plan) as runner:
            evaluator = GraphEvaluator(testbed, runner, plan)
            evaluator.fingerprints.update(progress.fingerprints)
            end = Campaign(evaluator, limits, watch).run()
        if cases:
            self._path(cell, app).unlink(missing_ok=True)
            return replace(cases[0], seed=None)
        is_sound = end.verdict != "inconclusive" and not testbed.interrupted
        progress.ran_dry = is_sound and end.distinct_schedules < goal
        self._save(cell, app, progress, evaluator)
        if not is_sound:
            raise SystemExit(f"{cell.name} on {app} is inconclusive: {end.reason}")
        return None

    def _path(self, cell: Cell, app: str) -> Path:
        return self._state / f"{cell.name.replace('/', '_')}_{app}.json"

    def _save(self, cell: Cell, app: str, progress: Progress, evaluator: GraphEvaluator) -> None:
        progress.fingerprints = sorted(evaluator.fingerprints)
        write_whole(self._path(cell, app), json.dumps(asdict(progress)))

    def _load(self, cell: Cell, app: str) -> Progress:
        path = self._path(cell, app)
        return Progress(**json.loads(path.read_text())) if path.exists() else Progress()


def _cases_in(folder: Path) -> list[tuple[Path, Case]]:
    return [(path, read_case(path)) for path in sorted(folder.glob("*.json"))]


def _file_name(case: Case) -> str:
    """Cases of one target sort together, so a replay of the folder loads each target once."""
    assert case.finding is not None
    target = [case.target.guard, *(["pgbouncer"] if case.needs.pgbouncer else []), case.target.app]
    return f"{'.'.join([*target, '+'.join(case.faults) or 'none', case.finding.anomaly])}.json"
