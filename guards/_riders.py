"""Changes that travel in a statement on the lease, and so cost no round trip of their own."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

IF_HELD = "EXISTS (SELECT FROM lease)"
"""Each rider's condition. Without it, a stale call could lock or delete its successor's rows."""


@dataclass(frozen=True)
class Rider:
    statement: str
    values: Mapping[str, Any] = field(default_factory=dict)
    """Besides `thread_id`."""


def carrying(statement: str, rider: Rider | None) -> str:
    """`statement` returns a row if the lease is held, and so does the result."""
    if rider is None:
        return statement
    return f"WITH lease AS ({statement}), rider AS ({rider.statement}) TABLE lease"


def values_of(rider: Rider | None) -> Mapping[str, Any]:
    return rider.values if rider else {}
