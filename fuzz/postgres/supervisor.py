"""A small process that owns a server or a scratch database, and removes it when its input closes.

Input closes however the command ends, SIGKILL included. Run as a script, for a quick start.
"""

import json
import os
import pwd
import select
import shutil
import signal
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

_POLL_SECONDS = 0.005
_SOCKET_FOLDER_LENGTH_MAX = 60  # A socket's whole path must fit in about 100 bytes.
_SETTINGS = {
    "fsync": "off",
    "full_page_writes": "off",
    "synchronous_commit": "off",
    "wal_writer_flush_after": "0",  # Or nearly every commit wakes the WAL writer.
    "wal_level": "minimal",
    "max_wal_senders": "0",
    "max_wal_size": "64MB",
    "min_wal_size": "32MB",
    "shared_buffers": "32MB",
    "max_connections": "300",
    "dynamic_shared_memory_type": "mmap",
    "jit": "off",
    # These two act on the real clock, so they would differ between runs.
    "autovacuum": "off",
    "deadlock_timeout": "1d",
}
# glibc would hand memory back to the kernel after each query, and fault it in again for the next.
_ENVIRONMENT = {"LC_ALL": "C", "MALLOC_TOP_PAD_": str(4 << 20)}


def _as_server_user() -> dict[str, Any]:
    """Postgres and PgBouncer refuse to run as root."""
    if os.geteuid() != 0:
        return {}
    nobody = pwd.getpwnam("nobody")
    return {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}


def _open_to_all(path: Path) -> bool:
    return all(folder.stat().st_mode & 0o001 for folder in (path, *path.parents))


def socket_folder_parent() -> Path:
    """The temporary folder, unless a Postgres socket's path could not begin with it."""
    parent = tempfile.gettempdir()
    is_awkward = len(parent) > _SOCKET_FOLDER_LENGTH_MAX or not parent.isascii()
    return Path("/tmp" if is_awkward or set(parent) & set(" ,'\"") else parent)


def _make_folder(cleanup: ExitStack) -> Path:
    parent, user = socket_folder_parent(), _as_server_user()
    if user and not _open_to_all(parent):
        parent = Path("/tmp")
    folder = Path(tempfile.mkdtemp(prefix="thawline-", dir=parent))
    cleanup.callback(shutil.rmtree, folder, ignore_errors=True)
    if user:
        os.chown(folder, user["user"], user["group"])
    return folder


def _launch(cleanup: ExitStack, folder: Path, command: list[Any]) -> subprocess.Popen[bytes]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PG")}
    with (folder / "log").open("ab") as log:
        process = subprocess.Popen(
            command,
            cwd=folder,
            env=environment | _ENVIRONMENT,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            **_as_server_user(),
        )
    cleanup.callback(process.wait)
    cleanup.callback(process.send_signal, signal.SIGQUIT)
    return process


def _failure(folder: Path) -> RuntimeError:
    return RuntimeError(" ".join((folder / "log").read_text(errors="replace").split()[-40:]))


def _pause() -> None:
    if select.select([sys.stdin], [], [], _POLL_SECONDS)[0]:
        raise EOFError


def _reachable_binaries(binaries: Path, folder: Path) -> Path:
    """Copy an installation that `nobody` cannot reach, rather than open up its folders."""
    if not _as_server_user() or _open_to_all(binaries):
        return binaries
    installation = binaries.parent
    packages = installation.parent.parent
    for source in (installation, *packages.glob("*pgserver.libs")):
        copy = folder / source.relative_to(packages)
        shutil.copytree(source, copy, ignore=shutil.ignore_patterns("include", "pgxs", "*.a"))
    for path in folder.rglob("*"):
        path.chmod(0o755)
    return folder / binaries.relative_to(packages)


def _serve_postgres(cleanup: ExitStack, binaries: str) -> str:
    folder = _make_folder(cleanup)
    tools, data = _reachable_binaries(Path(binaries), folder), folder / "data"
    initdb = [tools / "initdb", "-N", "-A", "trust", "-U", "postgres", "-E", "UTF8", data]
    if _launch(cleanup, folder, initdb).wait():
        raise _failure(folder)
    settings = [f"--{name}={value}" for name, value in _SETTINGS.items()]
    command = [tools / "postgres", "-D", data, "-h", "", "-k", folder, "-p", "5432", *settings]
    server = _launch(cleanup, folder, command)
    while server.poll() is None:
        with suppress(FileNotFoundError):
            if "\nready" in (data / "postmaster.pid").read_text():
                return str(folder)
        _pause()
    raise _failure(folder)


def _serve_pgbouncer(cleanup: ExitStack, program: str, settings: str, user: str) -> str:
    folder = _make_folder(cleanup)
    (folder / "users").write_text('"{}" ""\n'.format(user.replace('"', '""')))
    (folder / "settings.ini").write_text(
        f"{settings}\nunix_socket_dir = {folder}\nauth_file = {folder / 'users'}\n"
    )
    for name in ("users", "settings.ini"):
        (folder / name).chmod(0o644)  # The folder itself is closed to others.
    server = _launch(cleanup, folder, [program, folder / "settings.ini"])
    while server.poll() is None:
        if "process up" in (folder / "log").read_text(errors="replace"):
            return str(folder)
        _pause()
    raise _failure(folder)


def _serve_redis(cleanup: ExitStack, program: str, databases: str) -> str:
    folder = _make_folder(cleanup)
    path = folder / "redis.sock"
    settings = {
        "port": "0",
        "unixsocket": path,
        "unixsocketperm": "777",
        "save": "",
        "databases": databases,
    }
    words = [word for name, value in settings.items() for word in (f"--{name}", value)]
    server = _launch(cleanup, folder, [program, *words])
    cleanup.callback(server.kill)
    while server.poll() is None:
        if "ready to accept" in (folder / "log").read_text(errors="replace").lower():
            return str(path)
        _pause()
    raise _failure(folder)


def _hold_scratch(cleanup: ExitStack, dsn: str, name: str) -> str:
    """Make a database, or a schema where the user may not."""
    import psycopg
    from psycopg import sql

    def run(statement: str) -> None:
        with psycopg.connect(dsn, autocommit=True) as connection:
            connection.execute(sql.SQL(statement).format(sql.Identifier(name), sql.Literal(name)))

    try:
        run("CREATE DATABASE {0} TEMPLATE template0")
    except psycopg.errors.InsufficientPrivilege:
        run("CREATE SCHEMA {0}")
        cleanup.callback(run, "DROP SCHEMA {0} CASCADE")
        cleanup.callback(
            run,
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity"
            " WHERE starts_with(application_name, {1})",
        )
        return "schema"
    cleanup.callback(run, "DROP DATABASE {0} WITH (FORCE)")
    return "database"


def main() -> None:
    signal.signal(signal.SIGTERM, lambda *_: sys.exit())
    # A shell's `&` has SIGQUIT ignored. The servers would inherit that, and could not be stopped.
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    jobs: dict[str, Any] = {
        "postgres": _serve_postgres,
        "pgbouncer": _serve_pgbouncer,
        "redis": _serve_redis,
        "scratch": _hold_scratch,
    }
    # The request comes on stdin, since a DSN may hold a password.
    request = json.loads(sys.stdin.buffer.readline() or "null")
    with ExitStack() as cleanup, suppress(BrokenPipeError):
        if request is None:
            return
        try:
            reply = {"result": jobs[request.pop("job")](cleanup, **request)}
        except Exception as error:
            reply = {"error": str(error)}
        os.write(1, json.dumps(reply).encode() + b"\n")
        sys.stdin.buffer.read()


if __name__ == "__main__":
    main()
