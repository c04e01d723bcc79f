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
