"""Stored copies of the undisturbed calls that many schedules begin with."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from itertools import takewhile

from thawline.fuzz.worker.protocol import Dice, Progress
from thawline.models.moves import Disturb, Fault, Move, Schedule, Start

# Copying costs about two runs, which a rare prefix would never pay back.
_SIGHTINGS_BEFORE_COPYING = 5
_COPIES_MAX = 64
_COUNTED_MAX = 10_000
_ATTEMPTS_MAX = 4


@dataclass(frozen=True)
class Copy:
    """All that some calls leave behind, provided that they leave nothing in a worker."""

    answers: tuple[Progress, ...]
    """What the workers told the driver."""
    dice: Mapping[str, Dice]
    """By worker."""
    rows: str
    """The SQL that puts them back."""
    thread_id: str

    def under(self, thread_id: str) -> "Copy":
        """Thread ids are all equally long, so one can replace another even in a blob."""
        rows = self.rows.replace(self.thread_id, thread_id)
        rows = rows.replace(self.thread_id.encode().hex(), thread_id.encode().hex())
        return replace(self, rows=rows, thread_id=thread_id)


@dataclass(frozen=True)
class Prefix:
    key: str
    moves: tuple[Move, ...]


class Prefixes:
    """A copy is used only after two runs, under different thread ids, have made the same one."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._sightings: Counter[str] = Counter()
        self._attempts: Counter[str] = Counter()
        self._unconfirmed: dict[str, Copy] = {}
        self._copies: dict[str, Copy] = {}

    def choose(self, schedule: Schedule, faults: Collection[Fault]) -> Copy | Prefix | None:
        """A copy to start from, or a prefix to copy on the way."""
        if not self._enabled or schedule.setup.program is not None:
            return None
        if len(self._sightings) > _COUNTED_MAX:
            self._sightings.clear()
        longest: Copy | None = None
        calls, key = _whole_calls(schedule.moves), repr((schedule.setup, sorted(faults)))
        for length, call in enumerate(calls, start=1):
            key += repr(call)
            if key in self._copies:
                longest = self._copies[key]
                continue
            self._sightings[key] += 1
            is_common = self._sightings[key] >= _SIGHTINGS_BEFORE_COPYING * length**2
            has_room = len(self._attempts) < _COPIES_MAX or key in self._attempts
            if is_common and has_room and self._attempts[key] < _ATTEMPTS_MAX:
                self._attempts[key] += 1
                return Prefix(key, calls[:length])
        return longest

    def offer(self, prefix: Prefix, copy: Copy) -> None:
        earlier = self._unconfirmed.pop(prefix.key, None)
        is_confirmed = earlier is not None and earlier.under(copy.thread_id) == copy
        (self._copies if is_confirmed else self._unconfirmed)[prefix.key] = copy

    def give_up(self) -> None:
        self._enabled = False


def _whole_calls(moves: tuple[Move, ...]) -> tuple[Move, ...]:
    calls = tuple(takewhile(lambda move: isinstance(move, Start), moves))
    is_disturbed = any(isinstance(move, Disturb) for move in moves[len(calls) :][:1])
    return calls[:-1] if is_disturbed else calls
