"""The warm parent: imports LangGraph once, and forks a worker for each socket that it is sent."""

import gc
import importlib
import json
import logging
import os
import pkgutil
import shutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

from thawline.fuzz.config.javascript import is_javascript
from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.codec import HEADER_BYTES
from thawline.fuzz.protocol.control import Broken, Drive, Load, Poll, Unusable
from thawline.fuzz.protocol.environment import WORKER_ENVIRONMENT
from thawline.fuzz.sandbox import linux
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.determinism import children, clock, event_loop, threads

if TYPE_CHECKING:
    from thawline.fuzz.worker.host import Host


_HOSTS = {
    "graph": "thawline.fuzz.worker.graph.host:GraphHost",
    "saver": "thawline.fuzz.worker.saver.host:SaverHost",
}


def _serve() -> None:
    host: Host
    while command := channel.receive():
        assert isinstance(command, Load | Drive | Poll)
        try:
            if isinstance(command, Load):
                _move_in(command)
                if command.host == "graph" and is_javascript(command.target.app):
                    pkgutil.resolve_name("thawline.fuzz.worker.node.launch:become_node")(command)
                _confine(command)
                host = pkgutil.resolve_name(_HOSTS[command.host])(command)
                channel.send(host.ready)
            else:
                channel.send(
                    host.drive(command) if isinstance(command, Drive) else host.poll(command)
                )
        except UsageError as error:
            channel.send(Unusable(str(error)))
        except Exception:
            channel.send(Broken(traceback.format_exc()))


def _move_in(load: Load) -> None:
    os.chdir(load.folder)
    os.environ.clear()
    os.environ.update(load.environment | WORKER_ENVIRONMENT)
    sys.path += [folder for folder in load.import_path if folder not in sys.path]


def _confine(load: Load) -> None:
    if load.confinement:
        from thawline.fuzz.worker.confinement.entering import confine

        confine(load.confinement, load.target.allow_processes)


def _become_worker(driver: socket.socket, view: tuple[int, str] | None) -> None:
    """The driver first hears the worker's process id, as it is outside the view."""
    if view is None:
        driver.sendall(os.getpid().to_bytes(HEADER_BYTES))
    else:
        linux.join_namespaces(view[0])
        if pid := os.fork():  # Only a child is among the view's processes.
            driver.sendall(pid.to_bytes(HEADER_BYTES))
            driver.close()
            os.wait()
            return
        os.chroot(view[1])
        os.chdir("/")
        linux.drop_capabilities()
    channel.attach(driver, int(sys.argv[2]))
    _serve()


def _warm(libraries: list[str]) -> None:
    for name in libraries:
        with suppress(Exception):  # Only a head start: the worker imports it again anyway.
            importlib.import_module(name)
    gc.freeze()


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()
    children.install()
    threads.install()
    event_loop.install()
    clock.install()
    from thawline.fuzz.worker.gates import nodes

    nodes.install()
    pkgutil.resolve_name(_HOSTS["graph"])
    logging.lastResort = logging.NullHandler()  # Libraries warn of every fault.
    sys.unraisablehook = lambda _: None  # Finalisers complain of connections that a fault cut.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    incoming = control.makefile("rb", buffering=0)
    while True:
        header, descriptors, _, _ = socket.recv_fds(control, HEADER_BYTES, 1)
        if not header:
            return
        size, text = int.from_bytes(header), b""
        while len(text) < size and (part := incoming.read(size - len(text))):
            text += part
        request = json.loads(text)
        if request["warm"]:
            _warm(request["warm"])
        if os.fork() == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            incoming.close()
            control.close()
            try:
                os.set_inheritable(descriptors[0], False)
                _become_worker(socket.socket(fileno=descriptors[0]), request["view"])
            except Exception:
                traceback.print_exc()
            finally:
                os._exit(0)
        os.close(descriptors[0])


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        shutil.rmtree(sys.argv[3], ignore_errors=True)
        # The driver has gone, however it went. This group is the workers and nothing else.
        os.killpg(os.getpid(), signal.SIGKILL)
