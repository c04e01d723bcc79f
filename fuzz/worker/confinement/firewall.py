"""Refuses each connection that is not to the run's database or to an allowed address."""

import os
import socket
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any, NoReturn

from psycopg.conninfo import conninfo_to_dict

from thawline.fuzz.protocol.control import Access
from thawline.fuzz.sandbox.addresses import parse_address, postgres_address, spellings
from thawline.fuzz.worker.confinement import audit, refusals

_POINT_IT = "point it at the run's database, as with --env DATABASE_URL={dsn}"
_LOCAL_NAMES = (None, "", "localhost")
_WHICH_DATABASE = ("host", "hostaddr", "port", "dbname", "options", "service")


class Network:
    """Checks each address that the app connects to."""

    def __init__(self, access: Access, allow: Sequence[str]) -> None:
        self._own = conninfo_to_dict(access.dsn)
        self._allowed = {one for text in allow for one in spellings(parse_address(text))}
        # Another driver, such as asyncpg, reaches the run's database through Python's sockets.
        self._reachable = self._allowed | spellings(postgres_address(self._own))
        self._reachable |= {access.redis} if access.redis else set()
        audit.listen(("socket.connect", "socket.sendto", "socket.sendmsg"), self._check_address)
        audit.listen(("socket.getaddrinfo", "socket.gethostbyname"), self._check_name)

    def check_postgres(self, conninfo: str, options: Mapping[str, Any]) -> None:
        """libpq opens its own sockets, and one server may hold more than the run's database."""
        given = {key: str(options[key]) for key in _WHICH_DATABASE if options.get(key) is not None}
        wanted = conninfo_to_dict(conninfo) | given
        # Options matter only where they confine the run to its schema.
        keys = [key for key in _WHICH_DATABASE if key != "options" or self._own.get(key)]
        if all((wanted.get(key) or "") == (self._own.get(key) or "") for key in keys):
            return
        host = wanted.get("hostaddr") or wanted.get("host")
        if not host or wanted.get("service") or postgres_address(wanted) not in self._allowed:
            _refuse(
                f"the Postgres at {host or 'the default address'}",
                _POINT_IT,
            )

    def check_database(self, name: str) -> None:
        """Of a connection to the run's server that another driver opens."""
        if name != self._own.get("dbname"):
            _refuse(f"the database `{name}`", _POINT_IT)

    def _check_address(self, event: str, arguments: tuple[Any, ...]) -> None:
        if (address := arguments[1]) is None:
            return
        address = tuple(address[:2]) if isinstance(address, tuple) else os.fsdecode(address)
        if address not in self._reachable:
            shown = address if isinstance(address, str) else ":".join(map(str, address))
            _refuse(shown, _advice(shown))

    def _check_name(self, event: str, arguments: tuple[Any, ...]) -> None:
        if arguments[0] in _LOCAL_NAMES:
            return
        host = os.fsdecode(arguments[0])
        known = {address[0] for address in self._reachable if isinstance(address, tuple)}
        if host not in known and not _is_numeric(host):
            port = arguments[1] if len(arguments) > 1 and arguments[1] else "PORT"
            _refuse(host, _advice(f"{host}:{port}"))


def _advice(address: str) -> str:
    own = "give it the run's own Redis, as with --env REDIS_URL={redis}, or "
    return own * address.endswith(":6379") + f"let it through with --allow {address}"


def _refuse(where: str, otherwise: str) -> NoReturn:
    refusals.refuse(f"connect to {where}", otherwise, ConnectionRefusedError)


def _is_numeric(host: str) -> bool:
    """Looking it up asks no server, and the connection that follows is checked."""
    for family in (socket.AF_INET, socket.AF_INET6):
        with suppress(OSError):
            return bool(socket.inet_pton(family, host))
    return False
