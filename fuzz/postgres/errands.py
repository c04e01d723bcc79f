"""Lets Postgres work on a statement while the driver or a worker does something else."""

from psycopg import Connection, errors, pq


class Errands:
    """One at a time. Call `finish` before any other use of the connection."""

    def __init__(self, connection: Connection) -> None:
        self._connection = connection.pgconn
        self._sent: str | None = None

    def send(self, query: str) -> None:
        """In the hope that `run` is asked for the same next."""
        self.finish()
        self._connection.send_query(query.encode())
        self._sent = query

    def run(self, query: str) -> bytes | None:
        """The first value that its last statement gives."""
        if self._sent != query:
            self.send(query)
        result = self.finish()
        assert result is not None
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise errors.error_from_result(result)
        return result.get_value(0, 0) if result.ntuples and result.nfields else None

    def finish(self) -> pq.abc.PGresult | None:
        last, self._sent = None, None
        while result := self._connection.get_result():
            last = result
        return last
