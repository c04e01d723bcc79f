"""Redis's wire protocol, and a client for thawline's own few commands."""

import _socket
import socket
from typing import Any

from thawline.fuzz.errors import InternalError

_STRINGS = b"$!="
_PARTS_PER_ITEM = {ord("*"): 1, ord("~"): 1, ord(">"): 1, ord("%"): 2}


def encode(*words: bytes | str | int) -> bytes:
    parts = [word if isinstance(word, bytes) else str(word).encode() for word in words]
    return b"*%d\r\n" % len(parts) + b"".join(b"$%d\r\n%b\r\n" % (len(p), p) for p in parts)


def decode(data: bytes | bytearray, at: int = 0) -> tuple[Any, int] | None:
    """One value and its end, if all of it is there. A scalar stays bytes, and a null is None."""
    if (end := data.find(b"\r\n", at)) < 0:
        return None
    kind, head, at = data[at], bytes(data[at + 1 : end]), end + 2
    if kind == ord("_") or (head == b"-1" and kind in b"$*"):
        return None, at
    if kind in _STRINGS:
        end = at + int(head)
        return (bytes(data[at:end]), end + 2) if len(data) >= end + 2 else None
    if kind not in _PARTS_PER_ITEM:
        return head, at
    items = []
    for _ in range(int(head) * _PARTS_PER_ITEM[kind]):
        if (found := decode(data, at)) is None:
            return None
        items.append(found[0])
        at = found[1]
    return items, at


class Client:
    """Blocks, and meets no gate."""

    def __init__(self, path: str) -> None:
        self._socket = _socket.socket(socket.AF_UNIX)
        self._socket.connect(path)

    def ask(self, *words: bytes | str | int) -> Any:
        data = bytearray()
        try:
            self._socket.sendall(encode(*words))
            while (found := decode(data)) is None:
                if not (part := self._socket.recv(1 << 16)):
                    raise ConnectionResetError("it closed the connection")
                data += part
        except OSError as error:
            raise InternalError(f"lost Redis: {error}") from None
        if data[:1] == b"-":
            raise InternalError(f"Redis refused a command: {found[0].decode()}")
        return found[0]

    def close(self) -> None:
        self._socket.close()
