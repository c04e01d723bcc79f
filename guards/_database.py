"""A connection or a pool, sync or async, behind one interface."""

import inspect
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Protocol, TypeVar

import psycopg
from psycopg import AsyncConnection, Connection, IsolationLevel
from psycopg.pq import TransactionStatus
from psycopg.rows import tuple_row

from thawline.guards._modes import AsyncMode, Mode, SyncMode, entered, resolved

T = TypeVar("T")
Row = tuple[Any, ...]

# After a restart every idle connection of a pool is dead, and each try discards one.
_DEAD_CONNECTIONS_MAX = 100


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
        return [] if cursor.rownumber is None else await resolved(cursor.fetchall())

    async def query_alone(self, statement: str, /, **values: Any) -> list[Row]:
        """Outside a transaction, and whatever the database's default isolation level."""
        try:
            return await self.query(statement, **values)
        except psycopg.errors.SerializationFailure:
            async with self.transaction():
                return await self.query(statement, **values)

    @asynccontextmanager
    async def transaction(self) -> AsyncIterator[None]:
        """The guards rely on row locks. A stricter level would only make their races fail."""
        connection, level = self.connection, self.connection.isolation_level
        await resolved(connection.set_isolation_level(IsolationLevel.READ_COMMITTED))
        try:
            async with entered(connection.transaction()):
                yield
        finally:
            if connection.info.transaction_status == TransactionStatus.IDLE:
                await resolved(connection.set_isolation_level(level))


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
        self.is_direct = False
        """Whether it is known that no pooler stands between us and the server."""
        self._lock = self.mode.new_lock()
        self._parameters = _parameters_of(source)

    @property
    def is_pool(self) -> bool:
        return not isinstance(self.source, Connection | AsyncConnection)

    @property
    def is_shut_down(self) -> bool:
        return self.is_pool and getattr(self.source, "closed", False)

    def take_turns_with(self, saver: Any) -> None:
        """On a shared connection, a saver's read would otherwise land in our transaction."""
        if getattr(saver, "conn", None) is self.source:
            self._lock = saver.lock

    def note_backend(self, session: Session, backend_pid: int) -> bool:
        """Takes `pg_backend_pid()`, and says whether the session is one of the server's own.

        A pooler greets its clients with a process id that it made up.
        """
        self.is_direct = bool(session.connection.info.backend_pid == backend_pid)
        return self.is_direct

    @asynccontextmanager
    async def session(self) -> AsyncIterator[Session]:
        if isinstance(self.source, Connection | AsyncConnection):
            async with entered(self._lock):
                with self.preparing_if_safe(self.source):
                    yield _checked(self.source)
            return
        connection = await resolved(self.source.getconn())
        try:
            with self.preparing_if_safe(connection):
                yield _checked(connection)
        finally:
            await resolved(self.source.putconn(connection))

    @contextmanager
    def preparing_if_safe(self, connection: Any) -> Iterator[None]:
        """Behind a pooler, a prepared statement stays in a session that another client gets."""
        threshold = connection.prepare_threshold
        if not self.is_direct:
            connection.prepare_threshold = None
        try:
            yield
        finally:
            connection.prepare_threshold = threshold

    async def query(self, statement: str, /, **values: Any) -> list[Row]:
        """For a statement that may safely run twice."""
        return await self.run(lambda session: session.query_alone(statement, **values))

    async def run(self, work: Callable[[Session], Awaitable[T]]) -> T:
        """Do work that may safely run twice, passing over a pool's dead connections."""
        tries_left = _DEAD_CONNECTIONS_MAX if self.is_pool else 0
        while True:
            async with self.session() as session:
                try:
                    return await work(session)
                except psycopg.Error:
                    if not (session.connection.closed and tries_left):
                        raise
            tries_left -= 1

    async def query_even_if_closed(self, statement: str, /, **values: Any) -> list[Row]:
        """For clean-up. A lone connection that has died is stood in for by a new one."""
        source = self.source
        try:
            return await self.query(statement, **values)
        except psycopg.OperationalError:
            if not (isinstance(source, Connection | AsyncConnection) and source.closed):
                raise
        connection = await resolved(type(source).connect(**self._parameters, autocommit=True))
        async with entered(connection):
            return await Session(connection).query_alone(statement, **values)


def _parameters_of(source: Source) -> dict[str, Any]:
    if not isinstance(source, Connection | AsyncConnection) or source.closed:
        return {}
    return {**source.info.get_parameters(), "password": source.info.password}


def _checked(connection: Any) -> Session:
    # A claim or a lease that a later rollback can undo guards nothing.
    if not connection.autocommit:
        raise ValueError("a guard's connections need autocommit=True")
    if connection.info.transaction_status == TransactionStatus.INTRANS:
        raise ValueError("a guard cannot work inside your transaction: give it its own connection")
    return Session(connection)
