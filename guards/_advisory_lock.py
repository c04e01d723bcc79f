"""One call at a time on each thread, by a Postgres advisory lock."""

import hashlib
import math
import time
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from typing import Any

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver

from thawline.guards._call import Call
from thawline.guards._database import Session, Source
from thawline.guards._guard import Guard
from thawline.guards._modes import checked_wait, poll, resolved
from thawline.guards._refusals import NotAccepted, OutcomeUnknown

# Behind a pooler, a session's lock would stay with a session that the next client gets.
_TRY_FOR_SESSION = """
    SELECT
        CASE WHEN pg_backend_pid() = %(pid)s THEN pg_try_advisory_lock(%(key)s) END,
        pg_backend_pid(),
        extract(epoch FROM current_setting('lock_timeout')::interval)::float
"""
_TRY_FOR_TRANSACTION = "SELECT pg_try_advisory_xact_lock(%(key)s)"
_UNLOCK = "SELECT pg_advisory_unlock(%(key)s)"


class AdvisoryLock(Guard):
    """Makes calls on one thread wait for each other, and refuses those that the wait made stale.

    A running call holds a connection, and a waiting one does not. The lock does not outlive its
    connection, so it is no protection against a crash or a partition.

    A call waits for `wait_seconds`. The default is the connections' `lock_timeout`, if any.
    """

    def __init__(self, connection: Source, *, wait_seconds: float | None = None) -> None:
        super().__init__(connection)
        self._wait_seconds = None if wait_seconds is None else checked_wait(wait_seconds)

    async def _setup(self) -> None:
        """It has no tables."""

    def _check_saver(self, saver: BaseCheckpointSaver[Any]) -> None:
        if getattr(saver, "conn", None) is self._database.source:
            raise ValueError(
                "give AdvisoryLock a pool of its own: "
                "calls that hold a lock would take the connections that they save on"
            )

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        holding = await self._acquire(call.thread_id)
        try:
            await self._admit(call)
            yield
        finally:
            was_held = await self._mode.uninterrupted(holding.release())
        if not was_held:
            raise OutcomeUnknown(
                f"the lock on thread {call.thread_id!r} was lost with its connection"
            )

    async def _acquire(self, thread_id: str) -> "_Holding":
        holding, started = _Holding(_lock_key(thread_id)), time.monotonic()

        async def attempt() -> bool:
            if await self._try_lock(holding):
                return True
            timeout = holding.lock_timeout if self._wait_seconds is None else 0
            if timeout and time.monotonic() - started >= timeout:
                raise NotAccepted(f"thread {thread_id!r} was busy for all of lock_timeout")
            return False

        seconds = math.inf if self._wait_seconds is None else self._wait_seconds
        try:
            if await poll(self._mode, attempt, seconds):
                return holding
        except psycopg.OperationalError as error:
            raise NotAccepted(f"could not lock thread {thread_id!r}: {error}") from error
        raise NotAccepted(f"thread {thread_id!r} is busy with another call")

    async def _try_lock(self, holding: "_Holding") -> bool:
        async with AsyncExitStack() as stack:
            session = await stack.enter_async_context(self._database.session())
            [(locked, backend_pid, holding.lock_timeout)] = await _query_or_close(
                session, _TRY_FOR_SESSION, key=holding.key, pid=session.connection.info.backend_pid
            )
            holding.in_transaction = not self._database.note_backend(session, backend_pid)
            if holding.in_transaction:
                await stack.enter_async_context(session.transaction())
                [(locked,)] = await session.query(_TRY_FOR_TRANSACTION, key=holding.key)
                await session.query("SELECT")  # Drops the snapshot, which would hold back vacuum.
            if locked:
                holding.session, holding.stack = session, stack.pop_all()
            return bool(locked)


class _Holding:
    """One call's lock, and the connection that it lives on."""

    session: Session
    stack: AsyncExitStack
    in_transaction: bool
    lock_timeout: float

    def __init__(self, key: int) -> None:
        self.key = key

    async def release(self) -> bool:
        """Whether the lock was held until now."""
        try:
            async with self.stack:
                if self.in_transaction:
                    return bool(await self.session.query("SELECT true"))
                return await _query_or_close(self.session, _UNLOCK, key=self.key) == [(True,)]
        except psycopg.Error:
            return False


def _lock_key(thread_id: str) -> int:
    hashed = hashlib.sha256(f"thawline:{thread_id}".encode()).digest()
    return int.from_bytes(hashed[:8], signed=True)


async def _query_or_close(session: Session, statement: str, **values: Any) -> list[Any]:
    """A connection that may hold a lock must not go back to its pool."""
    try:
        return await session.query(statement, **values)
    except BaseException:
        await resolved(session.connection.close())
        raise
