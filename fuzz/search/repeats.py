"""Rations the schedules that look as if they would repeat an earlier run.

They are never dropped: the same order of gates on another worker finds state that a process keeps.
"""

import re
from collections import Counter

from thawline.fuzz.search.explorer import Verdict
from thawline.models.moves import Schedule

_WORKER = re.compile(r", worker='\w'(?!, seconds)")
_RUNS_PER_REPEAT_MIN = 16
_RUNS_PER_REPEAT_MAX = 128
_RUNS_PER_REPEAT_GROWTH = 4
_REMEMBERED_MAX = 100_000


class Repeats:
    def __init__(self) -> None:
        self._shapes: set[int] = set()
        self._tried: Counter[object] = Counter()
        self._repeated: Counter[object] = Counter()
        self._runs_owed = 0
        self._runs_per_repeat = _RUNS_PER_REPEAT_MIN

    def suspects(self, schedule: Schedule) -> bool:
        """If it has run on other workers, or moves like its last have mostly repeated a run."""
        if _shape(schedule) in self._shapes:
            return True
        return any(2 * self._repeated[kind] > self._tried[kind] + 1 for kind in _kinds(schedule))

    def allows_suspect(self) -> bool:
        return self._runs_owed <= 0

    def note(self, verdict: Verdict, was_suspect: bool) -> None:
        """A suspect that turns out to be new uses up none of the ration, and a repeat cuts it."""
        schedule = verdict.schedule
        if was_suspect and verdict.is_repeat:
            self._runs_owed = min(self._runs_per_repeat, _RUNS_PER_REPEAT_MAX)
            self._runs_per_repeat += _RUNS_PER_REPEAT_GROWTH
        self._runs_owed -= 1
        if _shape(schedule) in self._shapes:
            return
        self.know(schedule)
        for kind in _kinds(schedule):
            self._tried[kind] += 1
            self._repeated[kind] += verdict.is_repeat

    def know(self, schedule: Schedule) -> None:
        if len(self._shapes) < _REMEMBERED_MAX:
            self._shapes.add(_shape(schedule))


def _shape(schedule: Schedule) -> int:
    """Equal for schedules that differ only in their workers."""
    moves = "".join(move.spelling for move in schedule.moves)
    return hash((schedule.setup.spelling, _WORKER.sub("", moves)))


def _kinds(schedule: Schedule) -> list[object]:
    """The last move, with the sort of the one before it, and then with its gate too."""
    words = [(move.do, getattr(move, "at", None)) for move in schedule.moves[-2:]]
    if len(words) < 2:
        return []
    (before, before_at), last = words
    return [(schedule.setup.durability, before, at, last) for at in {None, before_at}]
