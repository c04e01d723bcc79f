"""The named ways in which a history departs from the model, and which of them count."""

from dataclasses import dataclass
from typing import Literal, NamedTuple, TypeAlias, get_args

Anomaly: TypeAlias = Literal[
    "duplicate-effect",
    "lost-effect",
    "unapproved-effect",
    "misrouted-answer",
    "forked-lineage",
    "lost-write",
    "broken-lineage",
    "state-mismatch",
    "stuck-thread",
    "unexpected-error",
]
ANOMALIES: tuple[Anomaly, ...] = get_args(Anomaly)

Contract: TypeAlias = Literal["exactly-once", "linear", "at-most-once", "at-least-once"]

_ALL = frozenset(ANOMALIES)
CONTRACTS: dict[Contract, frozenset[Anomaly]] = {
    "exactly-once": _ALL,
    "linear": _ALL - {"duplicate-effect"},
    "at-most-once": frozenset({"duplicate-effect", "unapproved-effect"}),
    "at-least-once": _ALL - {"duplicate-effect", "forked-lineage", "lost-write"},
}


INVARIANT_BROKEN = "your invariant does not hold"


class Signature(NamedTuple):
    """What makes two findings the same bug. The anomaly alone would hide one behind another."""

    anomaly: Anomaly
    subject: str
    """The effect, node or saver method that it concerns."""
    cause: str


@dataclass(frozen=True)
class Finding:
    anomaly: Anomaly
    subject: str
    cause: str
    expected: str
    observed: str

    def breaks(self, contract: Contract) -> bool:
        """The user's own invariants count under every contract."""
        return self.anomaly in CONTRACTS[contract] or self.cause == INVARIANT_BROKEN

    @property
    def signature(self) -> Signature:
        return Signature(self.anomaly, self.subject, self.cause)


@dataclass(frozen=True)
class Unknown:
    """A check that lacked the evidence to judge this history."""

    reason: str


Result: TypeAlias = Finding | Unknown
