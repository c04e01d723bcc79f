"""The cells of the guard matrix: each guard under each fault, and each documented claim."""

import math
from dataclasses import dataclass

from thawline.fuzz.cases.case import Case
from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.models.anomalies import CONTRACTS, Anomaly, Contract
from thawline.models.faults import FAULTS, Fault

APPS = ("approval", "form", "parallel-approvals", "chat", "agent")


@dataclass(frozen=True)
class Cell:
    guard: str
    faults: tuple[Fault, ...]
    contract: Contract = "exactly-once"
    breaks_with: Anomaly | None = None
    """The anomaly that is claimed to occur. The search passes over others."""
    schedules: int = 200
    """How many distinct ones must find nothing, over all its apps."""
    apps: tuple[str, ...] = APPS
    pgbouncer: bool = False
    stops: Anomaly | None = None
    """The one anomaly that is claimed not to occur, where the rest of the contract may break."""

    @property
    def name(self) -> str:
        parts = [self.guard, ",".join(self.faults) or "none", self.contract, self.breaks_with]
        return "/".join(filter(None, [*parts, "pgbouncer" if self.pgbouncer else None]))

    @property
    def schedules_per_app(self) -> int:
        return math.ceil(self.schedules / len(self.apps))

    def plan(self, app: str) -> Plan:
        return Plan(Target(app, self.guard), self.contract, self.faults, self.pgbouncer)

    def is_broken_by(self, case: Case) -> bool:
        only = self.breaks_with or self.stops
        anomalies = {only} if only else CONTRACTS[self.contract]
        return (
            (case.target.guard, case.needs.pgbouncer) == (self.guard, self.pgbouncer)
            and case.target.app in self.apps
            and set(case.faults) <= set(self.faults)
            and case.finding is not None
            and case.finding.anomaly in anomalies
        )


def _with_a_rival(fault: Fault) -> tuple[Fault, ...]:
    """A lease that expires does no harm until another call takes over."""
    return ("overlap", fault) if fault == "lease-expiry" else (fault,)


ALL = tuple(fault for fault in FAULTS if fault != "preempt")
GRID: dict[tuple[Fault, ...], list[Cell]] = {
    faults: [Cell(guard, faults) for guard in GUARDS] for faults in ((), *map(_with_a_rival, ALL))
}

_TAKEOVER: tuple[Fault, ...] = ("overlap", "lease-expiry")
SEVEN: tuple[Fault, ...] = (
    *("overlap", "retry", "crash", "saver-error"),
    *("lease-expiry", "clock-skew", "partition"),
)
TEN = (*SEVEN, "other-thread", "slow", "drain")


def _breaks(guard: str, faults: tuple[Fault, ...], contract: Contract, anomaly: Anomaly) -> Cell:
    return Cell(guard, faults, contract, anomaly, 1000, ("approval",))


CLAIMS = [
    _breaks("none", ("overlap",), "at-most-once", "duplicate-effect"),
    _breaks("none", ("overlap",), "linear", "forked-lineage"),
    _breaks("local-lock", ("overlap",), "at-most-once", "duplicate-effect"),
    Cell("advisory-lock", ("overlap", "retry"), schedules=400),
    _breaks("advisory-lock", ("crash",), "at-most-once", "duplicate-effect"),
    _breaks("advisory-lock", ("partition",), "at-most-once", "duplicate-effect"),
    Cell("advisory-lock", ("overlap", "retry"), schedules=100, pgbouncer=True),
    Cell("checked-lease", ("overlap", "retry"), "linear", schedules=200),
    _breaks("checked-lease", _TAKEOVER, "linear", "lost-write"),
    Cell("claim", ALL, "at-most-once", schedules=400, apps=("approval", "agent")),
    Cell(
        "claim", SEVEN, "at-most-once", schedules=300, apps=("generated",), stops="duplicate-effect"
    ),
    _breaks("claim", ("crash",), "exactly-once", "stuck-thread"),
    _breaks("claim", ("overlap",), "linear", "forked-lineage"),
    Cell("fence", ("overlap", "crash", "lease-expiry"), "linear", schedules=400),
    _breaks("fence", _TAKEOVER, "at-most-once", "duplicate-effect"),
    Cell("once", SEVEN, schedules=100, pgbouncer=True),
    Cell("once", SEVEN, schedules=10_000),
    Cell("once", TEN, schedules=3000),
]
