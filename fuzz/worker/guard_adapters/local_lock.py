"""A first draft, here to be caught: a lock that only its own process knows about."""

from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from thawline.fuzz.worker.guard_adapters.adapter import Adapter
from thawline.guards._call import Call
from thawline.guards._database import Source
from thawline.guards._guard import Guard
from thawline.guards._modes import entered
from thawline.guards._questions import refuse_if_stale


class LocalLock(Guard):
    """One Python lock for all calls of a worker."""

    def __init__(self, connection: Source) -> None:
        super().__init__(connection)
        self._locks: dict[str, Any] = {}
        self._users: Counter[str] = Counter()

    async def _setup(self) -> None:
        """It has no tables."""

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        thread_id = call.thread_id
        self._users[thread_id] += 1
        try:
            async with entered(self._locks.setdefault(thread_id, self._mode.new_lock())):
                await refuse_if_stale(self._mode, call)
                yield
        finally:
            self._users[thread_id] -= 1
            if not self._users[thread_id]:
                del self._users[thread_id], self._locks[thread_id]


class LocalLockGuarding(Adapter[LocalLock]):
    guard_class = LocalLock
