"""One part of a split search."""

from dataclasses import dataclass

from thawline.models.values import digest


@dataclass(frozen=True)
class Shard:
    """One of `count` parts of a search, counted from 0."""

    index: int = 0
    count: int = 1
    round: int = 0
    """How often this part has been handed out before."""

    @property
    def label(self) -> str | None:
        """As `--shard` spells it."""
        return f"{self.index + 1}/{self.count}" if self.count > 1 else None

    def split(self, ways: int) -> list["Shard"]:
        return [Shard(self.index + self.count * way, self.count * ways) for way in range(ways)]

    def owns(self, part: object) -> bool:
        return self.count == 1 or digest(part) % self.count == self.index

    def seed(self, seed: int) -> int:
        return seed if self == Shard() else digest((seed, self))
