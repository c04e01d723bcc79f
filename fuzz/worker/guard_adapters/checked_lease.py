"""A first draft, here to be caught: it checks its lease, and writes a moment later."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.worker.guard_adapters.adapter import Adapter
from thawline.guards import OutcomeUnknown
from thawline.guards._call import Call
from thawline.guards._database import Source
from thawline.guards._fence import LEASE_SECONDS
from thawline.guards._leases import Leases
from thawline.guards._questions import refuse_if_stale
from thawline.guards._saver import Put, PutWrites, Saver, SaverGuard

_OWNER = "SELECT token FROM thawline_leases WHERE thread_id = %(thread_id)s"


class CheckedLease(SaverGuard):
    """A lease with a gap between its check and the write."""

    def __init__(self, connection: Source) -> None:
        super().__init__(connection)
        self._leases = Leases(self._database, LEASE_SECONDS)

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        async with self._leases.held(call.thread_id, call.token):
            await refuse_if_stale(self._mode, call)
            yield

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        await self._check(put.config)
        return await super()._put(saver, put)

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        await self._check(put.config)
        await super()._put_writes(saver, put)

    async def _check(self, config: RunnableConfig) -> None:
        call = self._call_for(config)
        if call and await self._database.query(_OWNER, thread_id=call.thread_id) != [(call.token,)]:
            raise OutcomeUnknown(f"another call has taken over thread {call.thread_id!r}")


class CheckedLeaseGuarding(Adapter[CheckedLease]):
    guard_class = CheckedLease
