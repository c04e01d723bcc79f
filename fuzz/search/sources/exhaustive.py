"""Enumerates every schedule within bounds, and skips those that only reorder commuting steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from thawline.fuzz.config.limits import Bounds
from thawline.fuzz.config.target import is_users
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.sources.sleep_set import SleepSet
from thawline.models.commuting import Conflicts
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, Resume, Schedule, Setup, Start
from thawline.models.view import View, needs

# A slow write lets the rest of its call overtake it, and is then taken up again: two switches.
_PREEMPTIONS = {"freeze": 1, "delay": 2}


@dataclass(frozen=True)
class _Left:
    calls: int
    faults: int
    preemptions: int


class Enumeration:
    """Goes through the schedules within the bounds, depth first."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: Sequence[Setup],
        bounds: Bounds,
        reduces: bool = True,
    ) -> None:
        self.skipped = 0
        """The points at which an earlier run stood for a schedule, or for all that begin so."""
        self._evaluator = evaluator
        self._setups = setups
        self._reduces = reduces
        evaluator.cache.keep_traces(foresees=reduces)
        if bounds.calls is None:
            bounds = replace(bounds, calls=max(map(evaluator.serial_calls, setups)) + 1)
        self.bounds = bounds
        self._left = iter(self)

    def step(self) -> bool:
        self._evaluator.cache.forget_if_large()
        return next(self._left, None) is not None

    def __iter__(self) -> Iterator[RunSummary]:
        bounds = self.bounds
        assert bounds.calls is not None
        left, assumed = _Left(bounds.calls, bounds.faults, bounds.preemptions), None
        # A late run may be the first to use a file, and then too much has been skipped.
        while assumed != self._conflicts:
            assumed, self.skipped = self._conflicts, 0
            for setup in self._setups:
                yield from self._below(Schedule(setup), left)

    def _below(
        self, schedule: Schedule, left: _Left, sleep_sets: tuple[SleepSet, ...] = ()
    ) -> Iterator[RunSummary]:
        """There is a sleep set for each freeze of the schedule, in their order."""
        if sleep_sets and sleep_sets[-1].covers(schedule):
            self.skipped += 1
            return
        here = self._visit(schedule, sleep_sets)
        yield here
        for rule, allowed in self._allowed(here, left).items():
            if self._reduces and rule == "freeze":
                yield from self._below_freezes(schedule, here, allowed, sleep_sets)
                continue
            for move, rest in self._distinct_crashes(here, allowed) if rule == "crash" else allowed:
                yield from self._below(_extended(schedule, move), rest, sleep_sets)

    def _below_freezes(
        self,
        schedule: Schedule,
        here: RunSummary,
        allowed: list[tuple[Move, _Left]],
        sleep_sets: tuple[SleepSet, ...],
    ) -> Iterator[RunSummary]:
        own = SleepSet(self._conflicts, schedule)
        for (move, rest), (before, gate) in zip(allowed, _steps_to(here, allowed), strict=True):
            own.move_on(before, gate)
            yield from self._below(_extended(schedule, move), rest, (*sleep_sets, own))

    def _distinct_crashes(
        self, here: RunSummary, allowed: list[tuple[Move, _Left]]
    ) -> Iterator[tuple[Move, _Left]]:
        for (move, rest), (before, gate) in zip(allowed, _steps_to(here, allowed), strict=True):
            if self._reduces and before and self._conflicts.leaves_no_trace(before, gate):
                self.skipped += 1
            else:
                yield move, rest

    def _visit(self, schedule: Schedule, sleep_sets: tuple[SleepSet, ...]) -> RunSummary:
        for place, sleep_set in enumerate(sleep_sets):
            if summary := sleep_set.reuse(schedule):
                self._evaluator.testbed.check()
                self.skipped += 1
                # Its trace may lack steps that were made during an earlier freeze.
                sleep_sets = sleep_sets[place + 1 :]
                break
        else:
            summary = self._evaluator.visit(schedule)
        for sleep_set in sleep_sets:
            sleep_set.add(schedule, summary)
        return summary

    def _allowed(self, here: RunSummary, left: _Left) -> dict[str, list[tuple[Move, _Left]]]:
        view = here.view
        return {
            rule: [
                (move, rest) for move in options if view and (rest := self._after(move, view, left))
            ]
            for rule, options in self._evaluator.options(here).items()
        }

    def _after(self, move: Move, view: View, left: _Left) -> _Left | None:
        """What is left of the bounds after `move`, or None if it lies outside them."""
        starts, preemptions = isinstance(move, Start), _PREEMPTIONS.get(move.do, 0)
        if isinstance(move, Start):
            if len(view.busy_workers) >= self.bounds.callers or move.worker in view.busy_workers:
                return None
            if isinstance(move, Resume) and not move.by_id:
                return None
            is_lone_on_b = move.worker == "B" and not view.busy_workers
            if is_lone_on_b and "clock-skew" not in self._evaluator.plan.faults:
                if view.next_call == 1:  # The workers are alike until one has served a call.
                    return None
                preemptions = 1
        faulty = bool((needs(move, view) or frozenset()) - {"overlap"})
        rest = _Left(left.calls - starts, left.faults - faulty, left.preemptions - preemptions)
        # A freeze that nothing can race, or outlast, changes nothing.
        alone = not view.busy_workers and not (rest.calls or (rest.faults and self._has_faults()))
        if move.do == "freeze" and alone:
            return None
        return rest if min(rest.calls, rest.faults, rest.preemptions) >= 0 else None

    def _has_faults(self) -> bool:
        return bool(set(self._evaluator.plan.faults) - {"overlap"})

    @property
    def _conflicts(self) -> Conflicts:
        runner, target = self._evaluator.runner, self._evaluator.plan.target
        # In LangGraph.js the puts of two branches may write the same rows.
        is_stock_saver = runner.ready.stock_tables and not runner.ready.is_javascript
        uses_files = runner.pool.writes_files or runner.pool.locks_files or bool(target.writable)
        return Conflicts(is_stock_saver, uses_files, is_users(target.app) or ":" in target.guard)


def _steps_to(
    here: RunSummary, allowed: list[tuple[Move, _Left]]
) -> Iterator[tuple[Gate | None, Gate]]:
    """The gate of each move, after that of the move before it if the one leads to the other."""
    last = None
    for move, _ in allowed:
        assert here.view is not None and isinstance(move, Disturb)
        gates, gate = here.view.upcoming, here.view.gate(move)
        yield last if last and gates[gates.index(gate) - 1] == last else None, gate
        last = gate


def _extended(schedule: Schedule, move: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, move))
