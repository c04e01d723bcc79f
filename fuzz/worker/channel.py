"""The worker's end of its connection to the driver."""

import os
import socket
from typing import BinaryIO

from thawline.fuzz.worker.packing import pack_answer, unpack_command
from thawline.fuzz.worker.protocol import HEADER_BYTES, Answer, Command

_socket: socket.socket
_incoming: BinaryIO
_narration: int


def attach(connected: socket.socket, narration: int) -> None:
    global _socket, _incoming, _narration
    _socket, _incoming, _narration = connected, connected.makefile("rb"), narration


def narrate(gate: str) -> None:
    """Leave the last gate where the driver can read it after this worker has hung or died."""
    os.pwrite(_narration, f"{gate}\n".encode(errors="replace"), 0)


def receive() -> Command | None:
    """None once the driver has gone."""
    header = _incoming.read(HEADER_BYTES)
    return unpack_command(_incoming.read(int.from_bytes(header))) if header else None


def send(answer: Answer) -> None:
    message = pack_answer(answer)
    _socket.sendall(len(message).to_bytes(HEADER_BYTES) + message)
