"""Starts and ends the process from which workers are forked.

It needs only the standard library, so that a command can start one before its own imports. The two
then import side by side.
"""

import fcntl
import os
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

from thawline.fuzz.protocol.environment import WORKER_ENVIRONMENT


class ZygoteProcess:
    """With its socket, the files that its workers write to, and their folder."""

    def __init__(self) -> None:
        with ExitStack() as cleanup:
            self.output = cleanup.enter_context(tempfile.TemporaryFile("a+b"))
            self.narration = cleanup.enter_context(tempfile.TemporaryFile())
            self.folder = cleanup.enter_context(
                tempfile.TemporaryDirectory(prefix="thawline-", ignore_cleanup_errors=True)
            )
            # Or what a worker prints after the file was emptied would follow a gap of zeros.
            fcntl.fcntl(self.output, fcntl.F_SETFL, os.O_APPEND)
            self.control, theirs = socket.socketpair()
            cleanup.enter_context(self.control)
            with theirs:
                self._process = self._start(theirs.fileno(), self.narration.fileno())
            cleanup.callback(self._kill)
            self._cleanup = cleanup.pop_all()

    def close(self) -> None:
        self._cleanup.close()

    def _start(self, *shared: int) -> subprocess.Popen[bytes]:
        program = sys.executable, "-P", "-m", "thawline.fuzz.worker.main"
        return subprocess.Popen(
            [*program, *map(str, shared), self.folder],
            stdin=subprocess.DEVNULL,
            stdout=self.output,
            stderr=self.output,
            pass_fds=shared,
            env=os.environ | WORKER_ENVIRONMENT,
            start_new_session=True,
        )

    def _kill(self) -> None:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()


_early: list[ZygoteProcess] = []


@contextmanager
def started_early() -> Iterator[None]:
    """Have one ready for the first `take`."""
    with suppress(OSError):  # `take` then meets the same error, where it can be explained.
        _early.append(ZygoteProcess())
    try:
        yield
    finally:
        discard_early()


def discard_early() -> None:
    while _early:
        _early.pop().close()


def take() -> ZygoteProcess:
    return _early.pop() if _early else ZygoteProcess()
