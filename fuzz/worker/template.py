"""A process that has imported the app may fork the workers, so that none imports it again.

That is the same as a new process only if the import left nothing open or running, reached nothing
outside, and made up no identity for its process.
"""

import gc
import os
import random
import signal
import sys
import uuid
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import wraps
from typing import Any

from thawline.fuzz.protocol.control import Imported, Load
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.confinement import audit, processes
from thawline.fuzz.worker.determinism import event_loop
from thawline.fuzz.worker.determinism.baton import BATON
from thawline.fuzz.worker.importing import is_own_file

_WAYS_OUT = ("socket.connect", "sqlite3.connect", "subprocess.Popen", "os.system", "mmap.__new__")
_IDENTITIES = (
    (os, "getpid"),
    (os, "urandom"),
    (random, "_urandom"),
    (uuid, "uuid4"),
    (uuid, "uuid1"),
)
# The app asks through these. Any other library asks for its own sake.
_GO_BETWEENS = ("random", "secrets", "uuid", "tempfile")


class Import:
    """Watches one import of the app."""

    def __init__(self) -> None:
        self.is_repeatable = True
        self._is_running = False

    @contextmanager
    def watched(self) -> Iterator[None]:
        before, self._is_running = _possessions(), True
        audit.listen(_WAYS_OUT, lambda event, arguments: self._note())
        with ExitStack() as stack:
            for module, name in _IDENTITIES:
                stack.callback(setattr, module, name, original := getattr(module, name))
                setattr(module, name, self._noting(original))
            yield
        self._is_running = False
        self.is_repeatable &= before is not None and before == _possessions()

    def _note(self) -> None:
        self.is_repeatable &= not self._is_running

    def _noting(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @wraps(function)
        def noting(*args: Any, **kwargs: Any) -> Any:
            frame = sys._getframe(1)
            while frame.f_back and frame.f_globals.get("__name__") in _GO_BETWEENS:
                frame = frame.f_back
            if self._is_running and is_own_file(frame.f_code.co_filename):
                self._note()
            return function(*args, **kwargs)

        return noting


def _possessions() -> object:
    """None where the system does not list them."""
    with suppress(OSError):
        threads = len(os.listdir("/proc/self/task")) - BATON.spare_threads
        files = sorted(os.listdir("/proc/self/fd"))
        return threads, files, len(BATON.timers), len(event_loop.made), random.getstate()
    return None


def fork_workers() -> Load:
    """Returns only in a worker, with the first command that it got."""
    gc.freeze()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # The kernel reaps the workers.
    channel.send(Imported())
    while descriptor := channel.receive_socket():
        try:
            is_worker = processes.fork_worker() == 0
        except OSError:  # The driver sees this process go, and imports the app anew.
            break
        if is_worker:
            signal.signal(signal.SIGCHLD, signal.SIG_DFL)
            BATON.forget_threads()
            channel.move_to(descriptor)
            if isinstance(load := channel.receive(), Load):
                return load
            break
        os.close(descriptor)
    os._exit(0)
