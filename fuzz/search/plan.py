"""What to search, and the app as the driver knows it."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, replace
from typing import Protocol

from thawline.fuzz.apps.catalog import APPS, generated_app
from thawline.fuzz.driver.engine import Engine, Habits
from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.search.share import digest
from thawline.fuzz.targets.paths import relative
from thawline.fuzz.targets.target import GENERATED, Target
from thawline.models.anomalies import Contract
from thawline.models.moves import Fault, Setup
from thawline.models.reference import Reference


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

    @property
    def identity(self) -> str:
        """The same for the shards of one search, on any machine."""
        target = replace(relative(self.target), env={}, config=None, context=None, allow=())
        return f"{digest((target, self.contract, self.faults, self.pgbouncer)):016x}"

    def engine(self, lab: Lab) -> AbstractContextManager[Engine]:
        return lab.engine(self.target, self.pgbouncer, hang_seconds=self.hang_seconds)


class Known(Habits, Protocol):
    @property
    def reference(self) -> Reference: ...


def built_in(target: Target, setup: Setup) -> Known:
    return generated_app(setup.program) if target.app == GENERATED else APPS[target.app]
