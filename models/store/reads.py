"""How the result of a read differs from what the store held while it ran."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

from thawline.models.anomalies import Anomaly, Finding
from thawline.models.store.history import Delta, Item, Outcome, Written
from thawline.models.store.ops import (
    SPECIAL_SLOTS,
    DeltaHistory,
    Get,
    Leftovers,
    List,
    Read,
    RunGraph,
    metadata_of,
)
from thawline.models.store.scenario import SaverTraits
from thawline.models.store.state import Key, Row, Store
from thawline.models.values import matches

_SHOWN_MAX = 12
_UNSORTED = "pending writes are not in the order of `writes_sort_key`"


def differences(
    op: Read, got: Outcome, seen: Sequence[Store], traits: SaverTraits
) -> list[Finding]:
    """`seen` is each store that there was between the read's start and its end."""
    match op:
        case Get():
            return _fewest(list(_get(op, got.items, store, traits)) for store in seen)
        case List():
            return list(_list(op, got.items, seen, traits))
        case DeltaHistory():
            # LangGraph's own version is a series of reads, so it promises nothing under writes.
            return list(_deltas(op, got.deltas, seen[0], traits)) if len(seen) == 1 else []
        case Leftovers() if got.remarks and not any(store.keys_of(op.thread) for store in seen):
            cause = "a deleted thread's data stays in the database"
            observed = f"rows of thread {op.thread} in {', '.join(got.remarks)}"
            return [Finding("state-mismatch", "delete_thread", cause, "no rows", observed)]
        case RunGraph() if got.remarks:
            cause = f"a {op.state} thread does not give the graph's usual results"
            return [Finding("state-mismatch", "graph", cause, *got.remarks)]
    return []


def _fewest(options: Iterable[list[Finding]]) -> list[Finding]:
    return min(options, key=weight)


def weight(findings: Sequence[Finding]) -> int:
    """How far a store is from explaining a read. A read is told against the nearest one.

    The right writes in another order are nearer than other writes, and half a checkpoint is nearer
    than one that should not be there.
    """
    return sum(
        1 if finding.cause == _UNSORTED else 20 if finding.subject in ("get_tuple", "list") else 2
        for finding in findings
    )


def _name(key: Key) -> str:
    place = "".join(f" in {part}" for part in (key[1], key[0]) if part not in ("", "t"))
    return f"c{key[2]}{place}" if key[2] >= 0 else "a checkpoint that nobody put"


def _names(keys: Iterable[Key]) -> str:
    return _some([_name(key) for key in keys])


def _some(parts: Sequence[str]) -> str:
    more = f" and {len(parts) - _SHOWN_MAX} more" if len(parts) > _SHOWN_MAX else ""
    return ", ".join(parts[:_SHOWN_MAX]) + more or "nothing"


def _key(item: Item) -> Key:
    return item.thread, item.ns, item.id


def _get(op: Get, items: tuple[Item, ...], store: Store, traits: SaverTraits) -> Iterator[Finding]:
    by_id = op.checkpoint is not None
    lane = (op.thread, op.ns or "")
    row = store.tip(*lane) if op.checkpoint is None else store.row((*lane, op.checkpoint))
    if row and items and _key(items[0]) == row.key:
        yield from _item(items[0], row, store, traits)
    elif row or items:
        anomaly: Anomaly = "state-mismatch"
        if not items:
            anomaly, cause = "lost-write", "a stored checkpoint is not found"
        elif not store.row(_key(items[0])):
            cause = "it returns a checkpoint that should not be stored"
        elif by_id or _key(items[0])[:2] != lane:
            cause = "it returns another checkpoint than the one asked for"
        else:
            anomaly, cause = "lost-write", "it returns an older checkpoint than the latest"
        expected = _names([row.key] if row else [])
        yield Finding(anomaly, "get_tuple", cause, expected, _names(map(_key, items)))


def _ruled_out_by(op: List, key: Key) -> str | None:
    metadata = metadata_of(key[2])
    passes = {
        "thread": op.thread in (None, key[0]),
        "namespace": op.ns in (None, key[1]),
        "checkpoint id": op.checkpoint in (None, key[2]),
        "filter": all(matches(value, metadata.get(name)) for name, value in op.filter),
        "`before`": op.before is None or key[2] < op.before,
    }
    return next((name for name, passed in passes.items() if not passed), None)


def _list(
    op: List, items: tuple[Item, ...], seen: Sequence[Store], traits: SaverTraits
) -> Iterator[Finding]:
    """A list is a scan, not a snapshot, so that paging by key is legal.

    Each item must have been so at some instant, and what was there throughout must be listed.
    """
    views = [{row.key: row for row in s.rows if not _ruled_out_by(op, row.key)} for s in seen]
    keys = [_key(item) for item in items]
    cap = min((n for n in (op.limit, op.take) if n is not None), default=None)

    def wrong(cause: str, anomaly: Anomaly = "state-mismatch") -> Finding:
        expected = sorted(views[0], key=lambda key: -key[2])[:cap]
        return Finding(anomaly, "list", cause, _names(expected), _names(keys))

    if len(set(keys)) < len(keys):
        yield wrong("a checkpoint is listed twice")
    elif any(
        newer[:2] == older[:2] and newer[2] < older[2]
        for newer, older in pairwise(sorted(keys, key=lambda key: key[:2]))
    ):
        yield wrong("checkpoints are not listed newest first")
    if op.limit is not None and len(keys) > op.limit:
        yield wrong("it lists more than `limit`")
    for item, key in zip(items, keys, strict=True):
        held = [(view[key], store) for view, store in zip(views, seen, strict=True) if key in view]
        if held:
            yield from _fewest(list(_item(item, row, store, traits)) for row, store in held)
        elif key[2] >= 0 and (reason := _ruled_out_by(op, key)):
            yield wrong(f"it lists a checkpoint that the {reason} rules out")
        else:
            yield wrong("it lists a checkpoint that should not be stored")
    left_out = set(views[0]).intersection(*views) - set(keys)
    if cap is not None and len(keys) >= cap:  # Savers differ in their order across namespaces.
        left_out = {k for k in left_out if any(k[:2] == o[:2] and k[2] > o[2] for o in keys)}
    if left_out:
        narrowed = {"a filter": op.filter, "`before`": op.before, "`limit`": op.limit}
        how = next((f" under {name}" for name, given in narrowed.items() if given), "")
        yield wrong(f"a stored checkpoint is not listed{how}", "lost-write")


