"""Who may write to a thread. Only the database's clock counts."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress

import psycopg

from thawline.guards._database import Database, Session
from thawline.guards._refusals import NotAccepted, OutcomeUnknown

# A locked row is skipped, not waited for: its holder is in the middle of a write.
_TAKE = """
    WITH expired AS (
        SELECT thread_id FROM thawline_leases
        WHERE thread_id = %(thread_id)s AND expires_at <= now()
        FOR UPDATE SKIP LOCKED
    )
    INSERT INTO thawline_leases AS lease (thread_id, token, expires_at)
    SELECT %(thread_id)s, %(token)s, now() + make_interval(secs => %(seconds)s)
    WHERE EXISTS (SELECT FROM expired)
        OR NOT EXISTS (SELECT FROM thawline_leases WHERE thread_id = %(thread_id)s)
    ON CONFLICT (thread_id) DO UPDATE SET token = excluded.token, expires_at = excluded.expires_at
    WHERE lease.expires_at <= now()
    RETURNING true
"""

# The row stays locked until the write commits, so no takeover can come between check and write.
# The timeout keeps a writer that freezes there from holding the row for longer than its lease.
_CHECK_AND_RENEW = """
    UPDATE thawline_leases SET expires_at = now() + make_interval(secs => %(seconds)s)
    WHERE thread_id = %(thread_id)s AND token = %(token)s
    RETURNING set_config('idle_in_transaction_session_timeout', %(milliseconds)s, true)
"""

_HOLDS = "SELECT true FROM thawline_leases WHERE thread_id = %(thread_id)s AND token = %(token)s"

_RELEASE = "DELETE FROM thawline_leases WHERE thread_id = %(thread_id)s AND token = %(token)s"

# Postgres holds the timeout in milliseconds, in 32 bits.
_SECONDS_MAX = 2_000_000


class Leases:
    def __init__(self, database: Database, seconds: float) -> None:
        if not 0 < seconds <= _SECONDS_MAX:
            raise ValueError(f"lease_seconds must be above 0 and at most {_SECONDS_MAX}")
        self._database = database
        self._seconds = float(seconds)

    @asynccontextmanager
    async def held(self, thread_id: str, token: str) -> AsyncIterator[None]:
        taken = True  # If the reply is lost, the lease may be ours.
        try:
            taken = bool(
                await self._database.query(
                    _TAKE, thread_id=thread_id, token=token, seconds=self._seconds
                )
            )
            if not taken:
                raise NotAccepted(f"thread {thread_id!r} is busy with another call")
            yield
        finally:
            if taken:
                with suppress(psycopg.Error):  # The lease then runs out by itself.
                    await self._database.query(_RELEASE, thread_id=thread_id, token=token)

    async def confirm(self, thread_id: str, token: str) -> None:
        """A token never comes back, so whatever was read before this was read under the lease."""
        if not await self._database.query(_HOLDS, thread_id=thread_id, token=token):
            raise _taken_over(thread_id)

    @asynccontextmanager
    async def transaction(self, thread_id: str, token: str) -> AsyncIterator[Session]:
        """A transaction that commits only if `token` has held the lease throughout."""
        async with self._database.session() as session:
            try:
                async with session.transaction():
                    if not await self._check(session, thread_id, token):
                        raise _taken_over(thread_id)
                    yield session
            except psycopg.Error as error:
                if session.connection.closed:
                    raise OutcomeUnknown(
                        f"the connection ended during a write to thread {thread_id!r}"
                    ) from error
                raise

    async def _check(self, session: Session, thread_id: str, token: str) -> bool:
        renewed = await session.query(
            _CHECK_AND_RENEW,
            thread_id=thread_id,
            token=token,
            seconds=self._seconds,
            milliseconds=str(max(1, round(self._seconds * 1000))),
        )
        return bool(renewed)


def _taken_over(thread_id: str) -> OutcomeUnknown:
    return OutcomeUnknown(f"another call has taken over thread {thread_id!r}")
