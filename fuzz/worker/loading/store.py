"""The Store that a user's graph runs on: LangGraph's own, in the run's database."""

import asyncio
from collections.abc import Iterable, Mapping
from typing import Any

from langgraph.store.base import Item, Op, PutOp, Result
from langgraph.store.postgres import PostgresStore

_WRAPPED = "thawline_value"


class RunStore(PostgresStore):
    """It takes any JSON as a value, as the in-memory Stores that apps are written on long did."""

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        results = super().batch(map(_wrapped, ops))
        for result in results:
            for item in result if isinstance(result, list) else [result]:
                if isinstance(item, Item):
                    item.value = item.value.get(_WRAPPED, item.value)
        return results

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        # The inherited one drops the context, which says what task and tool this is for.
        return await asyncio.to_thread(self.batch, ops)


def _wrapped(op: Any) -> Any:
    if isinstance(op, PutOp) and not isinstance(op.value, Mapping | None):
        return op._replace(value={_WRAPPED: op.value})
    return op