def _item(item: Item, row: Row, store: Store, traits: SaverTraits) -> Iterator[Finding]:
    name = _name(row.key)

    def wrong(anomaly: Anomaly, cause: str, expected: object, observed: object) -> Finding:
        return Finding(anomaly, "put", cause, f"{name} has {expected}", f"{name} has {observed}")

    has_parent = row.parent is not None and store.row((*row.key[:2], row.parent))
    if item.parent != row.parent and (has_parent or item.parent is not None):
        parents = (
            "no parent" if p is None else f"the parent c{p}" for p in (row.parent, item.parent)
        )
        yield wrong("broken-lineage", "a checkpoint names the wrong parent", *parents)
    values = {} if row.vague else dict(row.values)
    for channel in sorted({*values, *(() if row.vague else item.values)}):
        put, got = values.get(channel), item.values.get(channel)
        if put != got and not (got is None and channel in row.optional):
            how = "is missing" if got is None else "comes back changed" if put else "appears"
            both = (f"{channel} = {value}" if value else f"no {channel}" for value in (put, got))
            yield wrong("broken-lineage", f"a channel value {how}", *both)
    for field, value in metadata_of(row.key[2]).items():
        if not matches(value, stored := item.metadata.get(field)):
            what = "the config's metadata" if field == "tenant" else "metadata"
            cause = f"{what} is lost or changed"
            yield wrong("state-mismatch", cause, f"{field} = {value!r}", f"{field} = {stored!r}")
    for field in item.altered:
        yield wrong("broken-lineage", f"`{field}` comes back changed", f"its {field}", "another")
    expected = tuple((cell.task, cell.channel, cell.value) for cell in store.writes(row.key))
    if found := _writes(expected, item.writes, traits):
        told = (f"{name} has {_spelt(writes)}" for writes in (expected, item.writes))
        yield Finding(found[0], "put_writes", found[1], *told)


def _spelt(writes: Sequence[Written]) -> str:
    return _some([f"task {task}: {channel} = {value}" for task, channel, value in writes])


def _writes(
    expected: tuple[Written, ...], got: tuple[Written, ...], traits: SaverTraits
) -> tuple[Anomaly, str] | None:
    if expected == got:
        return None
    missing, extra = Counter(expected) - Counter(got), Counter(got) - Counter(expected)
    if missing or extra:
        task, channel, _ = next(iter(missing or extra))
        what = "a special write" if channel in SPECIAL_SLOTS else "a pending write"
        if not missing:
            return "state-mismatch", f"{what} appears that should not be stored"
        if any(write[:2] == (task, channel) for write in extra):
            return "lost-write", f"{what} has the wrong value"
        return "lost-write", f"{what} is missing"

    def by_task(writes: tuple[Written, ...]) -> list[Written]:
        return sorted((w for w in writes if w[1] not in SPECIAL_SLOTS), key=lambda w: w[0])

    if by_task(expected) != by_task(got):
        return "state-mismatch", "one task's writes come back out of order"
    if traits.sorts_writes:
        return "state-mismatch", _UNSORTED
    return None


def _deltas(
    op: DeltaHistory, deltas: tuple[Delta, ...], store: Store, traits: SaverTraits
) -> Iterator[Finding]:
    got = {delta.channel: delta for delta in deltas}
    for channel in op.channels:
        seed: str | None = None
        writes: tuple[Written, ...] = ()
        row = store.row((op.thread, op.ns, op.checkpoint))
        while seed is None and row and row.parent is not None:
            row = store.row((op.thread, op.ns, row.parent))
            if row is None or channel in row.optional:
                return  # The history is cut, and savers may make of that what they can.
            cells = [cell for cell in store.writes(row.key) if cell.channel == channel]
            writes = (*((cell.task, cell.channel, cell.value) for cell in cells), *writes)
            seed = dict(row.values).get(channel)
        if seed == "none":
            continue  # No `DeltaChannel` stores `None`, and savers may take it for no value.
        delta = got.get(channel, Delta(channel, "no entry", ()))
        if delta.seed != seed:
            cause = "it starts from the wrong value"
            yield Finding(
                "state-mismatch",
                op.do,
                cause,
                *(f"it starts from {one or 'no value'}" for one in (seed, delta.seed)),
            )
        elif found := _writes(writes, delta.writes, traits):
            yield Finding(found[0], op.do, found[1], _spelt(writes), _spelt(delta.writes))
