"""Calls a saver as LangGraph would, and turns what it returns into the model's terms."""

import hashlib
import inspect
from copy import deepcopy
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any
from uuid import UUID

from thawline.fuzz.protocol.control import EPOCH
from thawline.fuzz.protocol.saver import Frame, Replied, SaverOrder, Sent, Versions
from thawline.fuzz.worker.calls import agate, gate, reports
from thawline.fuzz.worker.saver.values import exact_json, fingerprint, make, scribble_on
from thawline.models.gates import Gate
from thawline.models.store import ops
from thawline.models.store.history import Delta, Item, Outcome, Written

_FRAME = ("v", "ts", "channel_versions", "versions_seen", "updated_channels")
_TASK_NUMBERS = {task_id: number for number, (task_id, _) in enumerate(ops.TASKS)}
# Enough to see that a list does not end.
_ITEMS_MAX = 3000


class BrokenPromise(Exception):
    """A method returned something that LangGraph cannot use."""


class Names:
    """The real ids of one run, which no other run shares."""

    def __init__(self, run: str) -> None:
        self.run = run
        self._salt = hashlib.sha1(run.encode()).hexdigest()[:12]

    def thread(self, name: str) -> str:
        return f"{self.run}-{name}"

    def checkpoint(self, number: int) -> str:
        return f"1f0e6a4c-{number:04x}-6000-8000-{self._salt}"

    def number(self, checkpoint_id: object) -> int:
        text = str(checkpoint_id)
        return int(text[9:13], 16) if text.endswith(self._salt) else -1

    def run_id(self, name: str) -> str:
        return str(UUID(f"{int(name.removeprefix('run-')):08x}-0000-4000-8000-{self._salt}"))

    def run_name(self, run_id: object) -> object:
        return f"run-{int(str(run_id)[:8], 16)}" if str(run_id).endswith(self._salt) else run_id

    def config(self, thread: str, ns: str | None, checkpoint: int | None = None) -> Any:
        configurable = {"thread_id": self.thread(thread)}
        if ns is not None:
            configurable["checkpoint_ns"] = ns
        if checkpoint is not None:
            configurable["checkpoint_id"] = self.checkpoint(checkpoint)
        return {"configurable": configurable}


