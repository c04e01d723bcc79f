"""The worker's end of its connection to the driver."""

import os
import socket
from typing import BinaryIO

from thawline.fuzz.protocol.control import ANSWERS, COMMANDS, Answer, Command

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
    return COMMANDS.read(_incoming)


def send(answer: Answer) -> None:
    _socket.sendall(ANSWERS.encode(answer))


def receive_socket() -> int | None:
    """That of the next worker, for a template. None once the driver has gone."""
    _, descriptors, _, _ = socket.recv_fds(_socket, 1, 1)
    return descriptors[0] if descriptors else None


def move_to(descriptor: int) -> None:
    """The kernel tells the driver which process sent the first byte."""
    _incoming.close()
    _socket.close()
    os.set_inheritable(descriptor, False)
    attach(socket.socket(fileno=descriptor), _narration)
    _socket.sendall(b"\0")


def descriptors() -> tuple[int, int]:
    """Of the connection and of the narration, for a worker that is another program."""
    return _socket.fileno(), _narration
