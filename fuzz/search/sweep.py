"""Tries the schedules nearest to the serial run first, so that no shallow bug is left to luck."""

import heapq
import random
from collections import Counter
from collections.abc import Sequence

from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.fuzz.search.share import Territory
from thawline.models.moves import Disturb, Expire, Move, Resume, Schedule, Setup, Start, View

_MOVES_MAX = 20
_WAITING_MAX = 40_000

# What a departure from the serial run costs. Only the order that these give matters.
_DEPARTURE = 1.0
_FOLLOW_UP = 0.15  # A freeze is pointless until something races the frozen call.
_VARIANT = 0.5
_LUCK = 0.5
_CROWDING = 0.05  # So that a rule with many options does not drown one with few.
_NEW_OUTCOME_DISCOUNT = 0.4
_GATE_COSTS = {"effect": 0.0, "model": 0.0, "write": 0.1, "chunk": 0.2, "sql": 0.2}
_DULL_GATE = 0.5
_DELAY = 0.1
_INSIDE_SAVER = 1.0

_Waiting = tuple[float, float, Setup, tuple[Move, ...], Move | None, bool]
"""Priority, cost, a schedule in parts, and whether it has run and awaits its successors."""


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
        self._outcomes: set[int] = set()
        for setup in setups:
            self._push(_VARIANT * (setup != setups[0]), setup, (), None)

    def step(self) -> bool:
        """Try one more schedule. False once none is left."""
        if not self._waiting:
            return False
        _, cost, setup, moves, last, has_run = heapq.heappop(self._waiting)
        schedule = Schedule(setup, moves if last is None else (*moves, last))
        if not has_run and self._territory and self._territory.leaves(schedule):
            # It runs after all if its successors come due, which few do.
            idle = not (isinstance(last, Disturb) and last.do == "freeze")
            priority = cost + _VARIANT * idle + self._luck.random() * _FOLLOW_UP
            heapq.heappush(self._waiting, (priority, cost, setup, moves, last, True))
            return True
        verdict = self._explorer.visit(schedule)
        if self._territory:
            self._territory.note(schedule, verdict.signatures)
        if has_run:
            self._push_successors(verdict, cost)
            return True
        if verdict.outcome not in self._outcomes:
            self._outcomes.add(verdict.outcome)
            # Never below what its depth costs, or one path could run away with the search.
            floor = _DEPARTURE * sum(isinstance(move, Disturb) for move in schedule.moves)
            cost = max(min(cost, floor), cost - _NEW_OUTCOME_DISCOUNT)
        if isinstance(last, Start) and last.call in verdict.futile:
            cost += _DEPARTURE  # What can follow it could have come in its place.
        # Successors are many, so they are listed only once the cheapest could be next.
        idle = verdict.view is None or not verdict.view.busy_workers
        priority = cost + _VARIANT * idle + self._luck.random() * _FOLLOW_UP
        heapq.heappush(self._waiting, (priority, cost, setup, moves, last, True))
        return True

    def _push_successors(self, verdict: Verdict, cost: float) -> None:
        setup, moves = verdict.schedule.setup, verdict.schedule.moves
        for spelt in range(min(len(verdict.ending) + 1, _MOVES_MAX - len(moves))):
            prefix = Schedule(setup, moves + verdict.ending[:spelt])
            if not self._explorer.is_cached(prefix):
                break
            here = self._explorer.visit(prefix)
            for options in self._explorer.options(here).values():
                alike: Counter[float] = Counter()
                for move in self._luck.sample(options, len(options)):
                    if here.view and (move,) != verdict.ending[spelt : spelt + 1]:
                        price = _price(move, options[0], here.view, prefix.moves[-1:])
                        if _exploits_delay(move, prefix.moves, here.view):
                            price = _FOLLOW_UP
                        alike[price] += 1
                        price += _CROWDING * (alike[price] - 1)
                        price += _DEPARTURE * (isinstance(move, Expire) and move in moves)
                        self._push(cost + price, setup, prefix.moves, move)
        if len(self._waiting) > _WAITING_MAX:
            self._waiting = heapq.nsmallest(_WAITING_MAX // 2, self._waiting)

    def _push(self, cost: float, setup: Setup, moves: tuple[Move, ...], last: Move | None) -> None:
        priority = cost + self._luck.random() * _LUCK
        heapq.heappush(self._waiting, (priority, cost, setup, moves, last, False))


def _exploits_delay(move: Move, before: tuple[Move, ...], view: View) -> bool:
    """A slow save shows only if the call stops just before it lands, or just after."""
    last = before[-1] if before else None
    if not (isinstance(last, Disturb) and isinstance(move, Disturb)):
        return False
    if last.do != "delay" or move.do == "delay":
        return False
    labels = [gate.label for gate in view.upcoming if gate.kind != "sql"]
    return last.at in labels and move.at in labels[labels.index(last.at) :][:2]


def _price(move: Move, first_of_its_rule: Move, view: View, before: tuple[Move, ...]) -> float:
    if isinstance(move, Disturb):
        kind = next(gate.kind for gate in view.upcoming if gate.label == move.at)
        inside_saver = kind == "sql" and " in " in move.at
        price = _INSIDE_SAVER if inside_saver else _GATE_COSTS.get(kind, _DULL_GATE)
        return _DEPARTURE + price + _DELAY * (move.do == "delay")
    follows_up = isinstance(move, Start | Expire) and len(view.busy_workers) == 1
    price = _FOLLOW_UP if follows_up and view.thawable else _DEPARTURE
    if isinstance(move, Start) and follows_up and any(isinstance(last, Start) for last in before):
        price += _VARIANT  # The frozen call has been raced once already.
    if isinstance(move, Start) and isinstance(first_of_its_rule, Start):
        price += _DEPARTURE * (move.worker != first_of_its_rule.worker)
    if isinstance(move, Resume) and isinstance(first_of_its_rule, Resume):
        price = price if view.busy_workers or move.worker != first_of_its_rule.worker else 0.0
        price += _VARIANT * ((not move.by_id) + (move.replies != first_of_its_rule.replies))
    return max(price, _FOLLOW_UP)
