"""What a search tests, and so what decides its verdict."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias, get_args

from thawline.fuzz.config.paths import relative
from thawline.fuzz.config.target import Target
from thawline.models.anomalies import Contract
from thawline.models.faults import Fault
from thawline.models.values import digest


@dataclass(frozen=True)
class Plan:
    """What decides the verdict on a schedule."""

    target: Target
    contract: Contract = "exactly-once"
    faults: tuple[Fault, ...] = ("overlap",)
    pgbouncer: bool = False
    skip: tuple[str, ...] = ()
    """The names of what may stay untested."""
    hang_seconds: float | None = None
    reopens_saver: bool = False
    """`gate` tests what a saver stores, and not whether its connection comes back."""
    prefers_async: bool = False
    """For a case that was found with async calls, though its faults do not need them."""

    @property
    def identity(self) -> str:
        """The same for the shards of one search, on any machine."""
        target = replace(relative(self.target), env={}, config=None, context=None, allow=())
        return f"{digest((target, self.contract, self.faults, self.pgbouncer)):016x}"


Level: TypeAlias = Literal["store", "concurrency", "crashes", "graphs", "upgrade", "ownership"]
LEVELS: tuple[Level, ...] = get_args(Level)


@dataclass(frozen=True)
class SaverPlan:
    """What `thawline gate` asks of a saver."""

    saver: str
    previous_saver: str | None = None
    guard: str = "none"
    levels: tuple[Level, ...] = LEVELS
    required: tuple[Level, ...] = ()
