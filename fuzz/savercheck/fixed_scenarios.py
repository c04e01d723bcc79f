"""Scenarios written by hand: a tour of the contract, the known findings, and takeovers."""

from collections.abc import Iterator

from thawline.fuzz.savercheck.player import SaverRun
from thawline.models.anomalies import Signature
from thawline.models.store import known
from thawline.models.store.ops import (
    CHANNELS,
    CONSTANTS,
    EMPTY,
    KINDS,
    NAMESPACES,
    TASKS,
    THREADS,
    Claim,
    CopyThread,
    DeleteForRuns,
    DeleteThread,
    DeltaHistory,
    Get,
    List,
    Op,
    Prune,
    Put,
    PutWrites,
    SetUp,
)
from thawline.models.store.scenario import Ask, Release, Step

_ROOT = Put(10)
_CHILD = Put(20, 10, (("messages", "list#1"),))
_GATES_MAX = 8
# As long as the namespace of a subgraph a few levels down really is.
_DEEP = "|".join(f"research_team_{depth}:{TASKS[depth][0]}" for depth in range(5))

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


def aimed_anew(steps: tuple[Step, ...], run: SaverRun) -> tuple[Step, ...] | None:
    """A saver may need more than one statement before its `list` yields the first item."""
    if steps != KNOWN[known.LIST_HOLDS_LOCK]:
        return None
    kinds = [gate.kind for record in run.records if record.step == 1 for gate in record.gates]
    if "chunk" not in kinds[2:] or "chunk" in kinds[:2]:
        return None
    return (steps[0], Ask(List(), at=kinds.index("chunk") + 1), *steps[2:])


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


def tours() -> Iterator[tuple[Ask, ...]]:
    """Each clause for one caller at least once, so that a slow machine or a seed misses none."""
    for calls in (_writes(), _lineage(), _lanes(), _values()):
        yield tuple(Ask(op, "AB"[index % 2]) for index, op in enumerate(calls))
    yield tuple(_memories())


def _memories() -> Iterator[Ask]:
    """A saver may remember what it has read or sent, and another process then changes that."""
    stored = Put(20, 10, (("messages", "list#1"), ("summary", "text#2")))
    reads: list[Op] = [Get(), Get(20), List()]
    changes: list[tuple[Op, str]] = [
        (Put(10), "A"),
        (stored, "A"),
        (PutWrites(20, 0, (("__interrupt__", "interrupt#3"),)), "B"),
        (PutWrites(20, 0, (("__interrupt__", "interrupt#4"),)), "B"),
        (PutWrites(20, 1, stored.values), "A"),
        (DeleteThread(), "B"),
        (stored, "A"),
        (PutWrites(20, 1, stored.values), "A"),
        (Put(30, None, stored.values, THREADS[1]), "A"),
        (DeleteThread(), "A"),
        (stored, "A"),
    ]
    for change, worker in changes:
        yield Ask(change, worker)
        yield from map(Ask, reads)


def _writes() -> Iterator[Op]:
    yield Put(10, values=(("messages", "list#1"),))
    for task in range(len(TASKS)):
        yield PutWrites(10, task, (("summary", f"text#{task}"), ("documents", f"list#{task}")))
    yield from (Get(), Get())
    yield PutWrites(10, 0, (("summary", "text#7"), ("documents", "list#8"), ("summary", "text#7")))
    for stamp in (9, 10):
        yield PutWrites(
            10, 1, (("__interrupt__", f"interrupt#{stamp}"), ("__resume__", f"list#{stamp}"))
        )
        yield PutWrites(10, 2, (("__error__", f"text#{stamp}"),))
    yield from (Get(), Get(10))
    yield PutWrites(20, 0, tuple(("documents", f"int#{stamp}") for stamp in range(12)))
    yield Put(20, 10, (("summary", "text#11"),))
    yield PutWrites(20, 1, (("__interrupt__", "interrupt#12"),))
    yield PutWrites(20, 1, (("__resume__", "list#13"), ("documents", "list#14")))
    yield Put(30, 20, (("messages", "list#15"),))
    yield from (Put(20, 10), DeltaHistory(30, CHANNELS[:3]), SetUp())


def _lineage() -> Iterator[Op]:
    yield Put(10, values=(("messages", "list#1"), ("documents", "dict#2"), ("summary", "text#3")))
    yield from (Get(), Get())
    yield Put(20, 10, (("messages", "list#4"), ("summary", "dict#5")))
    yield from (Get(), Get(), Put(30, 20, (("documents", EMPTY), ("summary", "text#6"))))
    yield from (Put(40, 10, (("messages", "list#7"),)), Put(31, 30, (("messages", "list#8"),)))
    yield from (Get(), Get(), Get(20), Get(25), List(ns="", checkpoint=20))
    yield from (List(ns="", limit=limit) for limit in (0, 2))
    yield from (List(ns="", before=30), List(ns="", before=31, limit=1), List(ns="", take=1))
    for pair in (("step", 0), ("reviewed", False), ("tenant", "o'neil_%"), ("tenant", 7)):
        yield List(filter=(pair,))
    yield List(ns="", filter=(("source", "input"),), limit=1)
    yield List(filter=(("source", "loop"), ("reviewed", False)))
    yield from (
        PutWrites(40, 0, (("summary", "text#9"),)),
        PutWrites(50, 0, (("summary", "text#10"),)),
    )
    yield from (CopyThread("T"), Prune(), Put(50, 40), List(), DeleteForRuns("run-1"))


def _lanes() -> Iterator[Op]:
    lanes = [("t", ns) for ns in NAMESPACES] + [(thread, "") for thread in THREADS[1:]]
    for number, lane in enumerate(lanes, start=1):
        yield Put(10 * number, None, (("messages", f"list#{number}"),), *lane)
        if number < 3 or number == len(lanes):
            yield PutWrites(10 * number, 0, (("summary", f"text#{number}"),), *lane)
    yield from (Get(ns=None), Get(), Get(20), Get(50), List(ns=""), List(ns=NAMESPACES[1]), List())
    yield from (List(None), DeleteThread(THREADS[1]), List(None), DeleteThread(), Get(), Get())
    yield Put(20, None, (("messages", "list#2"),), "t", NAMESPACES[1])
    yield DeleteThread(THREADS[3])
    yield Put(90, None, (("messages", "list#9"),), ns=_DEEP)
    yield PutWrites(90, 0, (("summary", "text#9"),), ns=_DEEP)


def _values() -> Iterator[Op]:
    tokens = [*CONSTANTS, *(f"{kind}#4" for kind in KINDS)]
    for number, start in enumerate(range(0, len(tokens), len(CHANNELS)), start=1):
        pairs = tuple(zip(CHANNELS, tokens[start:], strict=False))
        yield Put(10 * number, 10 * number - 10 or None, pairs)
        yield PutWrites(10 * number, 0, tuple(pair for pair in pairs if "snapshot" not in pair[1]))
