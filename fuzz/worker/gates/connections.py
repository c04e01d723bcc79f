"""The worker's connections to Postgres: their names, their lock waits, and cutting them."""

import itertools
import os
import select
import socket
from collections.abc import Callable, Generator, Mapping
from contextlib import suppress
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

import psycopg
from psycopg import pq
from psycopg.waiting import Wait

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.control import Access
from thawline.fuzz.worker.calls import Hold, LiveCall, await_release, wait
from thawline.fuzz.worker.confinement.firewall import Network
from thawline.fuzz.worker.determinism.baton import current_call
from thawline.models.gates import Gate

# Only how soon to ask the server whether a silent statement is blocked; never what happens.
_ASK_AFTER_SECONDS = 0.003

_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"


class Link:
    """Keeps track of a worker's connections to Postgres, and can cut them all."""

    def __init__(self, access: Access, tag: str, on_cut: Callable[[], None]) -> None:
        self._on_cut = on_cut
        self.access = access
        self.backends = Backends(access.direct_dsn)
        self.network: Network | None = None
        self.check_statement: Callable[[], None] = lambda: None
        self.connected = True
        self.was_cut = False
        self.blocked_elsewhere: frozenset[str] = frozenset()
        self.blocked_here: set[str] = set()
        self._tag = tag
        self._numbers = itertools.count()
        self._names: WeakKeyDictionary[Any, str] = WeakKeyDictionary()
        self._times_out: WeakSet[Any] = WeakSet()

    def new_name(self, conninfo: str, options: Mapping[str, Any]) -> str:
        if self.network:
            self.network.check_postgres(conninfo, options)
        if not self.connected:
            raise psycopg.OperationalError("thawline has cut this worker from the database")
        return f"{self._tag}{next(self._numbers)}."

    def adopt(self, connection: Any, name: str) -> None:
        self._names[connection] = name
        self.note_settings(connection, connection.info.dsn)

    def note_settings(self, connection: Any, text: str) -> None:
        if _IDLE_TIMEOUT in text:
            self._times_out.add(connection)

    def cut(self) -> None:
        self.connected, self.was_cut = False, True
        self.backends.disconnect(self._tag, self.access.pooled)
        for connection in list(self._names):
            _hang_up(connection)
        self.settle()
        self._on_cut()

    def time_out_idle_transactions(self) -> None:
        """Do what the server would have done by now, had the time really passed."""
        for connection in list(self._times_out):
            if self.backends.terminate(self._names[connection], "idle in transaction%"):
                _hang_up(connection)
                self.was_cut = True
                self._on_cut()
        self.settle()

    def settle(self) -> None:
        if self.blocked_elsewhere or self.blocked_here:
            self.backends.settle(self.blocked_elsewhere | self.blocked_here)

    def exchange(self, connection: Any, steps: Generator[Any, Any, Any]) -> Any:
        """Stands in for `Connection.wait`."""
        conversation = self._converse(connection, steps)
        try:
            while True:
                wait(next(conversation))
        except StopIteration as stop:
            return stop.value

    async def aexchange(self, connection: Any, steps: Generator[Any, Any, Any]) -> Any:
        """Holds the loop but for a lock wait, so that replies never race other tasks."""
        conversation = self._converse(connection, steps)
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

    def _converse(
        self, connection: Any, steps: Generator[Any, Any, Any]
    ) -> Generator[Hold, None, Any]:
        """Run psycopg's steps, yielding whenever the server says that a lock is in the way."""
        call = current_call.get()
        if call is not None:
            call.connections.add(connection)
        try:
            wanted = next(steps)
            while True:
                if ready := _ready(connection, wanted):
                    wanted = steps.send(ready)
                elif call and (name := self._names.get(connection)):
                    yield from self._wait_if_blocked(call, name)
        except StopIteration as stop:
            return stop.value
        finally:
            self.settle()

    def _wait_if_blocked(self, call: LiveCall, name: str) -> Generator[Hold, None, None]:
        if not self.backends.lock_awaited(name):
            return
        hold = call.lock_waits[name] = Hold(Gate("lock"))
        self.blocked_here.add(name)
        try:
            yield hold
        finally:
            self.blocked_here.discard(name)
            call.lock_waits.pop(name, None)


def in_transaction(call: LiveCall) -> bool:
    return any(
        connection.pgconn.transaction_status
        in (pq.TransactionStatus.INTRANS, pq.TransactionStatus.INERROR)
        or (not connection.closed and connection.pgconn.pipeline_status != pq.PipelineStatus.OFF)
        for connection in call.connections
    )


def _ready(connection: Any, wanted: int) -> int:
    fd = [connection.pgconn.socket]
    readable, writable, _ = select.select(
        fd if wanted & Wait.R else [], fd if wanted & Wait.W else [], [], _ASK_AFTER_SECONDS
    )
    return (Wait.R if readable else 0) | (Wait.W if writable else 0)


def _hang_up(connection: Any) -> None:
    with (
        suppress(OSError, psycopg.Error),
        socket.socket(fileno=os.dup(connection.pgconn.socket)) as end,
    ):
        end.shutdown(socket.SHUT_RDWR)
