"""Makes each psycopg2 statement and commit a gate. It is written in C, so it gets subclasses."""

import weakref
from functools import cache
from typing import Any

from psycopg.waiting import Wait

from thawline.fuzz.worker.calls import gate, wait_through
from thawline.fuzz.worker.gates.connections import Link, Session, TransactionStatus
from thawline.fuzz.worker.gates.statements import gate_of, in_context, is_routine, on_virtual_clock


def install(link: Link, psycopg2: Any) -> None:
    extensions, connect = psycopg2.extensions, psycopg2._connect

    def session_of(connection: Any) -> Session:
        if (session := link.sessions.get(connection)) is None:
            handle = weakref.ref(connection)
            session = Session("", lambda: fileno(handle()), lambda: status(handle()))
            link.sessions[connection] = session
        return session

    def fileno(connection: Any) -> int:
        return -1 if connection is None or connection.closed else int(connection.fileno())

    def status(connection: Any) -> TransactionStatus:
        if connection is None or connection.closed:
            return "idle"
        now = connection.get_transaction_status()
        if now == extensions.TRANSACTION_STATUS_INTRANS:
            return "open"
        return "other" if now == extensions.TRANSACTION_STATUS_INERROR else "idle"

    def wait(connection: Any) -> None:
        session = session_of(connection)
        with link.using(session):
            while (state := connection.poll()) != extensions.POLL_OK:
                wanted = Wait.R if state == extensions.POLL_READ else Wait.W
                wait_through(link.until_ready(session, wanted))

    def gated(cursor: Any, query: Any) -> Any:
        text = query.as_string(cursor) if hasattr(query, "as_string") else query
        text = text.decode(errors="replace") if isinstance(text, bytes) else text
        link.check_statement()
        link.note_settings(session_of(cursor.connection), text)
        if not is_routine(text):
            gate(in_context(gate_of(text)))
        return on_virtual_clock(query) if isinstance(query, str) else query

    @cache
    def cursor_class(base: Any) -> Any:
        def sending(name: str) -> Any:
            def send(cursor: Any, query: Any, *args: Any, **kwargs: Any) -> Any:
                return getattr(base, name)(cursor, gated(cursor, query), *args, **kwargs)

            return send

        def copying(name: str) -> Any:
            def copy(cursor: Any, *args: Any, **kwargs: Any) -> Any:
                gated(cursor, "COPY")
                extensions.set_wait_callback(None)  # psycopg2 refuses to copy with one.
                try:
                    return getattr(base, name)(cursor, *args, **kwargs)
                finally:
                    extensions.set_wait_callback(wait)

            return copy

        methods = {name: sending(name) for name in ("execute", "executemany", "callproc")}
        methods |= {name: copying(name) for name in ("copy_from", "copy_to", "copy_expert")}
        return type(base.__name__, (base,), methods)

    @cache
    def connection_class(base: Any) -> Any:
        def cursor(
            connection: Any, name: Any = None, cursor_factory: Any = None, *args: Any, **kwargs: Any
        ) -> Any:
            if cursor_factory is None:  # A subclass of the connection may choose its own.
                with base.cursor(connection) as plain:
                    cursor_factory = type(plain)
            return base.cursor(
                connection, name, *args, cursor_factory=cursor_class(cursor_factory), **kwargs
            )

        def commit(connection: Any) -> None:
            if status(connection) != "idle":
                gate(in_context(gate_of("COMMIT")))
            base.commit(connection)

        return type(base.__name__, (base,), {"cursor": cursor, "commit": commit})

    def named_connect(dsn: str, connection_factory: Any = None, **kwargs: Any) -> Any:
        options = link.libpq_options(dsn, {}, psycopg2.OperationalError)
        factory = connection_class(connection_factory or extensions.connection)
        connection = connect(
            extensions.make_dsn(dsn, **options), connection_factory=factory, **kwargs
        )
        session_of(connection).name = options["application_name"]
        link.note_settings(session_of(connection), dsn)
        return connection

    psycopg2._connect = named_connect
    extensions.set_wait_callback(wait)
