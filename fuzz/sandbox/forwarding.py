"""Carries connections from listeners that the app can reach to the real addresses."""

import selectors
import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any

_CHUNK_BYTES = 1 << 16

Address = tuple[str, int]


def listen(address: Address, kind: socket.SocketKind) -> socket.socket:
    listener = socket.socket(socket.AF_INET6 if ":" in address[0] else socket.AF_INET, kind)
    listener.bind(address)
    if kind == socket.SOCK_STREAM:
        listener.listen(socket.SOMAXCONN)
    return listener


def forward(listener: socket.socket, real: Address) -> None:
    """In threads that end with the process."""
    _in_thread(_accept if listener.type == socket.SOCK_STREAM else _pass_datagrams, listener, real)


def _in_thread(work: Callable[..., None], *arguments: Any) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _accept(listener: socket.socket, real: Address) -> None:
    while True:
        with suppress(ConnectionError):
            _in_thread(_connect, listener.accept()[0], real)


def _connect(near: socket.socket, real: Address) -> None:
    with near, suppress(OSError), socket.create_connection(real) as far:
        for end in (near, far):
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_pass_bytes, args=(far, near), daemon=True)
        back.start()
        _pass_bytes(near, far)
        back.join()


def _pass_bytes(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while chunk := source.recv(_CHUNK_BYTES):
            sink.sendall(chunk)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _pass_datagrams(listener: socket.socket, real: Address) -> None:
    """One call runs at a time, so a reply is for whoever sent last."""
    far, sender = socket.socket(listener.family, socket.SOCK_DGRAM), None
    selector = selectors.DefaultSelector()
    for end in (listener, far):
        selector.register(end, selectors.EVENT_READ)
    while True:
        for key, _ in selector.select():
            with suppress(OSError):
                if key.fileobj is listener:
                    datagram, sender = listener.recvfrom(_CHUNK_BYTES)
                    far.sendto(datagram, real)
                elif sender:
                    listener.sendto(far.recv(_CHUNK_BYTES), sender)
