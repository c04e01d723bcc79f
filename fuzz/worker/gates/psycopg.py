"""Makes each psycopg statement and each commit a gate, whoever sends it."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import replace
from functools import lru_cache, wraps
from inspect import iscoroutinefunction
from typing import Any

import psycopg
from psycopg import pq, sql

from thawline.fuzz.worker.calls import agate, gate
from thawline.fuzz.worker.gates.connections import Link
from thawline.models.gates import Gate

enclosing: ContextVar[Gate | None] = ContextVar("thawline_enclosing", default=None)
"""The saver call that the statement is part of."""

_VERB = re.compile(r"[a-z]+", re.IGNORECASE)
_OBJECT = re.compile(r'\b(?:into|update|from)\s+"?([a-z_][\w.]*)|\b(pg_\w+)\(', re.IGNORECASE)
_PARENTHESES = re.compile(r"\([^()]*\)")
# A keyword, unlike `now()`, cannot be shadowed by the virtual clock's functions.
_CLOCK_KEYWORD = re.compile(r"('(?:[^']|'')*')|\bcurrent_timestamp\b(?!\s*\()", re.IGNORECASE)


@lru_cache(maxsize=1024)
def gate_of(statement: str) -> Gate:
    """By its verb, and the table or function that it is about."""
    verb = found[0].upper() if (found := _VERB.search(statement)) else "SQL"
    outermost = statement
    while (flatter := _PARENTHESES.sub("\0", outermost)) != outermost:
        outermost = flatter
    about = _OBJECT.search(outermost.replace("\0", "()")) or _OBJECT.search(statement)
    only_reads = verb == "SELECT" and not (about and about[2])
    return Gate("sql", verb, (about[1] or about[2]) if about else "", writes=not only_reads)


@lru_cache(maxsize=1024)
def _on_virtual_clock(statement: str) -> str:
    return _CLOCK_KEYWORD.sub(lambda found: found[1] or "now()", statement)


def install(link: Link) -> None:
    def statement(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Gate:
        text = query.as_string(cursor) if isinstance(query, sql.Composable) else query
        text = text.decode(errors="replace") if isinstance(text, bytes) else str(text)
        link.check_statement()
        link.note_settings(cursor.connection, text)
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
    _replace(psycopg.Connection, "wait", lambda c, steps, *_, **__: link.exchange(c, steps))
    _replace(psycopg.AsyncConnection, "wait", lambda c, steps, *_, **__: link.aexchange(c, steps))


def _replace(owner: type, name: str, replacement: Any) -> None:
    setattr(owner, name, replacement)


def _in_context(statement: Gate) -> Gate:
    return replace(statement, within=inside) if (inside := enclosing.get()) else statement


def _gate_before(owner: type, name: str, describe: Callable[..., Gate | None]) -> None:
    original = getattr(owner, name)

    @wraps(original)
    def gated(*args: Any, **kwargs: Any) -> Any:
        if statement := describe(*args, **kwargs):
            gate(_in_context(statement))
        return original(*args, **kwargs)

    @wraps(original)
    async def agated(*args: Any, **kwargs: Any) -> Any:
        if statement := describe(*args, **kwargs):
            try:
                await agate(_in_context(statement))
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
        return _on_virtual_clock(query) if isinstance(query, str) else query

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

    def connect(cls: type, conninfo: str = "", **kwargs: Any) -> Any:
        name = link.new_name(conninfo, kwargs)
        connection = original(cls, conninfo, **{**kwargs, "application_name": name})
        link.adopt(connection, name)
        return connection

    async def aconnect(cls: type, conninfo: str = "", **kwargs: Any) -> Any:
        name = link.new_name(conninfo, kwargs)
        connection = await original(cls, conninfo, **{**kwargs, "application_name": name})
        link.adopt(connection, name)
        return connection

    replacement: Any = aconnect if iscoroutinefunction(original) else connect
    _replace(owner, "connect", classmethod(replacement))
    if owner is psycopg.Connection:
        vars(psycopg)["connect"] = owner.connect