class Client:
    """Serves one call. With `use_async` off, its coroutines never suspend."""

    def __init__(
        self,
        saver: Any,
        use_async: bool,
        names: Names,
        call: int,
    ) -> None:
        self._saver = saver
        self._use_async = use_async
        self._names = names
        self._call = call
        self._frames: list[Frame] = []

    async def perform(self, request: SaverOrder, owners: dict[int, Any]) -> Replied:
        op, names = request.op, self._names
        outcome = Outcome()
        match op:
            case ops.Put() | ops.PutWrites():
                outcome = await self._write(request, owners.get(op.owner or 0, self._saver))
            case ops.Get():
                found = await self._do("get_tuple", names.config(op.thread, op.ns, op.checkpoint))
                outcome = Outcome(items=() if found is None else (self._item(found),))
            case ops.List():
                outcome = Outcome(items=await self._list(op))
            case ops.DeltaHistory():
                config = names.config(op.thread, op.ns, op.checkpoint)
                found = await self._do(op.do, config=config, channels=list(op.channels))
                outcome = Outcome(deltas=tuple(_delta(*pair) for pair in found.items()))
            case ops.DeleteThread():
                await self._do(op.do, names.thread(op.thread))
            case ops.Prune():
                await self._do(op.do, [names.thread(op.thread)], strategy=op.strategy)
            case ops.CopyThread():
                await self._do(op.do, names.thread(op.thread), names.thread(op.to))
            case ops.DeleteForRuns():
                await self._do(op.do, [names.run_id(op.run)])
            case ops.Claim() if hasattr(self._saver, "aclaim_write_ownership"):
                owners[op.owner] = await self._saver.aclaim_write_ownership(names.thread(op.thread))
        return Replied(self._call, outcome, tuple(self._frames))

    async def _do(self, method: str, *args: Any, on: Any = None, **kwargs: Any) -> Any:
        function = getattr(self._saver if on is None else on, "a" * self._use_async + method)
        return await function(*args, **kwargs) if self._use_async else function(*args, **kwargs)

    async def _write(self, request: SaverOrder, writer: Any) -> Outcome:
        op, status = request.op, "refused"
        assert isinstance(op, ops.Put | ops.PutWrites)
        try:
            if isinstance(op, ops.Put):
                await self._put(op, request, writer)
            else:
                await self._put_writes(op, writer)
            if op.owner and hasattr(writer, "acheck_write_ownership"):
                status = "doubted"
                await writer.acheck_write_ownership()
        except Exception as error:
            marked = getattr(error, "is_stale_write_owner_error", False) is True
            if op.owner and (marked or type(error).__name__ == "StaleWriteOwnerError"):
                return Outcome("refused" if status == "refused" else "doubted")
            raise
        return Outcome()

    def _versions(self, op: ops.Put, inherited: Versions) -> Versions:
        latest: Any = max(inherited.values(), default=None)
        following = self._saver.get_next_version(latest, None)
        if latest is not None and type(following) is type(latest) and not following > latest:
            raise BrokenPromise(f"get_next_version gave {following!r} after {latest!r}")
        return inherited | {channel: following for channel, _ in op.values}

    async def _put(self, op: ops.Put, request: SaverOrder, writer: Any) -> None:
        names = self._names
        versions = request.versions or self._versions(op, request.parent_versions)
        tokens = {c: token for c, token in (*op.kept, *op.values) if token != ops.EMPTY}
        values = {channel: make(token) for channel, token in tokens.items()}
        frame: Frame = {
            "v": 4,
            "ts": datetime.fromtimestamp(EPOCH + op.id + 0.25, UTC).isoformat(),
            "channel_versions": versions,
            "versions_seen": {"__input__": {}, "agent": request.parent_versions},
            "updated_channels": sorted(dict(op.values)) or None,
        }
        reports.append(Sent(self._call, {fingerprint(values[c]): tokens[c] for c in values}, frame))
        metadata = ops.metadata_of(op.id) | {"suite": names.run}
        metadata["run_id"] = names.run_id(metadata["run_id"])
        config = names.config(op.thread, op.ns, op.parent)
        config["metadata"] = {"tenant": metadata.pop("tenant")}
        config["configurable"]["__pregel_runtime"] = object()
        checkpoint = deepcopy(frame) | {"id": names.checkpoint(op.id), "channel_values": {**values}}
        new_versions = {channel: versions[channel] for channel, _ in op.values}
        saved = await self._do("put", config, checkpoint, metadata, new_versions, on=writer)
        wanted = names.config(op.thread, op.ns, op.id)["configurable"]
        got = (saved or {}).get("configurable", {})
        if not op.owner and any(got.get(key) != value for key, value in wanted.items()):
            raise BrokenPromise("put returned a config that does not name the new checkpoint")
        for value in values.values():
            scribble_on(value)

    async def _put_writes(self, op: ops.PutWrites, writer: Any) -> None:
        writes = [(channel, make(token)) for channel, token in op.writes]
        pairs = zip(writes, op.writes, strict=True)
        reports.append(Sent(self._call, {fingerprint(made[1]): named[1] for made, named in pairs}))
        config = self._names.config(op.thread, op.ns, op.checkpoint)
        method = getattr(writer, "a" * self._use_async + "put_writes")
        # As in LangGraph, a method from before there were task paths is given none.
        parameters = inspect.signature(method).parameters.values()
        takes_path = len(parameters) > 3 or any(p.kind is p.VAR_POSITIONAL for p in parameters)
        task = ops.TASKS[op.task][: 2 if takes_path else 1]
        await self._do("put_writes", config, [*writes], *task, on=writer)
        for _, value in writes:
            scribble_on(value)

    async def _list(self, op: ops.List) -> tuple[Item, ...]:
        names = self._names
        wanted = {k: names.run_id(str(v)) if k == "run_id" else v for k, v in op.filter}
        if op.thread is None:
            wanted["suite"] = names.run
        before = None if op.before is None else names.config(op.thread or "t", op.ns, op.before)
        listing = getattr(self._saver, "alist" if self._use_async else "list")(
            None if op.thread is None else names.config(op.thread, op.ns, op.checkpoint),
            filter=wanted or None,
            before=before,
            limit=op.limit,
        )
        iterator: Any = aiter(listing) if self._use_async else iter(listing)
        items: list[Item] = []
        try:
            while len(items) < (op.take or _ITEMS_MAX):
                found = await anext(iterator, None) if self._use_async else next(iterator, None)
                if found is None:
                    break
                items.append(self._item(found))
                await agate(Gate("chunk")) if self._use_async else gate(Gate("chunk"))
        finally:
            if hasattr(iterator, "aclose"):
                await iterator.aclose()
            elif hasattr(iterator, "close"):
                iterator.close()
        return tuple(items)

    def _item(self, found: Any) -> Item:
        names, checkpoint = self._names, found.checkpoint
        place = found.config["configurable"]
        metadata = exact_json(dict(found.metadata))
        item = Item(
            thread=str(place["thread_id"]).removeprefix(names.thread("")),
            ns=_text(place.get("checkpoint_ns", "")),
            id=names.number(checkpoint["id"]),
            values={
                _text(c): fingerprint(value) for c, value in checkpoint["channel_values"].items()
            },
            metadata=metadata | {"run_id": names.run_name(metadata.get("run_id"))},
            writes=_written(found.pending_writes or ()),
            altered=("config",) * (place.get("checkpoint_id") != checkpoint["id"]),
        )
        if found.parent_config:
            parent = found.parent_config["configurable"]
            lane = (parent["thread_id"], parent.get("checkpoint_ns", ""))
            is_near = lane == (place["thread_id"], item.ns)
            item = replace(item, parent=names.number(parent["checkpoint_id"]) if is_near else -1)
        self._frames.append({field: exact_json(checkpoint.get(field)) for field in _FRAME})
        for value in checkpoint["channel_values"].values():
            scribble_on(value)
        return item


def _text(name: Any) -> str:
    return name if isinstance(name, str) else repr(name)


def _written(writes: Any) -> tuple[Written, ...]:
    return tuple(
        (_TASK_NUMBERS.get(task, -1), _text(channel), fingerprint(value))
        for task, channel, value in writes
    )


def _delta(channel: str, entry: Any) -> Delta:
    seed = fingerprint(entry["seed"]) if "seed" in entry else None
    return Delta(channel, seed, _written(entry["writes"]))
