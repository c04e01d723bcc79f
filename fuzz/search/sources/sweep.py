"""Tries the schedules nearest to the serial run first, so that no shallow bug is left to luck."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from thawline.fuzz.config.shard import Shard
from thawline.fuzz.search.cache import RunSummary, idle_freezes
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.sources.costs import FOLLOW_UP, RERUN, VARIANT, Costs
from thawline.models.moves import Disturb, Move, Schedule, Setup
from thawline.models.view import View

_MOVES_MAX = 20
_WAITING_MAX = 40_000

_LUCK = 0.5
_CROWDING = 0.05  # So that a rule with many options does not drown one with few.

_State = Literal["new", "run", "foreseen"]
"""All but a new schedule wait only to have their successors listed."""
_Waiting = tuple[float, float, Setup, tuple[Move, ...], Move | None, _State]
"""Priority, cost, a schedule in parts, and its state."""


class Sweep:
    """A best-first search, with the cost of a schedule's departures as its priority."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: Sequence[Setup],
        seed: int,
        shard: Shard | None = None,
    ) -> None:
        """The plainest setup comes first."""
        self._evaluator = evaluator
        self._shard = shard or Shard()
        self._luck = random.Random(seed)
        self._waiting: list[_Waiting] = []
        self._costs = Costs()
        self._costs.serial_calls = max(map(evaluator.serial_calls, setups[:1]), default=0)
        for setup in setups:
            self._push(VARIANT * (setup != setups[0]), setup, (), None, "new")

    def step(self) -> bool:
        """Try one more schedule. False once none is left."""
        if not self._waiting:
            return False
        _, cost, setup, moves, last, state = heapq.heappop(self._waiting)
        schedule = Schedule(setup, moves if last is None else (*moves, last))
        branch = _branch(schedule) if self._shard.count > 1 else None
        if branch and not self._shard.owns(branch):
            return True
        if state != "new":
            if state == "foreseen" and not self._evaluator.cache.knows(schedule):
                # One rerun brings back its siblings too.
                self._evaluator.visit(Schedule(setup, moves))
            self._push_successors(self._evaluator.visit(schedule), cost)
        elif not self._shard.owns(branch or schedule):
            # It runs after all if its successors come due.
            idle = not (isinstance(last, Disturb) and last.do == "freeze")
            self._await_successors(schedule, cost, idle)
        else:
            summary = self._evaluator.visit(schedule)
            idle = summary.view is None or not summary.view.busy_workers
            self._await_successors(schedule, self._costs.after(summary, cost), idle)
        return True

    def _await_successors(self, schedule: Schedule, cost: float, idle: bool) -> None:
        """They are many, so they are listed only once the cheapest could be next."""
        priority = cost + VARIANT * idle + self._luck.random() * FOLLOW_UP
        heapq.heappush(self._waiting, (priority, cost, schedule.setup, schedule.moves, None, "run"))

    def put_off_reruns(self) -> None:
        """For when the cache has forgotten its runs: to list their successors takes a run."""
        self._waiting = [(one[0] + RERUN * (one[5] != "new"), *one[1:]) for one in self._waiting]
        heapq.heapify(self._waiting)

    def _push_successors(self, summary: RunSummary, cost: float) -> None:
        setup, moves = summary.schedule.setup, summary.schedule.moves
        for spelt in range(min(len(summary.ending) + 1, _MOVES_MAX - len(moves))):
            prefix = Schedule(setup, moves + summary.ending[:spelt])
            if not self._evaluator.cache.holds(prefix):
                break
            here = self._evaluator.visit(prefix)
            if here.view:
                self._push_options(here, here.view, cost, summary.ending[spelt : spelt + 1])
        if len(self._waiting) > _WAITING_MAX:
            self._waiting = heapq.nsmallest(_WAITING_MAX // 2, self._waiting)

    def _push_options(
        self, here: RunSummary, view: View, cost: float, made: tuple[Move, ...]
    ) -> None:
        """All but the move that the run has `made` there."""
        setup, before = here.schedule.setup, here.schedule.moves
        idle = idle_freezes(view)
        for rule, options in self._evaluator.options(here).items():
            alike: Counter[float] = Counter()
            for move in self._luck.sample(options, len(options)):
                if move in made:
                    continue
                added = self._costs.of(move, options[0], before, view)
                alike[added] += 1
                added += _CROWDING * (alike[added] - 1)
                is_idle = rule == "freeze" and isinstance(move, Disturb) and move.at in idle
                self._push(cost + added, setup, before, move, "foreseen" if is_idle else "new")

    def _push(
        self, cost: float, setup: Setup, moves: tuple[Move, ...], last: Move | None, state: _State
    ) -> None:
        priority = cost + self._luck.random() * _LUCK
        heapq.heappush(self._waiting, (priority, cost, setup, moves, last, state))


def _branch(schedule: Schedule) -> object:
    """The first disturbance and the move after it. None if the schedule ends before that.

    A successor is known only once its parent has run, so a part takes whole branches. Workers and
    answers are left out, since schedules that differ only in those often give the same run.
    """
    moves = schedule.moves
    for place, move in enumerate(moves[:-1]):
        if isinstance(move, Disturb):
            return schedule.setup, [(m.do, getattr(m, "at", None)) for m in moves[: place + 2]]
    return None
