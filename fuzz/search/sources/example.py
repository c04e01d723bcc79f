"""One example of the state machine: its schedule so far, and the moves that are worth drawing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import TypeVar

from hypothesis import strategies as st

from thawline.fuzz.apps import known_issues
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.sources.guidance import EXHAUSTED, Guidance, Option, Place, key_of
from thawline.models.anomalies import Anomaly
from thawline.models.moves import Disturb, Schedule, Setup, Start, calls_in

Item = TypeVar("Item")

FREE = EXHAUSTED
"""The slack of an example that goes on however far it gets."""

# Calls beyond the serial run's. A start is always open, so unchecked they crowd out the faults.
_SPARE_CALLS = (2, 2, 3, 9)
_RANK_IN_A_PROGRAM = 2
# By how much one move of such an example may trail the best.
_SLACKS_OF_A_MOVE = (0, 1, 1, 2, FREE)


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
    """Each with a drawn program."""
    beginnings: Sequence[tuple[Schedule, Place]]
    """Calls in a row. A drawn program has none."""
    slacks: Sequence[int]
    """By how much the rank of an example may trail the best."""
    variation: int
    pauses: bool
    """Whether a repeat comes in another second, minute and day, which a key must not depend on."""
    visit: Callable[[Schedule], tuple[RunSummary, Anomaly | None]]
    """Judges a schedule, and says what to fail with, if anything."""


class Example:
    """It ends where no move leads on to an untried schedule within its rank."""

    def __init__(self, ground: Ground) -> None:
        self.options: dict[str, list[Option]] = {}
        self.anomaly: Anomaly | None = None
        self._ground = ground
        self._summary: RunSummary
        self._rank_max = 0
        self._calls_max = self._slack_of_a_move = FREE

    def begin(self, data: st.DataObject) -> None:
        ground, evaluator = self._ground, self._ground.evaluator
        slack = pick(data, ground.slacks)
        if slack == FREE:
            self._slack_of_a_move = pick(data, _SLACKS_OF_A_MOVE)
        if not ground.beginnings:
            return self._begin_program(data, slack)
        promises = [ground.guidance.promise(place) for _, place in ground.beginnings]
        self._rank_max = min(promises) + slack
        fitting = [
            one
            for one, rank in zip(ground.beginnings, promises, strict=True)
            if rank <= self._rank_max
        ]
        schedule, place = pick(data, fitting)
        if self._rank_max >= FREE:
            self._calls_max = evaluator.serial_calls(schedule.setup) + pick(data, _SPARE_CALLS)
        return self._step_to(schedule, place)

    def _begin_program(self, data: st.DataObject, slack: int) -> None:
        setup = data.draw(self._ground.setups)
        self._summary, self.anomaly = self._ground.visit(Schedule(setup))
        serial, self._rank_max = self._summary.ending, _RANK_IN_A_PROGRAM + slack
        if serial and not (self.anomaly or self._meets_known_issue()):
            schedule = Schedule(setup, serial[: 1 + pick(data, range(len(serial)))])
            self._step_to(schedule, Place(key_of(schedule), 0))

    def make(self, option: Option) -> None:
        ground, before, view = self._ground, self._summary.schedule, self._summary.view
        assert view is not None
        (move, place), setup = option, before.setup
        moves = (*before.moves, move)
        # A run for the way there is saved if only the last move brings a change of setup.
        if not place.awaits_follower and ground.guidance.is_untried(place):
            setup = replace(setup, variation=ground.variation or setup.variation)
            is_repeat = any(isinstance(one, Disturb) for one in moves)
            if ground.pauses and is_repeat and not setup.pause_before:
                setup = replace(setup, pause_before=view.next_call)
        self._step_to(Schedule(setup, moves), place)
        if ground.evaluator.first_runs and ground.guidance.is_first_of_its_kind(place):
            self._repeat_a_key_later()

    def _repeat_a_key_later(self) -> None:
        """It may have been the same only because the time was."""
        schedule, call = self._summary.schedule, self._summary.repeats_key_in
        if call and not (self.anomaly or schedule.setup.pause_before):
            paused = replace(schedule, setup=replace(schedule.setup, pause_before=call))
            self.anomaly = self._ground.visit(paused)[1]

    def _step_to(self, schedule: Schedule, place: Place) -> None:
        evaluator, guidance = self._ground.evaluator, self._ground.guidance
        self._summary, self.anomaly = self._ground.visit(schedule)
        self.options = {}
        if self._meets_known_issue():
            return
        may_call = calls_in(schedule.moves) < self._calls_max
        rules = evaluator.options(self._summary).values()
        options = [
            one
            for one in guidance.visit(place, self._summary, rules)
            if may_call or not isinstance(one.move, Start)
        ]
        nearest = min((one.place.rank for one in options), default=0)
        for one in options:
            is_near = one.place.rank <= nearest + self._slack_of_a_move
            if is_near and guidance.promise(one.place) <= self._rank_max:
                self.options.setdefault(one.move.do, []).append(one)

    def _meets_known_issue(self) -> bool:
        return any(one.subject == known_issues.SUBJECT for one in self._summary.signatures)
