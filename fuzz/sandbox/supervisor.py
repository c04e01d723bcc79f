"""The process that owns one sandbox. It reads a request, then commands, as lines of JSON.

Its input closes however the command ends, and it then removes the sandbox. It forwards the allowed
connections itself. Where there is a view, a descendant inside it answers the commands.
"""

import errno
import json
import os
import shutil
import signal
import socket
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from thawline.fuzz.sandbox import linux
from thawline.fuzz.sandbox.contents import OWN_FOLDER, Contents
from thawline.fuzz.sandbox.forwarding import Address, forward, listen
from thawline.fuzz.sandbox.layers import Layer
from thawline.fuzz.sandbox.view import PrivateView

_ANY_LOCAL_PORT = ("127.0.0.1", 0)
_MESSAGE_BYTES_MAX = 1 << 16


@dataclass(frozen=True)
class Request:
    folder: str
    """An empty one, which the supervisor removes."""
    wants_view: bool
    writable: list[str]
    sockets: dict[str, str]
    """The real socket for each path at which the app is to find one."""
    hosts: dict[str, list[str]]
    """The addresses of each allowed name."""
    addresses: list[Address]
    database: Address | None
    """Forwarded from a port of its own."""


def main() -> None:
    request = Request(**json.loads(sys.stdin.readline()))
    folder = Path(request.folder)
    try:
        with suppress(BrokenPipeError):
            if not (request.wants_view and _supervise_view(request)):
                _serve_without_view(request)
    finally:
        for below, names, _ in os.walk(folder):  # An overlay leaves a folder that nobody may read.
            for name in names:
                with suppress(OSError, NotImplementedError):
                    os.chmod(os.path.join(below, name), 0o700, follow_symlinks=False)
        shutil.rmtree(folder, ignore_errors=True)


def _supervise_view(request: Request) -> bool:
    """False if this system allows no view. Otherwise it returns when the view is gone."""
    ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
    (Path(request.folder) / "view").mkdir()
    if os.fork() == 0:
        try:
            linux.unshare()
            if os.fork() == 0:
                _serve_view(request, theirs)
            theirs.close()
            os.wait()
        except OSError as error:
            print(f"no private view: {error}", file=sys.stderr)
        finally:
            os._exit(0)
    theirs.close()
    is_built = False
    while True:
        message, descriptors, _, _ = socket.recv_fds(ours, _MESSAGE_BYTES_MAX, 1)
        if not message:
            return is_built
        if descriptors:
            host, port = json.loads(message)
            forward(socket.socket(fileno=descriptors[0]), (host, port))
        else:
            is_built = True


def _serve_view(request: Request, outside: socket.socket) -> None:
    """As the first process of the view, whose end takes all the others with it."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # With no handler, nothing inside can send it.
    pid = int(os.readlink("/proc/self"))
    likely = (Path.cwd(), Path.home(), Path(tempfile.gettempdir()), Path("/var/tmp"))
    view = PrivateView(
        Path(request.folder) / "view",
        list(map(Path, request.writable)),
        [folder.resolve() for folder in (*likely, Path(request.folder))],
    )
    for path, real in request.sockets.items():
        if os.path.exists(real):
            view.bind(Path(real), Path(path).resolve())
    view.add_hosts(request.hosts)
    linux.start_loopback()

    def offer(address: Address, real: Address, kind: socket.SocketKind) -> int:
        with listen(address, kind) as listener:
            socket.send_fds(outside, [json.dumps(real).encode()], [listener.fileno()])
            return int(listener.getsockname()[1])

    for number, (host, port) in enumerate(request.addresses):
        with suppress(OSError):
            linux.add_to_loopback(host, number)
        for kind in (socket.SOCK_STREAM, socket.SOCK_DGRAM):
            with suppress(OSError):  # A name may have an IPv6 address on a machine without IPv6.
                offer((host, port), (host, port), kind)
    port_inside = request.database and offer(_ANY_LOCAL_PORT, request.database, socket.SOCK_STREAM)
    outside.send(b"built")
    _say({"view": [pid, str(view.root)], "database_port": port_inside})
    _serve(view.layers, request, _count_stopped_connections)


def _serve_without_view(request: Request) -> None:
    folder, port = Path(request.folder), None
    for path, real in request.sockets.items():
        if path != real:
            os.symlink(real, path)
    if request.database:
        listener = listen(_ANY_LOCAL_PORT, socket.SOCK_STREAM)
        forward(listener, (request.database[0], request.database[1]))
        port = listener.getsockname()[1]
    _say({"view": None, "database_port": port})
    _serve([Layer(folder / "tmp", folder / "saved")], request, lambda: 0)


def _serve(layers: Sequence[Layer], request: Request, count_stopped: Callable[[], int]) -> None:
    def is_the_apps(changes: list[list[str]]) -> bool:
        return any(OWN_FOLDER not in Path(path).parts for paths in changes for path in paths)

    commands: dict[str, Callable[[], object]] = {
        "remember": lambda: is_the_apps([layer.remember() for layer in layers]),
        "remember_new": lambda: is_the_apps([layer.remember(only_new=True) for layer in layers]),
        "restore": lambda: is_the_apps([layer.restore() for layer in layers]),
        "digest": Contents(layers, list(map(Path, request.writable))).digest,
        "stopped": count_stopped,
    }
    for layer in layers:
        layer.remember()
    for line in sys.stdin:
        try:
            _say({"result": commands[json.loads(line)]()})
        except Exception as error:
            is_full = isinstance(error, OSError) and error.errno == errno.ENOSPC
            _say({"error": str(error), "is_full": is_full})


def _count_stopped_connections() -> int:
    """The kernel counts what found no route, or nobody listening, in this network namespace."""
    lines = [line.split() for line in Path("/proc/self/net/snmp").read_text().splitlines()]
    counts = {
        kind + name: value
        for (kind, *names), (_, *values) in zip(lines[::2], lines[1::2], strict=True)
        for name, value in zip(names, values, strict=True)
    }
    return sum(int(counts[name]) for name in ("Ip:OutNoRoutes", "Tcp:AttemptFails", "Udp:NoPorts"))


def _say(reply: Any) -> None:
    print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main()
