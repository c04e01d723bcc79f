"""Which schedules need no run, because one that froze the same call earlier stands for them.

Take a schedule, and move one of its freezes on by a step. If that step commutes with all that the
other calls did while the call was held, the two runs are the same. They also have as many
preemptions, so a bound on those loses nothing.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import takewhile
from typing import NamedTuple

from thawline.fuzz.search.cache import RunSummary
from thawline.models.commuting import Conflicts, Touch, commute
from thawline.models.gates import Gate
from thawline.models.moves import Move, Schedule, Start, Thaw, running_call


class _Sleeper(NamedTuple):
    summary: RunSummary
    others_did: Touch


class SleepSet:
    """For the freezes that may follow one schedule, gate after gate.

    What came after an earlier freeze sleeps until the call takes a step that conflicts with it.
    """

    def __init__(self, conflicts: Conflicts, before: Schedule) -> None:
        self._conflicts = conflicts
        self._call = running_call(before.moves)
        self._length = len(before.moves) + 1
        self._gate: Gate
        self._schedules: dict[tuple[str, ...], _Sleeper] = {}
        """By the moves after the freeze."""
        self._subtrees: dict[tuple[str, ...], Touch] = {}
        """By the first of those moves, what others did in any schedule that begins so."""

    def move_on(self, before: Gate | None, gate: Gate) -> None:
        """Freeze at `gate` from now on. `before` is the last freeze's, if a step leads from it."""
        self._gate = gate
        # What the caller hears opens other moves. It has a chunk by the time of that chunk's gate.
        if before is None or before.kind in ("reply", "chunk") or gate.kind == "chunk":
            self._schedules, self._subtrees = {}, {}
            return
        step = self._conflicts.of_step(before, gate)
        self._schedules = {
            key: one for key, one in self._schedules.items() if commute(step, one.others_did)
        }
        self._subtrees = {key: did for key, did in self._subtrees.items() if commute(step, did)}

    def covers(self, schedule: Schedule) -> bool:
        """Whether this schedule sleeps, and all that begin with it."""
        return self._key(schedule) in self._subtrees

    def reuse(self, schedule: Schedule) -> RunSummary | None:
        """If this schedule sleeps, count it as tried, and give what a run of it would show."""
        if (sleeper := self._schedules.get(key := self._key(schedule))) is None:
            return None
        view, after, thaw = sleeper.summary.view, schedule.moves[self._length :], Thaw(self._call)
        if view and after[-1:] == (thaw,) and thaw not in after[:-1]:
            # In that run the call was thawed at an earlier gate, and had more of them ahead.
            labels = [gate.label for gate in view.upcoming]
            if self._gate.label not in labels:
                return None
            view = view._replace(upcoming=view.upcoming[labels.index(self._gate.label) :])
        self._add_to_subtree(key, sleeper.others_did)
        return replace(sleeper.summary, schedule=schedule, view=view)

    def add(self, schedule: Schedule, summary: RunSummary) -> None:
        key = self._key(schedule)
        others_did = self._conflicts.of_steps(self._while_held(summary))
        if _lets_others_go((summary.schedule.moves + summary.ending)[self._length :], self._call):
            others_did |= self._conflicts.of_ungated_code
        self._schedules[key] = _Sleeper(summary, others_did)
        self._add_to_subtree(key, others_did)

    def _key(self, schedule: Schedule) -> tuple[str, ...]:
        return tuple(move.spelling for move in schedule.moves[self._length :])

    def _add_to_subtree(self, key: tuple[str, ...], others_did: Touch) -> None:
        if first := key[:1]:
            self._subtrees[first] = self._subtrees.get(first, Touch.NOTHING) | others_did

    def _while_held(self, summary: RunSummary) -> Iterator[Gate | str]:
        """What others did between the call's last step and its passing the gate."""
        call, trace = self._call, summary.trace
        moves = summary.schedule.moves + summary.ending
        workers = {move.call: move.worker for move in moves if isinstance(move, Start)}
        passed = [(by, step.label if isinstance(step, Gate) else step) for by, step in trace]
        if (call, self._gate.label) not in passed:  # It died there.
            yield "crash"
            return
        frozen_at = thawed_at = passed.index((call, self._gate.label))
        while frozen_at > summary.starts[call] and trace[frozen_at - 1][0] != call:
            frozen_at -= 1
        later = moves[self._length :]
        # A call that waits, as for a lock, is still in the middle of its last step.
        last_steps = {
            by: step for by, step in trace[:frozen_at] if by != call and Thaw(by) in later
        }
        for by, step in (*last_steps.items(), *trace[frozen_at:thawed_at]):
            yield "same process" if workers.get(by) == workers[call] else step


def _lets_others_go(moves: tuple[Move, ...], held: int) -> bool:
    """Whether these moves start or thaw another call before they thaw `held`."""
    meanwhile = takewhile(lambda move: move != Thaw(held), moves)
    return any(isinstance(move, Start | Thaw) for move in meanwhile)
