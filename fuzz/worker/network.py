"""Refuses each connection that is not to the run's database or to an allowed address."""

import importlib
import importlib.util
import socket
import sys
import traceback
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from psycopg.conninfo import conninfo_to_dict

from thawline.fuzz.errors import UsageError
from thawline.fuzz.targets.importing import own_frames, spec_of
from thawline.fuzz.worker.calls import gated_call

_CONNECTS = frozenset({"socket.connect", "socket.sendto", "socket.sendmsg"})
_LOOKS_UP = frozenset({"socket.getaddrinfo", "socket.gethostbyname"})
_LOCAL_NAMES = (None, "", "localhost")
_WHICH_DATABASE = ("host", "hostaddr", "port", "dbname", "options", "service")

_Address = tuple[str, int] | str


class Network:
    def __init__(self, dsn: str, allow: Sequence[str]) -> None:
        self.refusal: str | None = None
        """The first one, or the last one that a call met."""
        self.refused_a_call = False
        self._own = conninfo_to_dict(dsn)
        self._allowed = {address for text in allow for address in _parse(text)}
        # Another driver, such as asyncpg, reaches the run's database through Python's sockets.
        self._own_addresses = _postgres_addresses(self._own) if "host" in self._own else set()
        sys.addaudithook(self._audit)
        if importlib.util.find_spec("psycopg2"):
            self._watch_psycopg2(importlib.import_module("psycopg2"))

    def check_postgres(self, conninfo: str, options: Mapping[str, Any]) -> None:
        """libpq opens its own sockets, and one server may hold more than the run's database."""
        given = {key: str(options[key]) for key in _WHICH_DATABASE if options.get(key) is not None}
        wanted = conninfo_to_dict(conninfo) | given
        # Options matter only where they confine the run to its schema.
        keys = [key for key in _WHICH_DATABASE if key != "options" or self._own.get(key)]
        if all((wanted.get(key) or "") == (self._own.get(key) or "") for key in keys):
            return
        host = wanted.get("hostaddr") or wanted.get("host")
        if not host or wanted.get("service") or _postgres_address(wanted) not in self._allowed:
            self._refuse(
                f"the Postgres at {host or 'the default address'}",
                "point it at the run's database, as with --env DATABASE_URL={dsn}",
            )

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CONNECTS and (address := arguments[1]) is not None:
            address = tuple(address[:2]) if isinstance(address, tuple) else _text(address)
            if address not in self._allowed and address not in self._own_addresses:
                shown = address if isinstance(address, str) else ":".join(map(str, address))
                self._refuse(shown, f"let it through with --allow {shown}")
        elif event in _LOOKS_UP and arguments[0] not in _LOCAL_NAMES:
            host = _text(arguments[0])
            known = {a[0] for a in self._allowed | self._own_addresses if isinstance(a, tuple)}
            if host not in known and not _is_numeric(host):
                port = arguments[1] if len(arguments) > 1 and arguments[1] else "PORT"
                self._refuse(host, f"let it through with --allow {host}:{port}")

    def _refuse(self, where: str, otherwise: str) -> NoReturn:
        frames = own_frames(traceback.walk_stack(None))
        if frames and frames[0][0].f_code.co_name != "<module>":
            function = spec_of(frames[0][0])
            advice = f"pass --effect {function} or --stub {function}, or {otherwise}"
        else:
            advice = otherwise
        message = f"the app tried to connect to {where}, which thawline refused: {advice}"
        self.refusal = self.refusal or message
        if gated_call():
            self.refusal, self.refused_a_call = message, True
        raise ConnectionRefusedError(message)

    def _watch_psycopg2(self, psycopg2: Any) -> None:
        connect = psycopg2._connect

        def checked(dsn: str, *args: Any, **kwargs: Any) -> Any:
            self.check_postgres(dsn, {})
            return connect(dsn, *args, **kwargs)

        psycopg2._connect = checked


def _text(address: Any) -> str:
    return address.decode(errors="replace") if isinstance(address, bytes) else str(address)


def _is_numeric(host: str) -> bool:
    """Looking it up asks no server, and the connection that follows is checked."""
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            return bool(socket.inet_pton(family, host))
    return False


def _parse(text: str) -> set[_Address]:
    if text.startswith("/"):
        return {text}
    host, _, port = text.rpartition(":")
    if not host or not port.isdecimal():
        raise UsageError(f"--allow takes HOST:PORT or a socket's path, not `{text}`")
    return _resolved(host.strip("[]"), int(port))


def _resolved(host: str, port: int) -> set[_Address]:
    addresses: set[_Address] = {(host, port)}
    with suppress(OSError):
        addresses |= {(str(found[4][0]), port) for found in socket.getaddrinfo(host, port)}
    return addresses


def _postgres_address(conninfo: Mapping[str, Any]) -> _Address:
    host, port = conninfo.get("hostaddr") or conninfo["host"], str(conninfo.get("port") or 5432)
    if host.startswith("/"):
        return f"{host}/.s.PGSQL.{port}"
    return host, int(port) if port.isdecimal() else 0


def _postgres_addresses(conninfo: Mapping[str, Any]) -> set[_Address]:
    address = _postgres_address(conninfo)
    return {address} if isinstance(address, str) else _resolved(*address)
