"""The store, and the stores that a write may leave."""

from dataclasses import dataclass, replace
from typing import NamedTuple, assert_never

from thawline.models.store.ops import (
    EMPTY,
    SPECIAL_SLOTS,
    TASKS,
    Claim,
    CopyThread,
    DeleteForRuns,
    DeleteThread,
    Pairs,
    Prune,
    Put,
    PutWrites,
    SetUp,
    Write,
    metadata_of,
)

Key = tuple[str, str, int]
"""A thread, a namespace and a checkpoint."""


class Row(NamedTuple):
    key: Key
    parent: int | None
    values: Pairs
    optional: frozenset[str] = frozenset()
    """Channels that may be missing: their values were stored with a checkpoint that is gone."""
    vague: bool = False
    """Nothing is known of its values."""


class Cell(NamedTuple):
    key: Key
    task: int
    slot: int
    channel: str
    value: str


@dataclass(frozen=True)
class Store:
    """What a saver should hold at one instant."""

    rows: frozenset[Row] = frozenset()
    cells: frozenset[Cell] = frozenset()
    """Pending writes. They may come before their checkpoint does."""
    owners: frozenset[tuple[str, int]] = frozenset()

    def row(self, key: Key) -> Row | None:
        return next((row for row in self.rows if row.key == key), None)

    def tip(self, thread: str, ns: str) -> Row | None:
        lane = (row for row in self.rows if row.key[:2] == (thread, ns))
        return max(lane, key=lambda row: row.key, default=None)

    def writes(self, key: Key) -> list[Cell]:
        """In the order of LangGraph's `writes_sort_key`."""
        cells = (cell for cell in self.cells if cell.key == key)
        return sorted(cells, key=lambda cell: (*reversed(TASKS[cell.task]), cell.slot))

    def without(self, keys: set[Key]) -> "Store":
        return replace(
            self,
            rows=frozenset(row for row in self.rows if row.key not in keys),
            cells=frozenset(cell for cell in self.cells if cell.key not in keys),
        )

    def keys_of(self, thread: str) -> set[Key]:
        keys = {row.key for row in self.rows} | {cell.key for cell in self.cells}
        return {key for key in keys if key[0] == thread}


def apply(store: Store, op: Write, shallow: bool = False) -> list[Store]:
    """Every store that `op` may leave. The first is the usual one."""
    match op:
        case Put():
            return _put_shallow(store, op) if shallow else _put(store, op)
        case PutWrites():
            return _put_writes(store, op)
        case DeleteThread() | Prune(strategy="delete"):
            return [store.without(store.keys_of(op.thread))]
        case Prune():
            return [prune(store, op.thread, store)]
        case CopyThread():
            rows = {
                r._replace(key=(op.to, *r.key[1:])) for r in store.rows if r.key[0] == op.thread
            }
            cells = {
                cell._replace(key=(op.to, *cell.key[1:]))
                for cell in store.cells
                if cell.key[0] == op.thread and store.row(cell.key)
            }
            return [replace(store, rows=store.rows | rows, cells=store.cells | cells)]
        case DeleteForRuns():
            keys = {row.key for row in store.rows if metadata_of(row.key[2])["run_id"] == op.run}
            return [store.without(keys)]
        case Claim():
            others = frozenset(pair for pair in store.owners if pair[0] != op.thread)
            return [replace(store, owners=others | {(op.thread, op.owner)})]
        case SetUp():
            return [store]
        case _:
            assert_never(op)


def row_of(op: Put, parent: Row | None) -> Row:
    values = tuple(sorted(pair for pair in (*op.kept, *op.values) if pair[1] != EMPTY))
    kept = frozenset(channel for channel, _ in op.kept)
    optional = kept & parent.optional if parent else kept
    return Row(
        (op.thread, op.ns, op.id), op.parent, values, optional, bool(parent and parent.vague)
    )


def prune(store: Store, thread: str, seen: Store) -> Store:
    """Drop what was not the latest in `seen`. Sparing a newer checkpoint harms nobody."""
    stale = {r.key for r in seen.rows if r.key[0] == thread and r != seen.tip(*r.key[:2])}
    left = store.without(stale)
    late_forks = {r for r in left.rows - seen.rows if (*r.key[:2], r.parent) in stale}
    unsure = {row._replace(optional=frozenset(dict(row.values))) for row in late_forks}
    return replace(left, rows=left.rows - late_forks | unsure)


def _put(store: Store, op: Put) -> list[Store]:
    if store.row((op.thread, op.ns, op.id)):
        return [store]
    parent = None if op.parent is None else store.row((op.thread, op.ns, op.parent))
    stored = replace(store, rows=store.rows | {row_of(op, parent)})
    # A saver may ignore a writer whose history was deleted under it.
    return [stored] if parent or op.parent is None else [stored, store]


def _put_shallow(store: Store, op: Put) -> list[Store]:
    tip = store.tip(op.thread, op.ns)
    if tip and tip.key[2] >= op.id:
        return [store]
    return [replace_tip(store, op, vague=False)]


def replace_tip(store: Store, op: Put, vague: bool) -> Store:
    row = row_of(op, store.tip(op.thread, op.ns))
    lane = {key for key in store.keys_of(op.thread) if key[1] == op.ns and key != row.key}
    left = store.without(lane)
    rows = frozenset(other for other in left.rows if other.key != row.key)
    return replace(left, rows=rows | {row._replace(vague=vague or row.vague)})


def _put_writes(store: Store, op: PutWrites) -> list[Store]:
    """The first ordinary write to a slot stays, and the last special one."""
    key = (op.thread, op.ns, op.checkpoint)
    old = {cell.slot: cell for cell in store.cells if (cell.key, cell.task) == (key, op.task)}
    new = [
        Cell(key, op.task, SPECIAL_SLOTS.get(channel, index), channel, value)
        for index, (channel, value) in enumerate(op.writes)
    ]
    added = store.cells | {cell for cell in new if cell.slot not in old}
    special = [cell for cell in new if cell.slot < 0]
    replaced = added - {old[cell.slot] for cell in special if cell.slot in old} | set(special)
    # Where special and ordinary writes come in one call, LangGraph's own savers disagree.
    outcomes = [replaced] if len(special) == len(new) else dict.fromkeys([added, replaced])
    return [replace(store, cells=cells) for cells in outcomes]
