"""The worker's connections to Postgres: their names, their lock waits, and cutting them."""

import os
import select
import socket
from collections.abc import Callable, Generator, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias
from weakref import WeakKeyDictionary

from psycopg.conninfo import conninfo_to_dict
from psycopg.waiting import Wait

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.control import Access
from thawline.fuzz.sandbox.addresses import POSTGRES_HOST
from thawline.fuzz.worker.calls import Hold
from thawline.fuzz.worker.confinement.firewall import Network
from thawline.fuzz.worker.determinism.owners import working_for
from thawline.models.gates import Gate

# Only how soon to ask the server whether a silent statement is blocked; never what happens.
_ASK_AFTER_SECONDS = 0.003

_PLACE = ("host", "hostaddr", "port")
_IDLE_TIMEOUT = "idle_in_transaction_session_timeout"

TransactionStatus: TypeAlias = Literal["idle", "open", "other"]


@dataclass(eq=False)
class Session:
    """One connection to Postgres, on any driver."""

    name: str
    """Its `application_name`, by which the server is asked about it."""
    fileno: Callable[[], int]
    status: Callable[[], TransactionStatus]
    on_cut: Callable[[], None] = lambda: None
    times_out: bool = False
    was_cut: bool = False


class Link:
    """Keeps track of a worker's connections to Postgres, and can cut them all."""

    def __init__(self, access: Access, tag: str, on_cut: Callable[[], None]) -> None:
        self._on_cut = on_cut
        self.access = access
        self.own = {key: str(value) for key, value in conninfo_to_dict(access.dsn).items() if value}
        """How the run's database is reached."""
        self.backends = Backends(access.direct_dsn)
        self.network: Network | None = None
        self.check_statement: Callable[[], None] = lambda: None
        self.connected = True
        self.was_cut = False
        self.blocked_elsewhere: frozenset[str] = frozenset()
        self.blocked_here: set[str] = set()
        self.sessions: WeakKeyDictionary[Any, Session] = WeakKeyDictionary()
        """By the driver's connection, or by its socket."""
        self._tag = tag
        self._names = 0

    @property
    def has_connected(self) -> bool:
        return self._names > 0

    def after_fork(self, tag: str) -> None:
        self.backends, self._tag = Backends(self.access.direct_dsn), tag

    def new_name(self, error: type[Exception]) -> str:
        if not self.connected:
            raise error("thawline has cut this worker from the database")
        self._names += 1
        return f"{self._tag}{self._names}."

    def libpq_options(
        self, conninfo: str, given: Mapping[str, Any], error: type[Exception]
    ) -> dict[str, Any]:
        """What to add to a connection that libpq is about to open."""
        wanted = conninfo_to_dict(conninfo) | {key: given[key] for key in _PLACE if given.get(key)}
        added: dict[str, Any] = {}
        if (
            wanted.get("host") in (POSTGRES_HOST, *map(self.own.get, _PLACE[:2]))
            and wanted.get("host")
            and not wanted.get("hostaddr")
        ):
            added = {key: self.own[key] for key in (*_PLACE, "sslmode") if key in self.own}
            added |= {"port": wanted["port"]} if wanted.get("port") else {}
        if self.network:
            self.network.check_postgres(conninfo, {**given, **added})
        return added | {"application_name": self.new_name(error)}

    def note_settings(self, session: Session, text: str) -> None:
        session.times_out |= _IDLE_TIMEOUT in text

    def cut(self) -> None:
        self.connected = False
        self.backends.disconnect(self._tag, self.access.pooled)
        self._hang_up(list(self.sessions.values()))

    def time_out_idle_transactions(self) -> None:
        """Do what the server would have done by now, had the time really passed."""
        for session in list(self.sessions.values()):
            if session.times_out and self.backends.terminate(session.name, "idle in transaction%"):
                self._hang_up([session])
        self.settle()

    def _hang_up(self, sessions: list[Session]) -> None:
        self.was_cut = True
        for session in sessions:
            session.was_cut = True
            with suppress(OSError), socket.socket(fileno=os.dup(session.fileno())) as end:
                end.shutdown(socket.SHUT_RDWR)
            session.on_cut()
        self.settle()
        self._on_cut()

    def settle(self) -> None:
        if self.blocked_elsewhere or self.blocked_here:
            self.backends.settle(self.blocked_elsewhere | self.blocked_here)

    @contextmanager
    def using(self, session: Session) -> Iterator[None]:
        """Round each exchange with the server."""
        if call := working_for():
            call.sessions.add(session)
            call.disturbed |= session.was_cut
        try:
            yield
        finally:
            self.settle()

    def until_ready(self, session: Session, wanted: int = Wait.R) -> Generator[Hold, None, int]:
        """Keeps the baton, but yields whenever the server says that a lock is in the way."""
        while not (ready := _ready(session.fileno(), wanted)):
            call, name = working_for(), session.name
            if call and name and self.backends.lock_awaited(name):
                hold = call.lock_waits[name] = Hold(Gate("lock"))
                self.blocked_here.add(name)
                try:
                    yield hold
                finally:
                    self.blocked_here.discard(name)
                    call.lock_waits.pop(name, None)
        return ready


def _ready(fileno: int, wanted: int) -> int:
    if fileno < 0:  # Let the driver find out that it is closed.
        return wanted
    readable, writable, _ = select.select(
        [fileno] * bool(wanted & Wait.R), [fileno] * bool(wanted & Wait.W), [], _ASK_AFTER_SECONDS
    )
    return (Wait.R if readable else 0) | (Wait.W if writable else 0)
