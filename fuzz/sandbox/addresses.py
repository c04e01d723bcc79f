"""The addresses that `--allow` and a DSN stand for."""

import socket
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from thawline.fuzz.errors import UsageError

Address = tuple[str, int] | str
"""A host and port, or a Unix socket's path."""

# The hosts in `{dsn}` and `{redis}`, for clients that cannot take a socket's path. A worker
# resolves them itself, and no name server ever does.
POSTGRES_HOST = "postgres.thawline.invalid"
REDIS_HOST = "redis.thawline.invalid"


def parse_address(text: str) -> Address:
    if text.startswith("/"):
        return text
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal() or int(port) > 65535:
        raise UsageError(f"--allow takes HOST:PORT or a socket's path, not `{text}`")
    return host.strip("[]"), int(port)


def numbers_of(host: str) -> list[str]:
    """The host's IP addresses, if it has any."""
    with suppress(OSError, UnicodeError):
        return sorted({str(found[4][0]) for found in socket.getaddrinfo(host, None)})
    return []


def spellings(address: Address) -> set[Address]:
    if isinstance(address, str):
        return {address}
    return {address, *((number, address[1]) for number in numbers_of(address[0]))}


def postgres_address(conninfo: Mapping[str, Any]) -> Address:
    host, port = conninfo.get("hostaddr") or conninfo["host"], str(conninfo.get("port") or 5432)
    if host.startswith("/"):
        return f"{host}/.s.PGSQL.{port}"
    return host, int(port) if port.isdecimal() else 0
