"""The Store that a user's graph runs on: LangGraph's own, in the run's database."""

import asyncio
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchOp
from langgraph.store.postgres import PostgresStore

from thawline.fuzz.worker.calls import gated_call, reports
from thawline.fuzz.worker.gates.statements import store_batch
from thawline.fuzz.worker.to_json import plain
from thawline.models.history import StoreUsed

_WRAPPED = "thawline_value"


class RunStore(BaseStore):
    """Each batch has a connection to itself, so that those of parallel tasks can be reordered.

    It takes any JSON as a value, as the in-memory Stores that apps are written on long did.
    """

    supports_ttl = True

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._idle: list[Any] = []

    def setup(self) -> None:
        with self._connect() as connection:
            PostgresStore(connection).setup()

    def disconnect(self) -> None:
        while self._idle:
            self._idle.pop().conn.close()

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        ops, store = list(ops), self._idle.pop() if self._idle else PostgresStore(self._connect())
        token = store_batch.set([any(isinstance(op, PutOp) for op in ops)])
        try:
            results: list[Result] = store.batch(map(_wrapped, ops))
        finally:
            store_batch.reset(token)
            self._idle += [store] * (not store.conn.closed)
        for op, result in zip(ops, results, strict=True):
            _report(op)
            for item in result if isinstance(result, list) else [result]:
                if isinstance(item, Item):
                    item.value = item.value.get(_WRAPPED, item.value)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        # Unlike `PostgresStore`, this keeps the context, which says what task and tool it is for.
        return await asyncio.to_thread(self.batch, ops)


def _wrapped(op: Any) -> Any:
    if isinstance(op, PutOp) and not isinstance(op.value, Mapping | None):
        return op._replace(value={_WRAPPED: op.value})
    return op


def _report(op: Op) -> None:
    if (call := gated_call()) is None or not isinstance(op, GetOp | PutOp | SearchOp):
        return
    parts = op.namespace_prefix if isinstance(op, SearchOp) else (*op.namespace, op.key)
    path, writes = tuple(map(str, parts)), isinstance(op, PutOp)
    value = plain(getattr(op, "value", None))
    reports.append(StoreUsed(call.id, call.branch(), path, plain("/".join(path)), writes, value))
