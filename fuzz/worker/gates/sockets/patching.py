"""Puts a `Connection` behind each stream socket that the process connects."""

import _socket
import os
import socket
import ssl
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any
from weakref import WeakKeyDictionary

from thawline.fuzz.redis.expiry import Expiry
from thawline.fuzz.sandbox.addresses import (
    POSTGRES_HOST,
    REDIS_HOST,
    Address,
    postgres_address,
    spellings,
)
from thawline.fuzz.worker.calls import gate, gated_call
from thawline.fuzz.worker.determinism.clock import WallClock
from thawline.fuzz.worker.determinism.event_loop import gated_sockets
from thawline.fuzz.worker.gates.connections import Link
from thawline.fuzz.worker.gates.sockets.connection import Connection
from thawline.fuzz.worker.gates.sockets.dialect import Dialect, MongoDb, MySql
from thawline.fuzz.worker.gates.sockets.postgres import Postgres
from thawline.fuzz.worker.gates.sockets.redis import Redis
from thawline.fuzz.worker.gates.statements import in_context
from thawline.models.gates import Gate

_CONNECT_SECONDS_MAX = 20

is_gated_above: ContextVar[bool] = ContextVar("thawline_gated_above", default=False)
"""The request has passed a gate of its client library, so its socket needs none."""

_connections: "WeakKeyDictionary[socket.socket, Connection]" = WeakKeyDictionary()


def install(link: Link, clock: WallClock) -> None:
    postgres, redis = postgres_address(link.own), link.access.redis
    own_addresses, expiry = spellings(postgres), cache(lambda: Expiry(redis or ""))

    def recognise(connection: Connection, data: bytes) -> Dialect:
        if Redis.begins(data):
            return Redis(connection, expiry() if connection.address == redis else None, clock)
        if MongoDb.begins(data):
            return MongoDb(connection)
        return MySql(connection) if MySql.greets(connection.greeting) else Dialect(connection)

    def adopt(of: socket.socket, address: Address, name: str) -> None:
        def as_postgres(connection: Connection, data: bytes) -> Dialect:
            dialect = Postgres(connection, link, name)
            link.sessions[of] = dialect.session
            return dialect

        shown = address if isinstance(address, str) else f"{address[0]}:{address[1]}"
        _connections[of] = Connection(of, shown, as_postgres if name else recognise)
        gated_sockets[of.fileno()] = _connections[of]

    def connect(of: socket.socket, given: Any) -> None:
        timeout = of.gettimeout()
        if of.type != socket.SOCK_STREAM or is_gated_above.get() or isinstance(of, ssl.SSLSocket):
            return _socket.socket.connect(of, given)
        address = tuple(given[:2]) if isinstance(given, tuple) else os.fsdecode(given)
        if isinstance(address, tuple) and (path := _aliases.get(address[0])):
            given = address = _become_unix_socket(of, path)
        name = link.new_name(ConnectionRefusedError) if address in own_addresses else ""
        of.settimeout(timeout or _CONNECT_SECONDS_MAX)  # So that no task races the handshake.
        try:
            _socket.socket.connect(of, given)
        finally:
            of.settimeout(timeout)
        return adopt(of, address, name)

    if isinstance(postgres, str):
        _aliases.update(dict.fromkeys((POSTGRES_HOST, link.own["host"]), postgres))
    _aliases.update({REDIS_HOST: redis} if redis else {})
    replacements: dict[str, Any] = {"connect": connect, "send": _send, "sendall": _sendall}
    replacements |= {"sendmsg": _sendmsg, "recv": _recv, "recv_into": _recv_into}
    replacements |= {"setsockopt": _setsockopt}
    for method, replacement in replacements.items():
        setattr(socket.socket, method, replacement)
    for method in ("_real_close", "detach"):
        setattr(socket.socket, method, _forgetting(getattr(socket.socket, method)))
    vars(socket)["getaddrinfo"] = _resolving_aliases(socket.getaddrinfo)
    setattr(ssl.SSLSocket, "send", _gating_tls(ssl.SSLSocket.send))  # noqa: B010


_aliases: dict[str, str] = {}
"""The socket's path, by the host that stands for it."""


def _resolving_aliases(resolve: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(resolve)
    def resolving(host: Any, *args: Any, **kwargs: Any) -> Any:
        if path := _aliases.get(host):
            return [(socket.AF_UNIX, socket.SOCK_STREAM, 0, "", path)]
        return resolve(host, *args, **kwargs)

    return resolving


def _become_unix_socket(of: socket.socket, path: str) -> str:
    """For a client that made its socket before it looked the host up."""
    timeout = of.gettimeout()
    of.close()
    socket.socket.__init__(of, socket.AF_UNIX)
    of.settimeout(timeout)
    return path


def _setsockopt(of: socket.socket, level: int, *more: Any) -> None:
    """A client that was given a host and a port may take its socket for one of TCP."""
    if not (level == socket.IPPROTO_TCP and of.family == socket.AF_UNIX):
        _socket.socket.setsockopt(of, level, *more)


def _send(of: socket.socket, data: Any, flags: int = 0) -> int:
    if (connection := _connections.get(of)) is None:
        return _socket.socket.send(of, data, flags)
    connection.send(data := bytes(data), blocks=of.getblocking())
    return len(data)


def _sendall(of: socket.socket, data: Any, flags: int = 0) -> None:
    _send(of, data) if of in _connections else _socket.socket.sendall(of, data, flags)


def _sendmsg(of: socket.socket, buffers: Any, *more: Any) -> int:
    if of in _connections and not any(more):
        return _send(of, b"".join(buffers))
    return _socket.socket.sendmsg(of, buffers, *more)


def _recv(of: socket.socket, size: int, flags: int = 0) -> bytes:
    if (connection := _connections.get(of)) is None:
        return _socket.socket.recv(of, size, flags)
    blocks = of.getblocking() and not flags & socket.MSG_DONTWAIT
    if (data := connection.receive(size, flags, blocks)) is None:
        data = _socket.socket.recv(of, size, flags)
        connection.greeting = (connection.greeting + data[:8])[:8]
    return data


def _recv_into(of: socket.socket, buffer: Any, size: int = 0, flags: int = 0) -> int:
    if of not in _connections:
        return _socket.socket.recv_into(of, buffer, size, flags)
    view = memoryview(buffer).cast("B")
    data = _recv(of, size or len(view), flags)
    view[: len(data)] = data
    return len(data)


def _forgetting(end: Callable[..., Any]) -> Callable[..., Any]:
    def forget(of: socket.socket) -> Any:
        if connection := _connections.pop(of, None):
            gated_sockets.pop(of.fileno(), None)
            connection.close()
        return end(of)

    return forget


def _gating_tls(send: Callable[..., int]) -> Callable[..., int]:
    """A blocking TLS socket writes from C, past `socket.send`."""

    @wraps(send)
    def gated(of: ssl.SSLSocket, *args: Any) -> int:
        if of.getblocking() and gated_call() and not is_gated_above.get():
            where = ":".join(map(str, of.getpeername()[:2]))
            gate(in_context(Gate("request", "write to", where, writes=True)))
        return send(of, *args)

    return gated
