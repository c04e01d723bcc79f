"""A connection or a pool, sync or async, behind one interface."""

import inspect
from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from typing import Any, Protocol

from psycopg import AsyncConnection, Connection
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from thawline.guards._modes import AsyncMode, Mode, SyncMode, entered, resolved

Row = tuple[Any, ...]


class Pool(Protocol):
    """The part of psycopg_pool's pools that the guards use."""

    def getconn(self) -> Any: ...

    def putconn(self, conn: Any, /) -> Any: ...


Source = Connection[Any] | AsyncConnection[Any] | Pool


class Session:
    """A connection that nobody else is using."""

    def __init__(self, connection: Any) -> None:
        self.connection = connection

    async def query(self, statement: str, /, **values: Any) -> list[Row]:
        cursor = self.connection.cursor(row_factory=tuple_row)
        await resolved(cursor.execute(statement, values or None))
        return await resolved(cursor.fetchall()) if cursor.description else []

    def transaction(self) -> AbstractAsyncContextManager[object]:
        return entered(self.connection.transaction())


class Database:
    def __init__(self, source: Source) -> None:
        if isinstance(source, Connection | AsyncConnection):
            is_async = isinstance(source, AsyncConnection)
        elif hasattr(source, "getconn"):
            is_async = inspect.iscoroutinefunction(source.getconn)
        else:
            raise TypeError(
                f"a guard needs a psycopg connection or pool, not a {type(source).__name__}"
            )
        self.source = source
        self.mode: Mode = AsyncMode() if is_async else SyncMode()
        self._lock = self.mode.new_lock()

    def take_turns_with(self, saver: Any) -> None:
        """On a shared connection, a saver's read would otherwise land in our transaction."""
        if getattr(saver, "conn", None) is self.source:
            self._lock = saver.lock

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        if isinstance(self.source, Connection | AsyncConnection):
            async with entered(self._lock):
                yield _checked(self.source)
            return
        connection = await resolved(self.source.getconn())
        try:
            yield _checked(connection)
        finally:
            await resolved(self.source.putconn(connection))

    async def query(self, statement: str, /, **values: Any) -> list[Row]:
        async with self.session() as session:
            return await session.query(statement, **values)


def _checked(connection: Any) -> Session:
    # A claim or a lease that a later rollback can undo guards nothing.
    if not connection.autocommit:
        raise ValueError("a guard's connections need autocommit=True")
    if connection.info.transaction_status == TransactionStatus.INTRANS:
        raise ValueError("a guard cannot work inside your transaction: give it its own connection")
    return Session(connection)
