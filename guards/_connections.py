"""Copies of a Postgres saver that use their connection as a guard needs them to."""

import copy
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, TypeVar

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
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
    clone._cursor = lambda **_: session.connection.cursor(binary=True, row_factory=dict_row)
    result: S = clone
    return result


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
