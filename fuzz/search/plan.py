"""What to search, and the app as the driver knows it."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from thawline.fuzz.apps.catalog import APPS, generated_app
from thawline.fuzz.targets.target import GENERATED, Target
from thawline.models.anomalies import Contract
from thawline.models.moves import Fault, Setup
from thawline.models.reference import Reference
from thawline.models.values import Json


@dataclass(frozen=True)
class Plan:
    """What decides the verdict on a schedule."""

    target: Target
    contract: Contract = "exactly-once"
    faults: tuple[Fault, ...] = ("overlap",)
    pgbouncer: bool = False


class Known(Protocol):
    @property
    def inputs(self) -> tuple[Json, ...]: ...
    @property
    def reference(self) -> Reference: ...
    @property
    def answers(self) -> Callable[[Json], tuple[Json, ...]]: ...
    @property
    def askings_max(self) -> int | None:
        """How many questions of one node and turn the ending of a run answers."""


def built_in(target: Target, setup: Setup) -> Known:
    return generated_app(setup.program) if target.app == GENERATED else APPS[target.app]
