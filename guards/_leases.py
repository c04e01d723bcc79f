"""Who may write to a thread. Only the database's clock counts."""

import logging
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager

import psycopg

from thawline.guards._database import Database, Session
from thawline.guards._modes import checked_wait, poll
from thawline.guards._refusals import NotAccepted, OutcomeUnknown
from thawline.guards._riders import Rider, carrying, values_of

_log = logging.getLogger("thawline.guards")

# A locked row is skipped, not waited for: its holder is in the middle of a write.
# A lease under our own token is from a try whose reply was lost.
_TAKE = """
    WITH expired AS (
        SELECT thread_id FROM thawline_leases
        WHERE thread_id = %(thread_id)s AND (expires_at <= now() OR token = %(token)s)
        FOR UPDATE SKIP LOCKED
    )
    INSERT INTO thawline_leases AS lease (thread_id, token, expires_at)
    SELECT %(thread_id)s, %(token)s, now() + make_interval(secs => %(seconds)s)
    WHERE EXISTS (SELECT FROM expired)
        OR NOT EXISTS (SELECT FROM thawline_leases WHERE thread_id = %(thread_id)s)
    ON CONFLICT (thread_id) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE lease.expires_at <= now() OR lease.token = excluded.token
    RETURNING pg_backend_pid()
"""

_RENEW = """
    UPDATE thawline_leases SET expires_at = now() + make_interval(secs => %(seconds)s)
    WHERE thread_id = %(thread_id)s AND token = %(token)s
"""

# The row stays locked until the write commits, so no takeover can come between check and write.
# The timeout keeps a writer that freezes there from holding the row for longer than its lease.
_CHECK_AND_RENEW = f"""
    {_RENEW} RETURNING set_config('idle_in_transaction_session_timeout', %(milliseconds)s, true)
"""

HOLDS = "SELECT true FROM thawline_leases WHERE thread_id = %(thread_id)s AND token = %(token)s"
"""Other statements embed it, to check the lease without a round trip of their own."""

_RELEASE = """
    DELETE FROM thawline_leases WHERE thread_id = %(thread_id)s AND token = %(token)s RETURNING true
"""

# Postgres holds the timeout in milliseconds, in 32 bits.
_SECONDS_MAX = 2_000_000

# So one renewal can fail, and the next is still in time.
_RENEWALS_PER_LEASE = 3
_LOOKS_PER_LEASE = 30


class Leases:
    def __init__(self, database: Database, seconds: float, wait_seconds: float = 0) -> None:
        if not 0 < seconds <= _SECONDS_MAX:
            raise ValueError(f"lease_seconds must be above 0 and at most {_SECONDS_MAX}")
        self._database = database
        self._mode = database.mode
        self._seconds = float(seconds)
        self._wait_seconds = checked_wait(wait_seconds)
        self.retries_release = True

    @asynccontextmanager
    async def held(
        self,
        thread_id: str,
        token: str,
        wants_renewal: Callable[[], bool] = lambda: True,
        along_with_release: Callable[[], Rider | None] = lambda: None,
    ) -> AsyncIterator[None]:
        await self._acquire(thread_id, token)
        ended: Future[None] = Future()
        try:
            self._mode.spawn(self._heartbeat(thread_id, token, wants_renewal, ended))
            yield
        finally:
            ended.set_result(None)
            await self._mode.uninterrupted(self._release(thread_id, token, along_with_release()))

    async def confirm(self, thread_id: str, token: str) -> None:
        """A token never comes back, so whatever was read before this was read under the lease."""
        if not await self._database.query(HOLDS, thread_id=thread_id, token=token):
            raise taken_over(thread_id)

    @asynccontextmanager
    async def transaction(
        self, thread_id: str, token: str, rider: Rider | None = None
    ) -> AsyncIterator[Session]:
        """A transaction that commits only if `token` has held the lease throughout."""
        async with self._database.session() as session:
            try:
                async with session.transaction():
                    if not await self._check(session, thread_id, token, rider):
                        raise taken_over(thread_id)
                    yield session
            except psycopg.Error as error:
                if session.connection.closed:
                    raise OutcomeUnknown(
                        f"the connection ended during a write to thread {thread_id!r}"
                    ) from error
                raise

    async def _check(
        self, session: Session, thread_id: str, token: str, rider: Rider | None
    ) -> bool:
        renewed = await session.query(
            carrying(_CHECK_AND_RENEW, rider),
            **values_of(rider),
            thread_id=thread_id,
            token=token,
            seconds=self._seconds,
            milliseconds=str(max(1, round(self._seconds * 1000))),
        )
        return bool(renewed)

    async def _acquire(self, thread_id: str, token: str) -> None:
        may_hold = False

        async def take(session: Session) -> bool:
            nonlocal may_hold
            may_hold = True  # If the reply is lost, the lease may be ours.
            rows = await session.query_alone(
                _TAKE, thread_id=thread_id, token=token, seconds=self._seconds
            )
            for (backend_pid,) in rows:
                self._database.note_backend(session, backend_pid)
            may_hold = bool(rows)
            return may_hold

        try:
            taken = await poll(self._mode, lambda: self._database.run(take), self._wait_seconds)
        except BaseException as error:
            if may_hold and isinstance(error, psycopg.OperationalError):
                self._release_later(thread_id, token)
            elif may_hold and not isinstance(error, psycopg.Error):
                await self._mode.uninterrupted(self._release(thread_id, token))
            if isinstance(error, psycopg.OperationalError):
                raise NotAccepted(f"could not lease thread {thread_id!r}: {error}") from error
            raise
        if not taken:
            raise NotAccepted(f"thread {thread_id!r} is busy with another call")

    async def _heartbeat(
        self, thread_id: str, token: str, wanted: Callable[[], bool], ended: Future[None]
    ) -> None:
        renewed = True
        while True:
            times_per_lease = _RENEWALS_PER_LEASE if renewed else _LOOKS_PER_LEASE
            await self._mode.wait(ended, self._seconds / times_per_lease)
            if ended.done():
                return
            renewed = wanted() and await self._renew(thread_id, token)

    async def _renew(self, thread_id: str, token: str) -> bool:
        try:
            await self._database.query(
                _RENEW, thread_id=thread_id, token=token, seconds=self._seconds
            )
        except psycopg.Error as error:
            _log.warning("could not renew the lease on thread %r: %s", thread_id, error)
            return False
        return True

    async def _release(self, thread_id: str, token: str, rider: Rider | None = None) -> None:
        if error := await self._try_release(thread_id, token, rider):
            _log.warning("could not release thread %r, and will try again: %s", thread_id, error)
            self._release_later(thread_id, token, rider)

    def _release_later(self, thread_id: str, token: str, rider: Rider | None = None) -> None:
        async def is_released() -> bool:
            return self._database.is_shut_down or not await self._try_release(
                thread_id, token, rider
            )

        async def keep_trying() -> None:
            if not await poll(self._mode, is_released, self._seconds):
                _log.error("could not release thread %r before its lease ran out", thread_id)

        if self.retries_release:
            self._mode.spawn(keep_trying())

    async def _try_release(
        self, thread_id: str, token: str, rider: Rider | None
    ) -> psycopg.Error | None:
        try:
            await self._database.query_even_if_closed(
                carrying(_RELEASE, rider), thread_id=thread_id, token=token, **values_of(rider)
            )
        except psycopg.Error as error:
            return error
        return None


def taken_over(thread_id: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"another call has taken over thread {thread_id!r}")
