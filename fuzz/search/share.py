"""Which of the sweep's schedules a search may leave to other searches, earlier or simultaneous."""

import hashlib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import TypeAlias

from thawline.models.anomalies import Signature
from thawline.models.moves import Schedule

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


class Territory:
    def __init__(self, share: Share, earlier: Swept, reported: Collection[Signature]) -> None:
        """`reported` is read as it grows."""
        self.swept: dict[int, tuple[int, ...]] = {}
        self._share = share
        self._earlier = earlier
        self._reported = reported

    def leaves(self, schedule: Schedule) -> bool:
        key = digest(schedule)
        if key % self._share.count != self._share.index:
            return True
        # A schedule that failed runs again unless its findings are in this report already.
        gave = self._earlier.get(key)
        return gave is not None and (not gave or set(gave) <= set(map(digest, self._reported)))

    def note(self, schedule: Schedule, signatures: tuple[Signature, ...]) -> None:
        if len(self.swept) < SWEPT_MAX:
            self.swept[digest(schedule)] = tuple(map(digest, signatures))
