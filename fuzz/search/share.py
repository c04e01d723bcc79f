"""Which of the sweep's schedules a search may leave to other searches, earlier or simultaneous."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from thawline.models.anomalies import Signature
from thawline.models.moves import Disturb, Schedule

Swept: TypeAlias = Mapping[int, tuple[int, ...]]
"""The digest of each schedule that has run, with those of the findings that it gave."""

# The sweep goes outward from the serial run, so the first are those that a later night meets.
SWEPT_MAX = 200_000


@dataclass(frozen=True)
class Share:
    """One of `count` parts of a search, counted from 0."""

    index: int = 0
    count: int = 1
    round: int = 0
    """How often this part has been handed out before."""

    @property
    def label(self) -> str | None:
        """As `--shard` spells it."""
        return f"{self.index + 1}/{self.count}" if self.count > 1 else None

    def split(self, ways: int) -> list["Share"]:
        return [Share(self.index + self.count * way, self.count * ways) for way in range(ways)]

    def seed(self, seed: int) -> int:
        return seed if self == Share() else digest((seed, self))


def digest(value: object) -> int:
    """Unlike `hash`, the same in every process."""
    text = repr(value).encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest())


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


class Territory:
    def __init__(self, share: Share, earlier: Swept, reported: Collection[Signature]) -> None:
        """`reported` is read as it grows."""
        self.swept: dict[int, tuple[int, ...]] = {}
        self._share = share
        self._earlier = earlier
        self._reported = reported

    def leaves(self, schedule: Schedule) -> bool:
        """Whether it need not run for its own sake."""
        if not self._owns(_branch(schedule) or schedule):
            return True
        if not self._earlier:
            return False
        # A schedule that failed runs again unless its findings are in this report already.
        gave = self._earlier.get(digest(schedule))
        return gave is not None and (not gave or set(gave) <= set(map(digest, self._reported)))

    def leaves_all_from(self, schedule: Schedule) -> bool:
        """Whether its successors, too, are another's."""
        branch = _branch(schedule)
        return branch is not None and not self._owns(branch)

    def _owns(self, part: object) -> bool:
        return self._share.count == 1 or digest(part) % self._share.count == self._share.index

    def note(self, schedule: Schedule, signatures: tuple[Signature, ...]) -> None:
        if len(self.swept) < SWEPT_MAX:
            self.swept[digest(schedule)] = tuple(map(digest, signatures))
