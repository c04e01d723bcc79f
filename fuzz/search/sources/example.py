"""One example of the state machine: its schedule so far, and the moves that are worth drawing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

from thawline.fuzz.apps import known_issues
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.sources.guidance import Guidance
from thawline.models.anomalies import Anomaly
from thawline.models.moves import Disturb, Move, Schedule, Setup, Start, calls_in
from thawline.strategies.moves import Options

Item = TypeVar("Item")

# By how much a move's rank may trail the best. With the last, an example wanders freely.
_FREE = 1000
_SLACKS = (0, 0, 0, 0, 0, 0, 1, 1, 2, _FREE)
# Calls beyond the serial run's. A start is always open, so unchecked they crowd out the faults.
_SPARE_CALLS = (2, 2, 3, 9)
_PAUSES = (False, False, False, False, True)
# These change little until another move follows.
_OPENERS = ("freeze", "suspend", "delay", "expire", "skew", "partition")


@cache
def _places(count: int) -> st.SearchStrategy[int]:
    return st.sampled_from(range(count))


def pick(data: st.DataObject, items: Sequence[Item]) -> Item:
    return items[data.draw(_places(len(items)))]


@dataclass(frozen=True)
class Ground:
    """What the examples of one batch share."""

    evaluator: GraphEvaluator
    guidance: Guidance
    setups: st.SearchStrategy[Setup]
    beginnings: Sequence[tuple[int, Schedule]]
    """Calls in a row, each with the best rank of a move after them. A drawn program has none."""
    visit: Callable[[Schedule], tuple[RunSummary, Anomaly | None]]
    """Judges a schedule, and says what to fail with, if anything."""


def ranked_options(
    evaluator: GraphEvaluator, guidance: Guidance, summary: RunSummary
) -> list[tuple[int, Move]]:
    view, options = summary.view, evaluator.options(summary).values()
    return [
        one for moves in options if view for one in guidance.ranked(summary.schedule, view, moves)
    ]


class Example:
    """It ends once an untried move has shown nothing new, so that shallow schedules come first."""

    def __init__(self, ground: Ground) -> None:
        self.options: Options = {}
        self.anomaly: Anomaly | None = None
        self._ground = ground
        self._summary: RunSummary
        self._slack = self._calls_max = 0
        self._pauses = False

    def begin(self, data: st.DataObject) -> None:
        ground, evaluator = self._ground, self._ground.evaluator
        self._slack, setup = pick(data, _SLACKS), data.draw(ground.setups)
        if ground.beginnings:
            best = min(rank for rank, _ in ground.beginnings)
            begun = pick(
                data, [one for rank, one in ground.beginnings if rank <= best + self._slack]
            )
            schedule = Schedule(replace(setup, conversation=begun.setup.conversation), begun.moves)
            self._calls_max = evaluator.serial_calls(begun.setup) + pick(data, _SPARE_CALLS)
            self._pauses = bool(evaluator.first_runs) and pick(data, _PAUSES)
        else:
            self._step_to(Schedule(setup))
            serial = self._summary.ending
            if self.anomaly or not serial or self._meets_known_issue():
                return
            schedule = Schedule(setup, serial[: 1 + pick(data, range(len(serial)))])
            self._calls_max = _FREE
        self._step_to(schedule)
        self._offer()

    def make(self, move: Move) -> None:
        guidance, before, view = self._ground.guidance, self._summary.schedule, self._summary.view
        assert view is not None
        setup, moves = before.setup, (*before.moves, move)
        # The repeat comes in another second, minute and day, which a key must not depend on.
        has_broken_off = any(isinstance(one, Disturb) for one in moves) and move.do not in _OPENERS
        if self._pauses and has_broken_off and not setup.pause_before:
            setup = replace(setup, pause_before=view.next_call)
        guidance.note_moves(Schedule(setup, moves), since=max(len(before.moves) - 1, 0))
        self._step_to(Schedule(setup, moves))
        is_dull = guidance.is_untried(before, move) and not guidance.is_new_outcome(self._summary)
        # A call that a lease kept out may get in once that has expired.
        awaits_expiry = isinstance(move, Start) and move.call in self._summary.futile
        awaits_expiry &= "expire" in self.options and not any(one.do == "expire" for one in moves)
        goes_on = not is_dull or move.do in _OPENERS or self._slack == _FREE
        self.options = {}
        if goes_on or awaits_expiry:
            self._offer(only=None if goes_on else "expire")

    def _step_to(self, schedule: Schedule) -> None:
        self._summary, self.anomaly = self._ground.visit(schedule)

    def _meets_known_issue(self) -> bool:
        return any(one.subject == known_issues.SUBJECT for one in self._summary.signatures)

    def _offer(self, only: str | None = None) -> None:
        may_call = calls_in(self._summary.schedule.moves) < self._calls_max
        ranked = [
            (rank, move)
            for rank, move in ranked_options(
                self._ground.evaluator, self._ground.guidance, self._summary
            )
            if (may_call or not isinstance(move, Start)) and only in (None, move.do)
        ]
        best = min((rank for rank, _ in ranked), default=0)
        for rank, move in () if self._meets_known_issue() else ranked:
            if rank <= best + self._slack:
                self.options.setdefault(move.do, []).append(move)
