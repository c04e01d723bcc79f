"""Tries the schedules nearest to the serial run first, so that no shallow bug is left to luck."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from thawline.fuzz.search.explorer import Explorer, Verdict, idle_freezes
from thawline.fuzz.search.prices import FOLLOW_UP, RERUN, VARIANT, Prices
from thawline.fuzz.search.share import Territory
from thawline.models.moves import (
    Disturb,
    Move,
    Schedule,
    Setup,
    View,
)

_MOVES_MAX = 20
_WAITING_MAX = 40_000

_LUCK = 0.5
_CROWDING = 0.05  # So that a rule with many options does not drown one with few.

_State = Literal["new", "run", "foreseen"]
"""All but a new schedule wait only to have their successors listed."""
_Waiting = tuple[float, float, Setup, tuple[Move, ...], Move | None, _State]
"""Priority, cost, a schedule in parts, and its state."""


class Sweep:
    def __init__(
        self,
        explorer: Explorer,
        setups: Sequence[Setup],
        seed: int,
        territory: Territory | None = None,
    ) -> None:
        """The plainest setup comes first."""
        self._explorer = explorer
        self._territory = territory
        self._luck = random.Random(seed)
        self._waiting: list[_Waiting] = []
        self._prices = Prices()
        self._prices.serial_calls = max(map(explorer.serial_calls, setups[:1]), default=0)
        for setup in setups:
            self._push(VARIANT * (setup != setups[0]), setup, (), None, "new")

    def step(self) -> bool:
        """Try one more schedule. False once none is left."""
        if not self._waiting:
            return False
        _, cost, setup, moves, last, state = heapq.heappop(self._waiting)
        schedule = Schedule(setup, moves if last is None else (*moves, last))
        if self._territory and self._territory.leaves_all_from(schedule):
            pass
        elif state != "new":
            if state == "foreseen" and not self._explorer.knows(schedule):
                self._visit(Schedule(setup, moves))  # One rerun brings back its siblings too.
            self._push_successors(self._revisit(schedule), cost)
        elif self._territory and self._territory.leaves(schedule):
            # It runs after all if its successors come due.
            idle = not (isinstance(last, Disturb) and last.do == "freeze")
            self._await_successors(schedule, cost, idle)
        else:
            verdict = self._visit(schedule)
            idle = verdict.view is None or not verdict.view.busy_workers
            self._await_successors(schedule, self._prices.after(verdict, cost), idle)
        return True

    def _await_successors(self, schedule: Schedule, cost: float, idle: bool) -> None:
        """They are many, so they are listed only once the cheapest could be next."""
        priority = cost + VARIANT * idle + self._luck.random() * FOLLOW_UP
        heapq.heappush(self._waiting, (priority, cost, schedule.setup, schedule.moves, None, "run"))

    def _revisit(self, schedule: Schedule) -> Verdict:
        explorer = self._explorer
        return explorer.visit(schedule) if explorer.knows(schedule) else self._visit(schedule)

    def put_off_reruns(self) -> None:
        """For when the explorer has forgotten its runs: to list their successors takes a run."""
        self._waiting = [(one[0] + RERUN * (one[5] != "new"), *one[1:]) for one in self._waiting]
        heapq.heapify(self._waiting)

    def _visit(self, schedule: Schedule) -> Verdict:
        verdict = self._explorer.visit(schedule)
        if self._territory:
            self._territory.note(schedule, verdict.signatures)
        return verdict

    def _push_successors(self, verdict: Verdict, cost: float) -> None:
        setup, moves = verdict.schedule.setup, verdict.schedule.moves
        for spelt in range(min(len(verdict.ending) + 1, _MOVES_MAX - len(moves))):
            prefix = Schedule(setup, moves + verdict.ending[:spelt])
            if not self._explorer.is_cached(prefix):
                break
            here = self._explorer.visit(prefix)
            if here.view:
                self._push_options(here, here.view, cost, verdict.ending[spelt : spelt + 1])
        if len(self._waiting) > _WAITING_MAX:
            self._waiting = heapq.nsmallest(_WAITING_MAX // 2, self._waiting)

    def _push_options(self, here: Verdict, view: View, cost: float, made: tuple[Move, ...]) -> None:
        """All but the move that the run has `made` there."""
        setup, before = here.schedule.setup, here.schedule.moves
        idle = idle_freezes(view)
        for rule, options in self._explorer.options(here).items():
            alike: Counter[float] = Counter()
            for move in self._luck.sample(options, len(options)):
                if move in made:
                    continue
                price = self._prices.of(move, options[0], before, view)
                alike[price] += 1
                price += _CROWDING * (alike[price] - 1)
                is_idle = rule == "freeze" and isinstance(move, Disturb) and move.at in idle
                self._push(cost + price, setup, before, move, "foreseen" if is_idle else "new")

    def _push(
        self, cost: float, setup: Setup, moves: tuple[Move, ...], last: Move | None, state: _State
    ) -> None:
        priority = cost + self._luck.random() * _LUCK
        heapq.heappush(self._waiting, (priority, cost, setup, moves, last, state))
