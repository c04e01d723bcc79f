"""Makes each `sqlite3` statement and commit a gate, and a busy database a wait on the baton."""

import sqlite3
import time
from collections.abc import Callable
from typing import Any

from thawline.fuzz.worker.calls import gate, gated_call
from thawline.fuzz.worker.gates.psycopg import gate_of

_RETRY_SECONDS = 0.01


def _statement(text: str, run: Callable[[], Any]) -> Any:
    gate(gate_of(text))
    while True:
        try:
            return run()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or not gated_call():
                raise
            time.sleep(_RETRY_SECONDS)


class _Cursor(sqlite3.Cursor):
    """Has a gate before each statement."""

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return _statement(sql, lambda: sqlite3.Cursor.execute(self, sql, parameters))

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        rows = list(parameters)
        return _statement(sql, lambda: sqlite3.Cursor.executemany(self, sql, rows))


class _Connection(sqlite3.Connection):
    """Has a gate before each statement and commit."""

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def commit(self) -> None:
        if self.in_transaction:
            _statement("COMMIT", super().commit)


def install() -> None:
    connect: Any = sqlite3.connect

    def gated(database: Any, *args: Any, **kwargs: Any) -> Any:
        if args or "factory" in kwargs:
            return connect(database, *args, **kwargs)
        # SQLite's own wait for a lock would keep the baton from the call that has the lock.
        return connect(database, **kwargs | {"factory": _Connection, "timeout": 0})

    vars(sqlite3)["connect"] = gated
