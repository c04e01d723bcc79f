"""Stored copies of the undisturbed calls that many schedules begin with."""

from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from itertools import takewhile

from thawline.fuzz.postgres.refill import Refill
from thawline.fuzz.worker.protocol import Dice, Progress
from thawline.models.moves import Disturb, Fault, Move, Schedule, Start

# Copying costs about two runs, which a rare prefix would never pay back.
_SIGHTINGS_BEFORE_COPYING = 4
_COPIES_MAX = 64
_COUNTED_MAX = 10_000
# An app that hashes its thread id into a few buckets makes two copies alike by chance.
_COPIES_ALIKE_MIN = 4
_FAILED_ATTEMPTS_MAX = 3


@dataclass(frozen=True)
class Copy:
    """All that some calls leave behind, provided that they leave nothing in a worker."""

    answers: tuple[Progress, ...]
    """What the workers told the driver."""
    dice: Mapping[str, Dice]
    """By worker."""
    rows: Refill

    def is_like(self, other: "Copy") -> bool:
        has_same_rows = self.rows.is_like(other.rows)
        return has_same_rows and (self.answers, self.dice) == (other.answers, other.dice)


@dataclass(frozen=True)
class Prefix:
    key: str
    moves: tuple[Move, ...]


class Prefixes:
    """A copy is used only after several runs, under different thread ids, have all made it."""

    def __init__(self, enabled: bool) -> None:
        self._enabled = enabled
        self._sightings: Counter[str] = Counter()
        self._attempts: Counter[str] = Counter()
        self._unconfirmed: dict[str, list[Copy]] = {}
        self._copies: dict[str, Copy] = {}

    @property
    def in_use(self) -> bool:
        return bool(self._copies)

    def choose(self, schedule: Schedule, faults: Collection[Fault]) -> Copy | Prefix | None:
        """A copy to start from, or a prefix to copy on the way."""
        if not self._enabled or schedule.setup.program is not None:
            return None
        if len(self._sightings) > _COUNTED_MAX:
            self._sightings.clear()
        longest: Copy | None = None
        calls, key = _whole_calls(schedule.moves), repr((schedule.setup, sorted(faults)))
        for length, call in enumerate(calls, start=1):
            key += call.spelling
            if key in self._copies:
                longest = self._copies[key]
                continue
            self._sightings[key] += 1
            is_common = self._sightings[key] >= _SIGHTINGS_BEFORE_COPYING * length**2
            has_room = len(self._attempts) < _COPIES_MAX or key in self._attempts
            failed = self._attempts[key] - len(self._unconfirmed.get(key, ()))
            if is_common and has_room and failed < _FAILED_ATTEMPTS_MAX:
                self._attempts[key] += 1
                return Prefix(key, calls[:length])
        return longest

    def offer(self, prefix: Prefix, copy: Copy) -> None:
        alike = self._unconfirmed.setdefault(prefix.key, [])
        alike.append(copy)
        if not alike[0].is_like(copy):
            self.give_up()
        elif len(alike) == _COPIES_ALIKE_MIN:
            self._copies[prefix.key] = self._unconfirmed.pop(prefix.key)[0]

    def give_up(self) -> None:
        self._enabled = False
        self._copies.clear()


def _whole_calls(moves: tuple[Move, ...]) -> tuple[Move, ...]:
    calls = tuple(takewhile(lambda move: isinstance(move, Start), moves))
    is_disturbed = any(isinstance(move, Disturb) for move in moves[len(calls) :][:1])
    return calls[:-1] if is_disturbed else calls
