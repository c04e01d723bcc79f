"""Copies of a Postgres saver that use their connection as a guard needs them to."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar, cast

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg import AsyncCursor, Cursor
from psycopg.pq import Format
from psycopg.rows import dict_row

from thawline.guards._database import Database, Session

S = TypeVar("S")


def joined(saver: S, session: Session) -> S:
    """Its statements join the session's transaction.

    The saver's own cursor would open a pipeline, which stops the idle timeout from running, or a
    savepoint, which costs two round trips.
    """
    clone: Any = copy.copy(saver)
    clone.conn = session.connection
    clone._cursor = lambda **_: _cursor(session.connection)
    result: S = clone
    return result


def _cursor(connection: Any) -> Any:
    usual = connection.cursor_factory
    cursor = _QUICKER.get(usual, usual)(connection, row_factory=dict_row)
    cursor.format = Format.BINARY
    return cursor


class _OneRowAtOnce:
    """`executemany` opens a pipeline, which for one row costs more than the statement."""

    def executemany(self: Any, query: Any, params_seq: Any, **options: Any) -> Any:
        rows = list(params_seq)
        if len(rows) == 1 and not options:
            return self.execute(query, rows[0])
        return cast(Any, super()).executemany(query, rows, **options)


class _Cursor(_OneRowAtOnce, Cursor[Any]):
    pass


class _AsyncCursor(_OneRowAtOnce, AsyncCursor[Any]):
    pass


_QUICKER: dict[Any, Any] = {Cursor: _Cursor, AsyncCursor: _AsyncCursor}


def unprepared(saver: S, database: Database) -> S:
    """It prepares no statements, and so works behind a pooler."""
    if not isinstance(saver, PostgresSaver | AsyncPostgresSaver):
        return saver
    original: Any = saver._cursor

    @contextmanager
    def cursor(**options: Any) -> Iterator[Any]:
        with original(**options) as opened, database.preparing_if_safe(opened.connection):
            yield opened

    @asynccontextmanager
    async def acursor(**options: Any) -> AsyncIterator[Any]:
        async with original(**options) as opened:
            with database.preparing_if_safe(opened.connection):
                yield opened

    clone: Any = copy.copy(saver)
    clone._cursor = cursor if isinstance(saver, PostgresSaver) else acursor
    result: S = clone
    return result
