"""Tries the schedules nearest to the serial run first, so that no shallow bug is left to luck."""

import heapq
import random
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from thawline.fuzz.search.explorer import Explorer, Verdict, idle_freezes
from thawline.fuzz.search.prices import FOLLOW_UP, RERUN, VARIANT, Prices, without_copy
from thawline.fuzz.search.repeats import Repeats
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


class _Due(NamedTuple):
    schedule: Schedule
    cost: float
    is_suspect: bool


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
        self._suspects: list[_Waiting] = []
        """They have come due, and wait for the ration of repeats."""
        self._under_way: _Due | None = None
        """The workers have it, and its verdict is taken up once they have the next."""
        self._prices = Prices()
        self._repeats = Repeats()
        self._opening = self._race_each_effect(setups[0]) if setups else iter(())
        for setup in setups:
            self._push(VARIANT * (setup != setups[0]), setup, (), None, "new")

    def _race_each_effect(self, setup: Setup) -> Iterator[Schedule]:
        """The plainest race of all: hold a call just before an effect, and make it again."""
        explorer = self._explorer
        yield Schedule(setup)
        serial = explorer.visit(Schedule(setup)).ending
        self._prices.serial_calls = explorer.serial_calls(setup)
        for length, call in enumerate(serial, start=1):
            prefix = Schedule(setup, serial[:length])
            here = explorer.visit(prefix)
            gates = here.view.upcoming if here.view else ()
            effects = [gate.label for gate in gates if gate.kind == "effect"]
            for freeze in explorer.options(here).get("freeze", ()):
                if isinstance(freeze, Disturb) and freeze.at in effects:
                    held = Schedule(setup, (*prefix.moves, freeze))
                    yield held
                    options = explorer.options(explorer.visit(held))
                    again = "resume" if call.do == "resume" else "continue"
                    if again in options:
                        yield Schedule(setup, (*held.moves, options[again][0]))

    def step(self) -> bool:
        """Try one more schedule. False once none is left."""
        if opening := next(self._opening, None):
            if not (self._territory and self._territory.leaves(opening)):
                self._visit(opening)
            return True
        may_begin_another = self._waiting and self._explorer.engine.prefixes.in_use
        if not may_begin_another and (earlier := self._under_way):
            self._under_way = None
            self._take_up(earlier)
            return True
        is_suspect = bool(self._suspects) and (self._allows_suspect() or not self._waiting)
        if not (self._waiting or is_suspect):
            return False
        due = heapq.heappop(self._suspects if is_suspect else self._waiting)
        _, cost, setup, moves, last, state = due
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
        elif not is_suspect and self._is_suspect(schedule):
            heapq.heappush(self._suspects, due)
        else:
            self._try(_Due(schedule, cost, is_suspect))
        return True

    def _allows_suspect(self) -> bool:
        is_in_doubt = self._under_way is not None and self._under_way.is_suspect
        return self._repeats.allows_suspect() and not is_in_doubt

    def _try(self, due: _Due) -> None:
        """Without copies, a run takes so much longer than its verdict that nothing is gained."""
        explorer = self._explorer
        if not explorer.engine.prefixes.in_use or explorer.knows(due.schedule):
            self._take_up(due)
            return
        explorer.begin(due.schedule)
        earlier, self._under_way = self._under_way, due
        if earlier:
            self._take_up(earlier)

    def _take_up(self, due: _Due) -> None:
        verdict = self._visit(due.schedule, due.is_suspect)
        idle = verdict.view is None or not verdict.view.busy_workers
        self._await_successors(due.schedule, self._prices.after(verdict, due.cost), idle)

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

    def _is_suspect(self, schedule: Schedule) -> bool:
        # A target that allows no copies may well keep state in its process, which twins find.
        return (
            self._explorer.engine.prefixes.in_use
            and self._repeats.suspects(schedule)
            and not self._explorer.knows(schedule)
        )

    def _visit(self, schedule: Schedule, is_suspect: bool = False) -> Verdict:
        runs_before = self._explorer.runs
        verdict = self._explorer.visit(schedule)
        if self._explorer.runs > runs_before:
            self._repeats.note(verdict, is_suspect)
        self._repeats.know(schedule)  # Shrinking or Hypothesis may have run it.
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
        for queue in (self._waiting, self._suspects):
            if len(queue) > _WAITING_MAX:
                queue[:] = heapq.nsmallest(_WAITING_MAX // 2, queue)

    def _push_options(self, here: Verdict, view: View, cost: float, made: tuple[Move, ...]) -> None:
        """All but the move that the run has `made` there."""
        setup, before = here.schedule.setup, here.schedule.moves
        idle, copies = idle_freezes(view), self._explorer.engine.prefixes.in_use
        for rule, options in self._explorer.options(here).items():
            alike: Counter[float] = Counter()
            for move in self._luck.sample(options, len(options)):
                if move in made:
                    continue
                price = self._prices.of(move, options[0], before, view)
                price += without_copy(move, before) * copies
                alike[price] += 1
                price += _CROWDING * (alike[price] - 1)
                is_idle = rule == "freeze" and isinstance(move, Disturb) and move.at in idle
                self._push(cost + price, setup, before, move, "foreseen" if is_idle else "new")

    def _push(
        self, cost: float, setup: Setup, moves: tuple[Move, ...], last: Move | None, state: _State
    ) -> None:
        priority = cost + self._luck.random() * _LUCK
        heapq.heappush(self._waiting, (priority, cost, setup, moves, last, state))
