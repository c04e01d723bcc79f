"""Makes each `sqlite3` statement and commit a gate, and a busy database a wait on the baton."""

import re
import sqlite3
import time
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from typing import Any

from thawline.fuzz.worker.calls import gate
from thawline.fuzz.worker.gates.statements import gate_of, in_context

_RETRY_SECONDS = 0.05
# What `sqlite3.connect` takes after the timeout. Python 3.15 takes them by name only.
_POSITIONAL = (
    "detect_types",
    "isolation_level",
    "check_same_thread",
    "factory",
    "cached_statements",
    "uri",
)
_DEFAULT_TIMEOUT = 5.0
_BUSY_TIMEOUT = re.compile(r"\s*PRAGMA\s+busy_timeout\s*[=(]\s*(\d+)", re.IGNORECASE)


def _statement(connection: Any, text: str, run: Callable[[], Any]) -> Any:
    if text.lstrip()[:6].upper() != "PRAGMA":
        gate(in_context(gate_of(text)))
    for _ in range(int(connection.timeout / _RETRY_SECONDS)):
        try:
            return run()
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY:
                raise
            time.sleep(_RETRY_SECONDS)
    return run()


class _Cursor(sqlite3.Cursor):
    """Has a gate before each statement."""

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        if found := _BUSY_TIMEOUT.match(sql):
            vars(self.connection)["timeout"], sql = int(found[1]) / 1000, "PRAGMA busy_timeout = 0"
        return _statement(self.connection, sql, partial(super().execute, sql, parameters))

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return _statement(self.connection, sql, partial(super().executemany, sql, list(parameters)))


class _Connection(sqlite3.Connection):
    """Has a gate before each statement and commit."""

    timeout = _DEFAULT_TIMEOUT
    """In virtual seconds. SQLite's own wait would keep the baton from the call with the lock."""

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(factory)

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return self.cursor().execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return self.cursor().executemany(sql, parameters)

    def commit(self) -> None:
        if self.in_transaction:
            _statement(self, "COMMIT", super().commit)

    def __exit__(self, error_type: Any, *more: Any) -> Any:
        if error_type is None:
            self.commit()
        return super().__exit__(error_type, *more)


def install() -> None:
    connect: Any = sqlite3.connect

    def gated(database: Any, timeout: float = _DEFAULT_TIMEOUT, *args: Any, **kwargs: Any) -> Any:
        kwargs |= zip(_POSITIONAL, args, strict=False)
        if kwargs.setdefault("factory", sqlite3.Connection) is not sqlite3.Connection:
            return connect(database, timeout=timeout, **kwargs)
        connection = connect(database, timeout=0, **kwargs | {"factory": _Connection})
        connection.timeout = timeout
        return connection

    for module in (sqlite3, sqlite3.dbapi2):
        vars(module)["connect"] = gated


def install_for_aiosqlite(core: Any) -> None:
    """Its one thread serves every task, so each statement takes along whose it is."""
    execute = core.Connection._execute

    async def in_callers_context(connection: Any, work: Any, *args: Any, **kwargs: Any) -> Any:
        return await execute(connection, copy_context().run, work, *args, **kwargs)

    core.Connection._execute = in_callers_context
