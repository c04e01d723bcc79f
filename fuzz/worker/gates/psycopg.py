"""Makes each psycopg statement and each commit a gate, whoever sends it."""

import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from functools import wraps
from inspect import iscoroutinefunction
from typing import Any

import psycopg
from psycopg import pq, sql

from thawline.fuzz.worker.calls import Hold, agate, await_release, gate, wait_through
from thawline.fuzz.worker.gates.connections import Link, Session, TransactionStatus
from thawline.fuzz.worker.gates.statements import (
    gate_of,
    in_context,
    on_virtual_clock,
    unless_in_a_batch,
)
from thawline.models.gates import Gate


def install(link: Link) -> None:
    def statement(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Gate:
        text = query.as_string(cursor) if isinstance(query, sql.Composable) else query
        text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        link.check_statement()
        link.note_settings(_session(link, cursor.connection), text)
        return gate_of(text)

    def ends_transaction(connection: Any) -> Gate | None:
        idle = connection.pgconn.transaction_status == pq.TransactionStatus.IDLE
        return None if idle else gate_of("COMMIT")

    def leaves_block(block: Any, error_type: Any, *_: Any) -> Gate | None:
        return gate_of("COMMIT") if error_type is None else None

    for cursor_class in (psycopg.Cursor, psycopg.AsyncCursor):
        for method in ("execute", "executemany"):
            _flush_after(cursor_class, method)
            _gate_before(cursor_class, method, statement)
    for connection_class in (psycopg.Connection, psycopg.AsyncConnection):
        _gate_before(connection_class, "commit", ends_transaction)
        _name_connections(connection_class, link)
    for block_class in (psycopg.Transaction, psycopg.Pipeline):
        _gate_before(block_class, "__exit__", leaves_block)
    for async_block_class in (psycopg.AsyncTransaction, psycopg.AsyncPipeline):
        _gate_before(async_block_class, "__aexit__", leaves_block)
    _replace(
        psycopg.Connection,
        "wait",
        lambda c, steps, *_, **__: wait_through(_converse(link, c, steps)),
    )
    _replace(psycopg.AsyncConnection, "wait", lambda c, steps, *_, **__: _aexchange(link, c, steps))


def _session(link: Link, connection: Any, name: str = "") -> Session:
    if name or (session := link.sessions.get(connection)) is None:
        handle = weakref.ref(connection)
        session = Session(name, lambda: _fileno(handle()), lambda: _status(handle()))
        link.sessions[connection] = session
    return session


def _fileno(connection: Any) -> int:
    return -1 if connection is None or connection.closed else int(connection.pgconn.socket)


def _status(connection: Any) -> TransactionStatus:
    if connection is None or connection.closed:
        return "idle"
    if (status := connection.pgconn.transaction_status) == pq.TransactionStatus.INTRANS:
        return "open"
    in_pipeline = connection.pgconn.pipeline_status != pq.PipelineStatus.OFF
    return "other" if in_pipeline or status == pq.TransactionStatus.INERROR else "idle"


def _converse(
    link: Link, connection: Any, steps: Generator[Any, Any, Any]
) -> Generator[Hold, None, Any]:
    """Stands in for `Connection.wait`, and yields whenever a lock is in the way."""
    session = _session(link, connection)
    with link.using(session):
        try:
            wanted = next(steps)
            while True:
                wanted = steps.send((yield from link.until_ready(session, wanted)))
        except StopIteration as stop:
            return stop.value


async def _aexchange(link: Link, connection: Any, steps: Generator[Any, Any, Any]) -> Any:
    """Holds the loop but for a lock wait, so that replies never race other tasks."""
    conversation = _converse(link, connection, steps)
    try:
        while True:
            hold = next(conversation)
            try:
                await await_release(hold)
            except BaseException:
                connection.cancel()
                with suppress(psycopg.Error):
                    for _ in conversation:
                        pass
                raise
    except StopIteration as stop:
        return stop.value


def _replace(owner: type, name: str, replacement: Any) -> None:
    setattr(owner, name, replacement)


def _gate_before(owner: type, name: str, describe: Callable[..., Gate | None]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def gated(*args: Any, **kwargs: Any) -> Any:
        if (statement := describe(*args, **kwargs)) and (at := unless_in_a_batch(statement)):
            gate(at)
        return original(*args, **kwargs)

    @wraps(original)
    async def agated(*args: Any, **kwargs: Any) -> Any:
        if statement := describe(*args, **kwargs):
            try:
                await agate(in_context(statement))
            except BaseException as error:
                if name == "__aexit__":  # Cancelled before the commit: the block must still end.
                    await original(args[0], type(error), error, None)
                raise
        return await original(*args, **kwargs)

    _replace(owner, name, agated if iscoroutinefunction(original) else gated)


def _flush_after(owner: type, name: str) -> None:
    """In pipeline mode `execute` may return before the server has run the statement, so wait."""
    original = getattr(owner, name)

    def timed(query: Any) -> Any:
        return on_virtual_clock(query) if isinstance(query, str) else query

    @wraps(original)
    def flushed(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
        result = original(cursor, timed(query), *args, **kwargs)
        if pipeline := cursor.connection._pipeline:
            with cursor.connection.lock:
                cursor.connection.wait(pipeline._fetch_gen(flush=True))
        return result

    @wraps(original)
    async def aflushed(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
        result = await original(cursor, timed(query), *args, **kwargs)
        if pipeline := cursor.connection._pipeline:
            async with cursor.connection.lock:
                await cursor.connection.wait(pipeline._fetch_gen(flush=True))
        return result

    _replace(owner, name, aflushed if iscoroutinefunction(original) else flushed)


def _name_connections(owner: Any, link: Link) -> None:
    original = owner.connect.__func__

    def options(conninfo: str, given: dict[str, Any]) -> dict[str, Any]:
        return given | link.libpq_options(conninfo, given, psycopg.OperationalError)

    def adopted(connection: Any, options: dict[str, Any]) -> Any:
        session = _session(link, connection, options["application_name"])
        link.note_settings(session, connection.info.dsn)
        return connection

    def connect(cls: type, conninfo: str = "", **kwargs: Any) -> Any:
        kwargs = options(conninfo, kwargs)
        return adopted(original(cls, conninfo, **kwargs), kwargs)

    async def aconnect(cls: type, conninfo: str = "", **kwargs: Any) -> Any:
        kwargs = options(conninfo, kwargs)
        return adopted(await original(cls, conninfo, **kwargs), kwargs)

    replacement: Any = aconnect if iscoroutinefunction(original) else connect
    _replace(owner, "connect", classmethod(replacement))
    if owner is psycopg.Connection:
        vars(psycopg)["connect"] = owner.connect
