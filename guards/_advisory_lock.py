"""One call at a time on each thread, by a Postgres session lock."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import psycopg
from langgraph.checkpoint.base import BaseCheckpointSaver

from thawline.guards._call import Call
from thawline.guards._database import Session
from thawline.guards._guard import Guard
from thawline.guards._modes import resolved
from thawline.guards._questions import refuse_if_stale
from thawline.guards._refusals import NotAccepted, OutcomeUnknown


class AdvisoryLock(Guard):
    """Makes calls on one thread wait for each other, and refuses those that the wait made stale.

    Each call holds a connection from start to end. The lock does not outlive that connection,
    so it is no protection against a crash, a partition or a pooler in transaction mode.
    """

    async def _setup(self) -> None:
        """It has no tables."""

    def _check_saver(self, saver: BaseCheckpointSaver[Any]) -> None:
        if getattr(saver, "conn", None) is self._database.source:
            raise ValueError(
                "give AdvisoryLock a pool of its own: "
                "calls that wait for the lock would take the connections that its holder saves on"
            )

    @asynccontextmanager
    async def _guarding(self, call: Call) -> AsyncIterator[None]:
        key = _lock_key(call.thread_id)
        async with self._database.session() as session:
            try:
                await _lock(session, key, call.thread_id)
                await refuse_if_stale(self._mode, call)
                yield
            finally:  # A wait that was cancelled may have won the lock all the same.
                held = await _unlock(session, key)
        if not held:
            raise OutcomeUnknown(
                f"the lock on thread {call.thread_id!r} was lost during the call: "
                "its connection broke, or a pooler in transaction mode is in the way"
            )


def _lock_key(thread_id: str) -> int:
    hashed = hashlib.sha256(f"thawline:{thread_id}".encode()).digest()
    return int.from_bytes(hashed[:8], signed=True)


async def _lock(session: Session, key: int, thread_id: str) -> None:
    try:
        await session.query("SELECT pg_advisory_lock(%(key)s)", key=key)
    except psycopg.errors.LockNotAvailable as error:
        raise NotAccepted(f"thread {thread_id!r} was busy for all of lock_timeout") from error


async def _unlock(session: Session, key: int) -> bool:
    try:
        [(held,)] = await session.query("SELECT pg_advisory_unlock(%(key)s)", key=key)
    except BaseException as error:
        await resolved(session.connection.close())  # It must not go back to its pool locked.
        if not isinstance(error, psycopg.Error):
            raise
        return False
    return bool(held)
