"""Each request of MySQL, MongoDB or an unknown protocol gets its gate, and chatter gets none."""

import struct
from types import SimpleNamespace

import pytest

from thawline.fuzz.worker.gates.sockets.dialect import Dialect, MongoDb, MySql

ADDRESS = "127.0.0.1:9"
UNNAMED = (f"request write to {ADDRESS}", True)


def gate_before(dialect, data):
    """Its label and whether it writes. The request itself must pass unchanged."""
    unsent = bytearray(data)
    request = dialect(SimpleNamespace(address=ADDRESS)).take(unsent)
    assert (request.data, unsent) == (data, b"")
    return request.gate and (request.gate.label, request.gate.writes)


def packet(body, number=0):
    return len(body).to_bytes(3, "little") + bytes([number]) + body


def message(command, value, kind=2013):
    """With a document of one field."""
    if isinstance(value, str):
        field = b"\x02%b\0%b%b\0" % (command, struct.pack("<i", len(value) + 1), value.encode())
    else:
        field = b"\x10%b\0%b" % (command, struct.pack("<i", value))
    body = bytes(5) + struct.pack("<i", len(field) + 5) + field + b"\0"
    return struct.pack("<4i", len(body) + 16, 1, 0, kind) + body


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (packet(b"\x03INSERT IGNORE INTO `blobs` VALUES ('\xff')"), ("sql INSERT blobs", True)),
        (packet(b"\x03SELECT v FROM migrations"), ("sql SELECT migrations", False)),
        (packet(b"\x03COMMIT"), ("sql COMMIT", True)),
        (packet(b"\x03BEGIN"), None),
        (packet(b"\x03SET NAMES utf8mb4"), None),
        pytest.param(packet(b"\x03\x00\x01SET NAMES utf8mb4"), None, id="no query attributes"),
        pytest.param(packet(b"\x03login", number=1), None, id="login"),
        pytest.param(packet(b"\x0e"), None, id="ping"),
        pytest.param(packet(b"\x01"), None, id="quit"),
        pytest.param(packet(b"\x17\x01\0\0\0"), UNNAMED, id="prepared statement"),
    ],
)
def test_mysql(data, expected):
    assert gate_before(MySql, data) == expected


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        (message(b"find", "checkpoints"), ("request find checkpoints", False)),
        (message(b"update", "writes"), ("request update writes", True)),
        (message(b"commitTransaction", 1), ("request commitTransaction", True)),
        (message(b"hello", 1), None),
        (message(b"saslStart", 1), None),
        pytest.param(message(b"admin", 1, kind=2004), None, id="handshake"),
        pytest.param(message(b"ping", 1, kind=2012), UNNAMED, id="compressed"),
    ],
)
def test_mongodb(data, expected):
    assert gate_before(MongoDb, data) == expected


def test_each_write_of_an_unknown_protocol_has_a_gate_but_a_tls_handshake():
    assert gate_before(Dialect, b"set key 0 0 1\r\nx\r\n") == UNNAMED
    assert gate_before(Dialect, b"\x16\x03\x01\x02\x00") is None


def test_a_protocol_is_told_by_its_first_bytes():
    assert MySql.greets(packet(b"\x0a10.11.19-MariaDB\0")[:8])
    assert not MySql.greets(b"") and not MySql.greets(b"INFO {}\r\n")
    assert MongoDb.begins(message(b"hello", 1)) and MongoDb.begins(message(b"admin", 1, 2004))
    assert not MongoDb.begins(b"get key\r\n")
