"""The worker's end of its connection to the driver."""

import socket
from typing import BinaryIO

from thawline.fuzz.worker.packing import pack_answer, unpack_command
from thawline.fuzz.worker.protocol import HEADER_BYTES, Answer, Command

_socket: socket.socket
_incoming: BinaryIO


def attach(connected: socket.socket) -> None:
    global _socket, _incoming
    _socket, _incoming = connected, connected.makefile("rb")


def receive() -> Command | None:
    """None once the driver has gone."""
    header = _incoming.read(HEADER_BYTES)
    return unpack_command(_incoming.read(int.from_bytes(header))) if header else None


def send(answer: Answer) -> None:
    message = pack_answer(answer)
    _socket.sendall(len(message).to_bytes(HEADER_BYTES) + message)
