"""The warm parent: imports LangGraph once, and forks a worker for each socket that it is sent."""

import gc
import importlib
import logging
import os
import pkgutil
import signal
import socket
import sys
import traceback
from contextlib import suppress
from typing import TYPE_CHECKING

from thawline.fuzz.driver.environment import WORKER_ENVIRONMENT
from thawline.fuzz.errors import UsageError
from thawline.fuzz.worker import clock, loops, threads
from thawline.fuzz.worker.packing import pack_answer, unpack_command
from thawline.fuzz.worker.protocol import (
    GRAPH_HOST,
    HEADER_BYTES,
    Answer,
    Broken,
    Drive,
    Load,
    Unusable,
)

if TYPE_CHECKING:
    from thawline.fuzz.worker.host import Host


def _serve(channel: socket.socket) -> None:
    incoming = channel.makefile("rb")
    host: Host
    while header := incoming.read(HEADER_BYTES):
        command = unpack_command(incoming.read(int.from_bytes(header)))
        answer: Answer
        try:
            if isinstance(command, Load):
                _move_in(command)
                host = pkgutil.resolve_name(command.host)(command)
                answer = host.ready
            else:
                answer = host.drive(command) if isinstance(command, Drive) else host.poll(command)
        except UsageError as error:
            answer = Unusable(str(error))
        except Exception:
            answer = Broken(traceback.format_exc())
        message = pack_answer(answer)
        channel.sendall(len(message).to_bytes(HEADER_BYTES) + message)


def _move_in(load: Load) -> None:
    os.chdir(load.folder)
    os.environ.clear()
    os.environ.update(load.environment | WORKER_ENVIRONMENT)
    sys.path += [folder for folder in load.import_path if folder not in sys.path]


def _warm(libraries: list[str]) -> None:
    for name in libraries:
        with suppress(Exception):  # Only a head start: the worker imports it again anyway.
            importlib.import_module(name)
    gc.freeze()


def main() -> None:
    control = socket.socket(fileno=int(sys.argv[1]))
    gc.disable()
    threads.install()
    loops.install()
    clock.install()
    from thawline.fuzz.worker import graph_gates

    graph_gates.install()
    pkgutil.resolve_name(GRAPH_HOST)
    logging.disable(logging.WARNING)
    sys.unraisablehook = lambda _: None  # Finalisers complain of connections that a fault cut.
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    incoming = control.makefile("rb", buffering=0)
    while True:
        header, descriptors, _, _ = socket.recv_fds(control, HEADER_BYTES, 1)
        if not header:
            return
        if size := int.from_bytes(header):
            names = b""
            while len(names) < size and (part := incoming.read(size - len(names))):
                names += part
            _warm(names.decode().split())
        if (pid := os.fork()) == 0:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            incoming.close()
            control.close()
            try:
                _serve(socket.socket(fileno=descriptors[0]))
            finally:
                os._exit(0)
        os.close(descriptors[0])
        control.sendall(pid.to_bytes(HEADER_BYTES))


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
    finally:
        sys.stderr.flush()
        # The driver has gone, however it went. This group is the workers and nothing else.
        os.killpg(os.getpid(), signal.SIGKILL)
