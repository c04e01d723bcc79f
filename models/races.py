"""A race is two operations of overlapping calls on one resource, of which at least one writes."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from thawline.models.checks.facts import Facts
from thawline.models.gates import Gate
from thawline.models.run import Run

_OCCURRENCES_MAX = 3


class Race(NamedTuple):
    """By the gates' labels."""

    earlier: str
    """Of the call that started first."""
    later: str
    is_across_threads: bool


def can_race(gate: Gate) -> bool:
    """A saver call counts as one operation, whatever statements it sends."""
    return bool(gate.resource) and not gate.within and gate.occurrence <= _OCCURRENCES_MAX


def races_in(played: Run) -> Iterator[tuple[Race, bool]]:
    """Each with whether the later call's operation came first."""
    if not played.needed & {"overlap", "other-thread"}:
        return
    operations: defaultdict[int, list[tuple[int, Gate]]] = defaultdict(list)
    for place, (call, gate) in enumerate(played.trace):
        if isinstance(gate, Gate) and can_race(gate):
            operations[call].append((place, gate))
    for first, second in combinations(Facts(played.history).calls.values(), 2):
        is_across = first.started.thread != second.started.thread
        for at, one in operations[first.number] if second.start < first.end else ():
            for other_at, other in operations[second.number]:
                is_shared = one.resource == other.resource and not (
                    is_across and one.kind == "saver"
                )
                if is_shared and (one.writes or other.writes):
                    yield Race(one.label, other.label, is_across), other_at < at
