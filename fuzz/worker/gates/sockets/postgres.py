"""Postgres's wire protocol, as asyncpg and pg8000 speak it to the run's own server."""

from collections import deque
from collections.abc import Generator
from weakref import WeakValueDictionary

from thawline.fuzz.worker.calls import Hold
from thawline.fuzz.worker.gates.connections import Link, Session, TransactionStatus
from thawline.fuzz.worker.gates.sockets.connection import Connection
from thawline.fuzz.worker.gates.sockets.dialect import Dialect, Request
from thawline.fuzz.worker.gates.statements import gate_of, is_routine, on_virtual_clock

_CANCEL, _TLS, _GSS = 80877102, 80877103, 80877104
_CANCEL_SECONDS_MAX = 1.0
# By a message of the client: each message of the server that ends its reply.
_REPLIES = {b"P": b"1", b"B": b"2", b"C": b"3", b"D": b"Tn", b"E": b"CIs", b"S": b"Z", b"Q": b"Z"}
_ENDS_A_REQUEST = b"QSHXpcfd"
_STATUSES: dict[bytes, TransactionStatus] = {b"I": "idle", b"T": "open", b"E": "other"}

_by_process: "WeakValueDictionary[bytes, Postgres]" = WeakValueDictionary()


class Postgres(Dialect):
    """Makes a gate of each statement, and counts the replies that the server still owes."""

    is_served = True

    def __init__(self, connection: Connection, link: Link, name: str) -> None:
        super().__init__(connection)
        self._link = link
        self._status: TransactionStatus = "idle"
        self.session = Session(name, connection.fileno, lambda: self._status, self._was_cut)
        self._statements: dict[bytes, str] = {}
        self._unheard = bytearray()
        self._owed: deque[bytes] = deque()
        self._has_started = False
        self._awaits_client = False
        """The server wants a password or the rows of a `COPY` before it says more."""
        self._skips_to_sync = False

    def _was_cut(self) -> None:
        self.connection.has_ended, self._status = True, "idle"
        self.connection.wake()

    def take(self, unsent: bytearray) -> Request | None:
        if not self._has_started:
            return self._take_startup(unsent)
        messages, at = [], 0
        while found := _message_at(unsent, at):
            kind, body, at = found
            messages.append((kind, body))
            if kind in _ENDS_A_REQUEST:
                del unsent[:at]
                return self._request(messages)
        return None

    def _take_startup(self, unsent: bytearray) -> Request | None:
        if len(unsent) < 8 or len(unsent) < (size := int.from_bytes(unsent[:4])):
            return None
        data, code = bytes(unsent[:size]), int.from_bytes(unsent[4:8])
        del unsent[:size]
        if code in (_TLS, _GSS):  # What is encrypted cannot be read.
            self.connection.received += b"N"
            return Request(b"")
        if code == _CANCEL:
            return Request(data)
        words = data[8:].split(b"\0")[:-2]
        options = dict(zip(words[::2], words[1::2], strict=False))
        self._link.note_settings(self.session, data.decode(errors="replace"))
        if self._link.network:
            self._link.network.check_database(
                options.get(b"database", options.get(b"user", b"")).decode(errors="replace")
            )
        options[b"application_name"] = self.session.name.encode()
        body = data[4:8] + b"".join(b"%b\0%b\0" % pair for pair in options.items()) + b"\0"
        self._has_started = True
        self._owed.append(b"Z")
        return Request(_sized(body))

    def _request(self, messages: list[tuple[bytes, bytes]]) -> Request:
        data, texts = b"", []
        for kind, body in messages:
            if kind == b"Q":
                texts.append(text := _text(body[:-1]))
                body = _bytes(on_virtual_clock(text)) + b"\0"
            elif kind == b"P":
                name, query, types = body.split(b"\0", 2)
                self._statements[name] = _text(query)
                body = b"\0".join([name, _bytes(on_virtual_clock(_text(query))), types])
            elif kind == b"B":  # A query sees the rows of this moment, and not of its execution.
                texts.append(self._statements.get(body.split(b"\0", 2)[1], ""))
            self._awaits_client &= kind not in b"pcf"
            self._skips_to_sync &= kind != b"S"
            if kind in _REPLIES and not self._skips_to_sync:
                self._owed.append(_REPLIES[kind])
            self._owed += [b"end"] * (kind == b"X")
            data += kind + _sized(body)
        for text in texts:
            self._link.check_statement()
            self._link.note_settings(self.session, text)
            self.listens |= text.lstrip()[:7].upper() == "LISTEN "
        return Request(data, next((gate_of(text) for text in texts if not is_routine(text)), None))

    def exchange(self, request: Request) -> Generator[Hold, None, None]:
        connection = self.connection
        with self._link.using(self.session):
            connection.write(request.data)
            if request.data and not self._has_started:
                self._await_cancellation(request.data[8:12])
            while self._owed and not (self._awaits_client or connection.has_ended):
                yield from self._link.until_ready(self.session)
                connection.read()

    def _await_cancellation(self, process: bytes) -> None:
        while not self.connection.has_ended:
            self.connection.read(None)
        if (target := _by_process.get(process)) and target._owed:
            target.connection.is_readable(_CANCEL_SECONDS_MAX)

    def hear(self, data: bytes) -> None:
        super().hear(data)
        self._unheard += data
        owed, at = self._owed, 0
        while found := _message_at(self._unheard, at):
            kind, body, at = found
            if kind == b"Z":
                self._status = _STATUSES[body]
            elif kind == b"K":
                _by_process[body[:4]] = self
            elif kind == b"G" or (kind == b"R" and int.from_bytes(body[:4]) not in (0, 12)):
                self._awaits_client = True
            elif kind == b"E":  # The server drops all that comes before the next `Sync`.
                while owed and owed[0] != b"Z":
                    owed.popleft()
                self._skips_to_sync, self._awaits_client = not owed, False
            if owed and owed[0] != b"end" and kind in owed[0]:
                owed.popleft()
        del self._unheard[:at]
        self._status = "idle" if self.connection.has_ended else self._status


def _message_at(data: bytearray, at: int) -> tuple[bytes, bytes, int] | None:
    """Its kind, its body and its end."""
    end = at + 1 + int.from_bytes(data[at + 1 : at + 5])
    if len(data) < at + 5 or len(data) < end:
        return None
    return bytes(data[at : at + 1]), bytes(data[at + 5 : end]), end


def _sized(body: bytes) -> bytes:
    return (len(body) + 4).to_bytes(4) + body


def _text(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
