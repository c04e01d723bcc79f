"""The faults that the world may have, and what each can do to a call at a gate."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Literal, TypeAlias

from thawline.models.gates import GATE_KINDS, Gate, GateKind

Fault: TypeAlias = str
"""One of `FAULTS`."""


_OPERATIONS = tuple(kind for kind in GATE_KINDS if kind != "assignment")


@dataclass(frozen=True)
class Disturbance:
    """Something that a move does to a call at a gate. Its action is in `fuzz/worker/actions.py`."""

    name: str
    """The `do` of its move."""
    words: str
    """For the story, after `call 2`. The gate's label goes in the braces."""
    kinds: tuple[GateKind, ...] = _OPERATIONS
    only_writes: bool = False
    only_http: bool = False
    then: Literal["goes on", "is held", "is cut off", "is killed"] = "goes on"
    """What becomes of the call. The last two befall its whole worker."""
    needs_async: bool = False
    cuts: bool = False
    """It ends its worker's connections to Postgres."""
    may_be_handled: bool = False
    """An app may rightly go another way, as with a fallback."""

    def fits(self, gate: Gate) -> bool:
        return (
            gate.kind in self.kinds
            and (gate.writes or not self.only_writes)
            and (gate.is_http or not self.only_http)
        )


# A fault with no disturbance only allows other moves: see `needs` in view.py.
_TABLE: dict[Fault | None, list[Disturbance]] = {
    None: [
        Disturbance("freeze", "FREEZES before `{}`", then="is held"),
        Disturbance("delay", "is SLOW at `{}`; the rest of it goes on"),
    ],
    "overlap": [],
    "retry": [],
    "crash": [Disturbance("crash", "is KILLED with its worker before `{}`", then="is killed")],
    "saver-error": [
        Disturbance("fail-before", "gets an ERROR from `{}`, which does nothing", ("saver",)),
        Disturbance(
            "fail-after", "gets an ERROR from `{}`, which took effect", ("saver",), only_writes=True
        ),
    ],
    "lease-expiry": [],
    "clock-skew": [],
    "partition": [
        Disturbance(
            "partition",
            "is CUT OFF from the database, and held, before `{}`",
            then="is cut off",
            cuts=True,
        ),
        Disturbance(
            "drop",
            "has its worker's CONNECTIONS DROPPED before `{}`",
            ("effect", "model", "node", "reply"),
            cuts=True,
        ),
    ],
    "effect-error": [
        Disturbance("fail", "gets an ERROR from `{}`", ("effect", "model"), may_be_handled=True),
        Disturbance(
            "lose-reply",
            "LOSES THE REPLY to `{}`, which took effect",
            only_writes=True,
            only_http=True,
            may_be_handled=True,
        ),
    ],
    "cancel": [
        Disturbance("cancel", "is CANCELLED before `{}`", needs_async=True),
        Disturbance("disconnect", "is CANCELLED by an AnyIO scope before `{}`", needs_async=True),
    ],
    "edit": [],
    "other-thread": [],
    "slow": [
        Disturbance(
            "stall",
            "gets NO ANSWER from `{}` for minutes",
            ("effect", "model", "request"),
            may_be_handled=True,
        )
    ],
    "drain": [
        Disturbance(
            "drain",
            "is told to SHUT DOWN with its worker before `{}`",
            ("effect", "model", "node", "saver"),
            may_be_handled=True,
        )
    ],
    "preempt": [
        Disturbance("preempt", "is PREEMPTED before `{}`; the rest of it goes on", ("assignment",)),
        Disturbance(
            "suspend", "is PREEMPTED, and held, before `{}`", ("assignment",), then="is held"
        ),
    ],
}

FAULTS: tuple[Fault, ...] = tuple(filter(None, _TABLE))
DISTURBANCES = {row.name: row for rows in _TABLE.values() for row in rows}
DISTURBANCE_NEEDS: dict[str, frozenset[Fault]] = {
    row.name: frozenset([fault] if fault else []) for fault, rows in _TABLE.items() for row in rows
}


def needs_async(faults: Collection[Fault]) -> bool:
    return any(row.needs_async for fault in faults for row in _TABLE[fault])
