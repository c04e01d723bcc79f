"""What a gated socket needs to know of the protocol that is spoken on it."""

import re
import struct
from collections.abc import Generator
from dataclasses import dataclass
from typing import TYPE_CHECKING

from thawline.fuzz.worker.calls import Hold
from thawline.fuzz.worker.gates.statements import gate_of, is_routine
from thawline.models.gates import Gate

if TYPE_CHECKING:
    from thawline.fuzz.worker.gates.sockets.connection import Connection


@dataclass
class Request:
    """Bytes for the server, and the gate before them, if any."""

    data: bytes
    gate: Gate | None = None


class Dialect:
    """An unknown protocol: each write is a request, and the client reads the replies itself."""

    is_served = False
    """Whether thawline reads each reply whole before the client sees it."""
    listens = False
    """The server may speak unasked."""

    def __init__(self, connection: "Connection") -> None:
        self.connection = connection

    def take(self, unsent: bytearray) -> Request | None:
        """Remove the next request, if all of it is there."""
        data = bytes(unsent)
        unsent.clear()
        return Request(data, self.gate(data)) if data else None

    def gate(self, data: bytes) -> Gate | None:
        is_handshake = data[:2] in _TLS_HANDSHAKE
        return None if is_handshake else Gate("request", "write to", self.connection.address, True)

    def exchange(self, request: Request) -> Generator[Hold, None, None]:
        """Yields whenever the server makes it wait."""
        self.connection.write(request.data)
        self.connection.expects_reply = True
        yield from ()

    def hear(self, data: bytes) -> None:
        """All that the server sends, if it is served."""
        self.connection.received += data


_TLS_HANDSHAKE = (b"\x16\x03", b"\x14\x03")
_MYSQL_QUIT, _MYSQL_QUERY, _MYSQL_PING = b"\x01", b"\x03", b"\x0e"
_MYSQL_NO_ATTRIBUTES = b"\x00\x01"
_MONGO_QUERY, _MONGO_MESSAGE = 2004, 2013
_MONGO_ROUTINE = ("hello", "ismaster", "ping", "buildinfo", "endsessions", "sasl")
_MONGO_READS = ("find", "getMore", "count", "distinct", "aggregate")
# The header, the flags and the section's kind, then the first field of a BSON document.
_MONGO_COMMAND = re.compile(rb"(?s).{25}(?:\x02(\w+)\0.{4}([^\0]*)|.(\w+)\0)")


class MySql(Dialect):
    """Names each query as a gate of SQL."""

    @staticmethod
    def greets(data: bytes) -> bool:
        return data[3:5] == b"\x00\x0a"

    def gate(self, data: bytes) -> Gate | None:
        # Only the first packet of a command has the number 0.
        if data[3:4] != b"\0" or data[4:5] in (_MYSQL_QUIT, _MYSQL_PING):
            return None
        if data[4:5] != _MYSQL_QUERY:
            return super().gate(data)
        query = data[5:2000].removeprefix(_MYSQL_NO_ATTRIBUTES)
        text = query.decode(errors="replace").replace("`", "")
        return None if is_routine(text) else gate_of(text)


class MongoDb(Dialect):
    """Names each command and its collection."""

    @staticmethod
    def begins(data: bytes) -> bool:
        size, _, _, kind = struct.unpack_from("<4i", data.ljust(16))
        return size == len(data) and kind in (_MONGO_QUERY, _MONGO_MESSAGE)

    def gate(self, data: bytes) -> Gate | None:
        kind = int.from_bytes(data[12:16], "little")
        if kind == _MONGO_QUERY:  # Only the handshake still uses it.
            return None
        if kind != _MONGO_MESSAGE or not (found := _MONGO_COMMAND.match(data)):
            return super().gate(data)  # Such as a compressed one.
        name = (found[1] or found[3]).decode()
        if name.lower().startswith(_MONGO_ROUTINE):
            return None
        collection = (found[2] or b"").decode(errors="replace")
        return Gate("request", name, collection, writes=name not in _MONGO_READS)
