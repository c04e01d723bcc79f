"""Pools without psycopg_pool's background threads, which would cost determinism."""

from typing import Any

from psycopg import AsyncConnection, Connection
from psycopg.pq import TransactionStatus


class _Connections:
    """The idle connections of a pool."""

    def __init__(self, dsn: str, options: dict[str, Any]) -> None:
        self._dsn = dsn
        self._options = options
        self._idle: list[Any] = []
        self._all: list[Any] = []

    def close(self) -> None:
        """Takes no lock and needs no loop: a frozen call may be holding any of them."""
        for connection in self._all:
            connection.pgconn.finish()
        self._all.clear()
        self._idle.clear()

    def _keep(self, connection: Any) -> None:
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            self._idle.append(connection)
        else:
            # The guards would try each idle one in turn, and their number varies between runs.
            for broken in (connection, *self._idle):
                broken.pgconn.finish()
            self._idle.clear()


class Connections(_Connections):
    """A pool for sync calls."""

    def getconn(self) -> Any:
        if self._idle:
            return self._idle.pop()
        connection = Connection.connect(self._dsn, **self._options)
        self._all.append(connection)
        return connection

    def putconn(self, connection: Any) -> None:
        self._keep(connection)


class AsyncConnections(_Connections):
    """A pool for async calls."""

    async def getconn(self) -> Any:
        if self._idle:
            return self._idle.pop()
        connection = await AsyncConnection.connect(self._dsn, **self._options)
        self._all.append(connection)
        return connection

    async def putconn(self, connection: Any) -> None:
        self._keep(connection)
