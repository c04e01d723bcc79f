"""The level `graphs`: generated programs on the saver, with LangGraph's own bugs set aside."""

import math
import random
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from itertools import chain

from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import GENERATED, Target
from thawline.fuzz.driver.testbed import Stopped
from thawline.fuzz.savercheck.search import SaverSearch
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.shrink.schedule import ScheduleShrinker, size
from thawline.models.anomalies import Signature
from thawline.models.graph.program_json import to_json
from thawline.models.moves import DURABILITIES, Schedule, Setup, Skew
from thawline.models.store.scenario import SaverTraits
from thawline.strategies.moves import WORKERS, Options, setups
from thawline.strategies.programs import programs
from thawline.strategies.seeding import endless

_ODD_RUNS_MAX = 10
_EDITS_PER_PROGRAM = 2
# Some of LangGraph's bugs depend on the order of task ids, which come from the clock.
_CLOCKS = (1, 2, 3, 4)


class _GraphEvaluator(GraphEvaluator):
    """Keeps to one worker for a saver that two cannot share."""

    workers: Sequence[str] = WORKERS
    tries_guards = False  # No guard mends a saver.

    def options(self, summary: RunSummary) -> Options:
        options = {
            name: [move for move in moves if getattr(move, "worker", "A") in self.workers]
            for name, moves in super().options(summary).items()
            if name != "skew"
        }
        return {name: moves for name, moves in options.items() if moves}


@dataclass(frozen=True)
class _OddRun:
    """A run that failed, through the saver's fault or LangGraph's."""

    signature: Signature
    summary: RunSummary


@dataclass
class _Suspect:
    """An odd run that is the saver's fault."""

    graphs: "Graphs"
    odd: _OddRun
    best: GraphCase

    def shrink(self) -> None:
        self.best = self.graphs.shrunk(self.odd) or self.best

    def case(self, is_shrunk: bool) -> GraphCase:
        return self.best


class Graphs:
    """Runs drawn programs on the saver, and each that fails on other savers too."""

    def __init__(
        self, search: SaverSearch, guard: str, traits: SaverTraits, modes: Sequence[bool]
    ) -> None:
        self._search = search
        self._saver = search.plan.saver
        self._result = search.results["graphs"]
        self._guard = guard
        self._traits = traits
        self._modes = modes
        self._chance = random.Random(search.seed)
        # The saver under test may be the installed Postgres one, so that cannot vouch for itself.
        controls = ["postgres-shallow"] if traits.shallow else ["memory", "postgres"]
        self._controls = [name for name in controls if name != self._saver or traits.shallow]

    def test(self, seconds: float) -> None:
        search, result, ends_at = self._search, self._result, time.monotonic() + seconds

        def goes_on() -> bool:
            search.set_deadline()
            has_time = time.monotonic() < ends_at or search.is_owed_runs("graphs", result.runs)
            return has_time and result.runs < (search.limits.runs or math.inf)

        drawn = endless(setups(DURABILITIES, self._modes, programs().map(to_json)), search.seed)
        cases = [case for case in search.cases if isinstance(case, GraphCase) and case.program]
        old = deque(replace(case, use_async=self._modes[0]).schedule for case in cases)
        while goes_on():
            odd_runs: list[_OddRun] = []
            with self._evaluator(self._saver) as evaluator:
                replayed = (evaluator.visit(old.popleft()) for _ in range(len(old)))
                for summary in chain(replayed, self._walk(evaluator, drawn)):
                    result.runs += 1
                    fresh = (s for s in summary.signatures if not search.findings.is_muted(s))
                    odd_runs += [_OddRun(signature, summary) for signature in fresh][:1]
                    if len(odd_runs) >= _ODD_RUNS_MAX or not goes_on():
                        break
            self._judge(sorted(odd_runs, key=lambda odd: size(odd.summary)))
        for case in cases[: len(cases) - len(old)]:
            search.note_replayed(case)

    def _walk(self, evaluator: GraphEvaluator, drawn: Iterator[Setup]) -> Iterator[RunSummary]:
        """Each program runs undisturbed, and then with another move somewhere along the way."""
        for setup in drawn:
            yield (serial := evaluator.visit(Schedule(setup)))
            for _ in range(0 if serial.signatures or not serial.ending else _EDITS_PER_PROGRAM):
                moves = serial.ending[: self._chance.randint(1, len(serial.ending))]
                options = evaluator.options(evaluator.visit(Schedule(setup, moves)))
                if options:
                    move = self._chance.choice(options[self._chance.choice(sorted(options))])
                    yield evaluator.visit(Schedule(setup, (*moves, move)))

    def _judge(self, odd_runs: list[_OddRun]) -> None:
        try:
            if guilty := self._not_shown_by_controls(odd_runs):
                with self._evaluator(self._saver) as evaluator:
                    guilty = [odd for odd in guilty if all(_under_each_clock(evaluator, odd))]
        except Stopped:
            self._result.notes.append(f"time ran out before {len(odd_runs)} odd runs were judged")
            raise
        self._result.set_aside += len(odd_runs) - len(guilty)
        for odd in guilty:
            if not self._search.findings.is_muted(odd.signature):
                with self._evaluator(self._saver) as evaluator:
                    case = evaluator.confirm(odd.summary.schedule, odd.signature)
                if case:
                    self._search.pursue(
                        odd.signature, _Suspect(self, odd, replace(case, shrunk=False))
                    )

    def _not_shown_by_controls(self, odd_runs: list[_OddRun]) -> list[_OddRun]:
        for control in self._controls:
            if odd_runs:
                with self._evaluator(control) as evaluator:
                    odd_runs = [
                        o for o in odd_runs if not any(_under_each_clock(evaluator, o, True))
                    ]
        return odd_runs

    def shrunk(self, odd: _OddRun) -> GraphCase | None:
        """None if shrinking has slipped into one of LangGraph's own bugs."""
        with self._evaluator(self._saver) as evaluator:
            shrinker = ScheduleShrinker(evaluator, odd.signature, odd.summary, [])
            shrinker.shrink()
            case = shrinker.case(is_shrunk=True)
        return (
            case
            if case and self._not_shown_by_controls([replace(odd, summary=shrinker.best)])
            else None
        )

    @contextmanager
    def _evaluator(self, saver: str) -> Iterator[GraphEvaluator]:
        guard = "none" if saver == "memory" else self._guard  # A fence needs Postgres.
        plan = Plan(
            Target(GENERATED, guard, saver),
            faults=("clock-skew",) if self._traits.shallow else ("clock-skew", "edit"),
        )
        with self._search.testbed.runner(plan) as runner:
            evaluator = _GraphEvaluator(self._search.testbed, runner, plan)
            evaluator.workers = WORKERS[: None if self._traits.shared else 1]
            evaluator.on_run = lambda played, summary: self._search.count_run(played.fingerprint)
            yield evaluator


def _under_each_clock(
    evaluator: GraphEvaluator, odd: _OddRun, any_anomaly: bool = False
) -> Iterator[bool]:
    schedule = odd.summary.schedule
    for seconds in (0, *_CLOCKS):
        skews = tuple(Skew(worker, seconds) for worker in WORKERS if seconds)
        shown = evaluator.visit(Schedule(schedule.setup, (*skews, *schedule.moves))).signatures
        yield bool(shown) if any_anomaly else odd.signature in shown
