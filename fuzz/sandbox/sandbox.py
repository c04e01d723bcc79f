"""One app's sandbox as the driver holds it."""

import errno
import json
import os
import select
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from thawline.fuzz.config.target import Target, check_name
from thawline.fuzz.errors import InternalError, SandboxLost, UsageError
from thawline.fuzz.postgres.server import Scratch
from thawline.fuzz.postgres.supervisor import socket_folder_parent
from thawline.fuzz.protocol.control import Access, Confinement
from thawline.fuzz.sandbox.addresses import Address, numbers_of, parse_address, postgres_address
from thawline.fuzz.sandbox.contents import OWN_FOLDER
from thawline.fuzz.sandbox.layers import keeps_write_ahead_log

_LEVELS = ("view", "landlock", "python")
_BUILD_SECONDS_MAX = 120


class Sandbox:
    """The driver has nothing else to do meanwhile, so these calls block."""

    def __init__(self, supervisor: subprocess.Popen[str]) -> None:
        self.access: Access
        """How the database is reached from inside."""
        self.confinement: Confinement
        self._supervisor = supervisor
        self._asking = threading.Lock()

    def remember(self, only_new: bool = False) -> bool:
        """Make the present files those that `restore` goes back to. True if the app wrote any."""
        return bool(self.ask("remember_new" if only_new else "remember")["result"])

    def restore(self) -> bool:
        """True if the app had changed any file."""
        return bool(self.ask("restore")["result"])

    def digest(self) -> dict[str, str]:
        """Of each file that the app may have changed."""
        return dict(self.ask("digest")["result"])

    def stopped_connections(self) -> int:
        """How many the kernel has stopped. Those of Python code never get that far."""
        return int(self.ask("stopped")["result"])

    def ask(self, question: Any, seconds_max: float | None = None) -> Any:
        # The search and a worker's loading ask from two threads, and one could read both replies.
        with self._asking:
            return self._exchange(question, seconds_max)

    def _exchange(self, question: Any, seconds_max: float | None) -> Any:
        supervisor = self._supervisor
        assert supervisor.stdin is not None and supervisor.stdout is not None
        with suppress(BrokenPipeError):
            print(json.dumps(question), file=supervisor.stdin, flush=True)
        if not select.select([supervisor.stdout], [], [], seconds_max)[0]:
            os.killpg(supervisor.pid, signal.SIGKILL)
            raise UsageError(
                "a mounted file system does not answer, so no private view can be built:"
                " set THAWLINE_SANDBOX=landlock to do without"
            )
        if not (line := supervisor.stdout.readline()):
            raise SandboxLost("the sandbox's process has gone")
        reply = json.loads(line)
        if reply.get("is_full"):
            raise OSError(errno.ENOSPC, reply["error"])
        if "error" in reply:
            raise InternalError(f"the sandbox failed: {reply['error']}")
        return reply


@contextmanager
def open_sandbox(target: Target, access: Access, scratch: Scratch) -> Iterator[Sandbox]:
    level = os.environ.get("THAWLINE_SANDBOX") or _LEVELS[0]
    check_name("THAWLINE_SANDBOX", level, _LEVELS)
    writable = tuple(map(_existing, target.writable))
    allowed = list(map(parse_address, target.allow))
    hosts = {one[0]: numbers_of(one[0]) for one in allowed if isinstance(one, tuple)}
    addresses = {(n, one[1]) for one in allowed if isinstance(one, tuple) for n in hosts[one[0]]}
    ours = [access.dsn] * access.pooled + [access.direct_dsn] * scratch.is_embedded
    allowed += [postgres_address(conninfo_to_dict(dsn)) for dsn in ours]
    allowed += [access.redis] if access.redis else []
    sockets = {path: path for path in allowed if isinstance(path, str)}
    server, login = (None, {}) if scratch.is_embedded else _where_it_is(access.direct_dsn)

    with subprocess.Popen(
        [sys.executable, "-P", "-m", "thawline.fuzz.sandbox.supervisor"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        text=True,
        start_new_session=True,  # A signal to the command's group must not stop the clean-up.
    ) as supervisor:
        folder = Path(tempfile.mkdtemp(prefix="thawline-", dir=socket_folder_parent())).resolve()
        (folder / "tmp" / OWN_FOLDER).mkdir(parents=True)
        # The user's server holds more than the run's database. It gets another address inside,
        # so that whatever knows only the real one is refused, on any driver.
        if isinstance(server, str):
            sockets[str(folder / Path(server).name)] = server
            login["host"] = str(folder)
        sandbox = Sandbox(supervisor)
        made = sandbox.ask(
            {
                "folder": str(folder),
                "wants_view": level == "view" and sys.platform == "linux",
                "writable": writable,
                "sockets": sockets,
                "hosts": hosts,
                "addresses": sorted(addresses),
                "database": server if isinstance(server, tuple) else None,
            },
            _BUILD_SECONDS_MAX,
        )
        ports = {port for _, port in addresses}
        if port := made["database_port"]:
            login |= {"hostaddr": "127.0.0.1", "port": port}
            ports.add(port)
        direct = make_conninfo(access.direct_dsn, **login) if login else access.direct_dsn
        sandbox.access = replace(
            access,
            dsn=access.dsn if access.pooled else direct,
            direct_dsn=direct,
            folder=str(folder / "tmp" / OWN_FOLDER),
        )
        sandbox.confinement = Confinement(
            view=made["view"] and tuple(made["view"]),
            temporary=str(folder / "tmp"),
            writable=writable,
            ports=tuple(sorted(ports)),
            uses_landlock=level != "python",
        )
        yield sandbox


def _where_it_is(dsn: str) -> tuple[Address, dict[str, Any]]:
    """The server that libpq picks, and what it took from the environment to log in there."""
    with psycopg.connect(dsn) as connection:
        info = connection.info
        where = {"host": info.host, "hostaddr": info.hostaddr, "port": info.port}
        login = where | {"user": info.user, "password": info.password or None}
        return postgres_address(where), login


def _existing(text: str) -> str:
    """Only what exists can be opened up. A missing path with a suffix is taken for a file."""
    path = Path(text).expanduser().resolve()
    try:
        if not path.exists():
            (path.parent if path.suffix else path).mkdir(parents=True, exist_ok=True)
            path.touch()
        if path.is_file() and keeps_write_ahead_log(path):
            raise UsageError(
                f"--writable {text}: SQLite keeps part of it in files beside it, so name its folder"
            )
    except OSError as error:
        raise UsageError(f"--writable {text}: {error.strerror}") from None
    return str(path)
