"""Scenarios written by hand: the known findings, and takeovers of a thread."""

from collections.abc import Iterator

from thawline.models.anomalies import Signature
from thawline.models.store import known
from thawline.models.store.ops import Claim, DeleteThread, Get, List, Op, Put, PutWrites
from thawline.models.store.scenario import Ask, Release, Step

_ROOT = Put(10)
_CHILD = Put(20, 10, (("messages", "list#1"),))
_GATES_MAX = 8

# The stock `delete_thread` has four gates: one before each table, and one before its commit.
KNOWN: dict[Signature, tuple[Step, ...]] = {
    known.PUT_LOSES_VALUES: (Ask(_ROOT), Ask(DeleteThread(), at=2), Ask(_CHILD, "B")),
    known.WRITE_SURVIVES: (
        *(Ask(_ROOT), Ask(DeleteThread(), at=4)),
        *(Ask(_CHILD, "B"), Ask(List(), "B")),
    ),
    known.LIST_HOLDS_LOCK: (Ask(_ROOT), Ask(List(), at=2), Ask(Get())),
    known.LATE_PUT_WINS: (Ask(Put(20)), Ask(_ROOT, "B")),
}


def takeovers(rival: str) -> Iterator[tuple[Step, ...]]:
    """Worker A owns a thread, and `rival` takes it over: between A's writes, then inside one."""
    owned = (Ask(Claim(1)), Ask(Put(10, owner=1)))
    values = (("messages", "list#1"),)
    stale: list[Op] = [Put(30, 10, values, owner=1), PutWrites(10, 0, values, owner=1)]
    takeover = (Ask(Claim(2), rival), Ask(List(), rival))
    onward = (
        Ask(PutWrites(10, 0, (("messages", "list#2"),), owner=2), rival),
        Ask(Put(20, 10, (("messages", "list#2"),), owner=2), rival),
    )
    for write in stale:
        yield (*owned, *takeover, Ask(write), *onward, Ask(write))
    yield (*owned, Ask(Claim(2, "T"), rival), *map(Ask, stale))
    for at in range(1, _GATES_MAX):
        for write in stale:
            yield (*owned, Ask(write, at=at), *takeover, Release(), Release(), Release())
