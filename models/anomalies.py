"""The named ways in which a history departs from the model, and which of them count."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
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


_WHEN = "; when "
_AND = " and "

INVARIANT_BROKEN = "your invariant does not hold"


class Signature(NamedTuple):
    """What makes two findings the same bug. The anomaly alone would hide one behind another."""

    anomaly: Anomaly
    subject: str
    """The effect, node or saver method that it concerns."""
    cause: str
    """For a saver, it ends with the disturbances before it, to tell a race from a serial bug."""

    @property
    def clause(self) -> "Signature":
        """What is wrong, whatever led to it."""
        return self._replace(cause=self.cause.partition(_WHEN)[0])

    @property
    def circumstances(self) -> frozenset[str]:
        return frozenset(filter(None, self.cause.partition(_WHEN)[2].split(_AND)))

    def covers(self, other: "Signature") -> bool:
        """Whether `other` is the same clause after the same disturbances, or after more of them."""
        return self.clause == other.clause and self.circumstances <= other.circumstances


@dataclass(frozen=True)
class Finding:
    """One departure from the model, with what was expected and what was observed."""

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

    def under(self, circumstances: Iterable[str]) -> "Finding":
        return replace(self, cause=self.cause + _WHEN + _AND.join(sorted(circumstances)))


@dataclass(frozen=True)
class Unknown:
    """A check that lacked the evidence to judge this history."""

    reason: str


Result: TypeAlias = Finding | Unknown
