"""Asks Postgres how the workers' connections stand, and ends them."""

import select
from collections.abc import Iterable

from psycopg import OperationalError, pq

_POLL_SECONDS = 0.0002

_OURS = "FROM pg_stat_activity WHERE datname = current_database()"
_BLOCKED = "cardinality(pg_blocking_pids(pid)) > 0"


class Backends:
    """Knows a connection by its `application_name`, which holds behind PgBouncer too.

    It speaks libpq directly, so nothing that it does is a gate.
    """

    def __init__(self, dsn: str) -> None:
        self._connection = pq.PGconn.connect(dsn.encode())
        if self._connection.status != pq.ConnStatus.OK:
            raise OperationalError(self._connection.get_error_message())
        self._prepared: dict[str, bytes] = {}

    def close(self) -> None:
        self._connection.finish()

    def processes(self, prefix: str) -> list[int]:
        query = f"SELECT pid {_OURS} AND starts_with(application_name, $1)"
        return list(map(int, self._column(query, prefix)))

    def lock_awaited(self, name: str) -> str | None:
        """The kind of lock that the connection waits for, such as `advisory`, if any."""
        rows = self._column(
            f"SELECT locktype FROM pg_locks WHERE NOT granted AND {_BLOCKED}"
            f" AND pid IN (SELECT pid {_OURS} AND application_name = $1)",
            name,
        )
        return rows[0] if rows else None

    def settle(self, names: Iterable[str]) -> None:
        """Wait until each statement that was blocked is either done or blocked again.

        The server resumes it the moment its lock is free, and it must not race the next one.
        """
        for name in names:
            self._wait_while(
                f"SELECT pid {_OURS} AND application_name = $1"
                f" AND wait_event IS DISTINCT FROM 'ClientRead' AND NOT {_BLOCKED}",
                name,
            )

    def terminate(self, prefix: str, state_pattern: str = "%") -> list[str]:
        """End the matching connections, wait until their locks are free, and name them."""
        names = []
        # Waiters go first, or the end of a holder would let their statements through.
        for row in self._column(
            f"SELECT pid || ' ' || application_name {_OURS} AND starts_with(application_name, $1)"
            f" AND state SIMILAR TO $2 ORDER BY {_BLOCKED} DESC",
            prefix,
            state_pattern,
        ):
            pid, name = row.split(" ", 1)
            self._column("SELECT pg_terminate_backend($1::int)", pid)
            self._wait_while(f"SELECT pid {_OURS} AND pid = $1::int", pid)
            names.append(name)
        return names

    def disconnect(self, prefix: str, pooled: bool) -> None:
        """What the server does when a client vanishes. PgBouncer keeps its idle connections."""
        self.terminate(prefix, "active|idle in%" if pooled else "%")

    def set_clock(self, now: float) -> None:
        self._column("SELECT setval('thawline_clock', $1::bigint)", str(int(now * 1e6)))

    def _wait_while(self, query: str, parameter: str) -> None:
        while self._column(query, parameter):
            select.select([], [], [], _POLL_SECONDS)  # A worker's `sleep` is virtual.

    def _column(self, query: str, *parameters: str) -> list[str]:
        # To plan a query of these views takes longer than to run it.
        if query not in self._prepared:
            name = f"thawline_{len(self._prepared)}".encode()
            _check(self._connection.prepare(name, query.encode()))
            self._prepared[query] = name
        values = [parameter.encode() for parameter in parameters]
        result = _check(self._connection.exec_prepared(self._prepared[query], values))
        return [bytes(result.get_value(row, 0) or b"").decode() for row in range(result.ntuples)]


def _check(result: pq.abc.PGresult) -> pq.abc.PGresult:
    if result.status not in (pq.ExecStatus.TUPLES_OK, pq.ExecStatus.COMMAND_OK):
        raise OperationalError(result.get_error_message())
    return result
