"""Worker processes as the driver sees them."""

import os
import pickle
import signal
import socket
import subprocess
import sys
import tempfile
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import IO

import trio

from thawline.fuzz.driver.environment import WORKER_ENVIRONMENT
from thawline.fuzz.errors import EngineError, UsageError, ZygoteLost
from thawline.fuzz.worker.protocol import (
    HEADER_BYTES,
    NARRATION,
    Broken,
    Command,
    Progress,
    Ready,
    Unusable,
)

_OUTPUT_BYTES_MAX = 1 << 20


class WorkerLost(Exception):
    """A worker exited, or did not answer in time. Its message says which."""


async def _receive_exactly(stream: trio.SocketStream, size: int) -> bytes:
    received = b""
    while len(received) < size:
        if not (part := await stream.receive_some(size - len(received))):
            raise trio.BrokenResourceError
        received += part
    return received


class Worker:
    def __init__(self, pid: int, stream: trio.SocketStream, tag: str) -> None:
        self.tag = tag
        self._pid = pid
        self._stream = stream

    async def ask(self, command: Command, seconds_max: float) -> Ready | Progress:
        message = pickle.dumps(command)
        try:
            with trio.fail_after(seconds_max):
                await self._stream.send_all(len(message).to_bytes(HEADER_BYTES) + message)
                size = int.from_bytes(await _receive_exactly(self._stream, HEADER_BYTES))
                answer = pickle.loads(await _receive_exactly(self._stream, size))
        except trio.TooSlowError:
            raise WorkerLost("hangs") from None
        except trio.BrokenResourceError:
            raise WorkerLost("exits") from None
        if isinstance(answer, Unusable):
            raise UsageError(answer.message)
        if isinstance(answer, Broken):
            raise EngineError(f"a worker failed:\n{answer.traceback}")
        assert isinstance(answer, Ready | Progress)
        return answer

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self._pid, signal.SIGKILL)
        # Its end closes when it is really dead, unless a child of its own keeps that open.
        with trio.move_on_after(1, shield=True), suppress(trio.BrokenResourceError):
            while await self._stream.receive_some():
                pass
        self._stream.socket.close()


class Zygote:
    def __init__(self, control: socket.socket, output: IO[bytes]) -> None:
        self._control = trio.SocketStream(trio.socket.from_stdlib_socket(control))
        self._output = output
        self._lock = trio.Lock()
        self._to_warm: tuple[str, ...] = ()

    def warm(self, libraries: tuple[str, ...]) -> None:
        """Have these imported before the next fork, so that a crash is cheap to recover from."""
        self._to_warm = libraries

    async def fork(self, tag: str) -> Worker:
        ours, theirs = socket.socketpair()
        names, self._to_warm = " ".join(self._to_warm).encode(), ()
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, theirs.fileno().to_bytes(4, sys.byteorder))
        try:
            async with self._lock:
                # Half an exchange would leave the two ends out of step.
                with theirs, trio.CancelScope(shield=True):
                    header = len(names).to_bytes(HEADER_BYTES)
                    await self._control.socket.sendmsg([header], [rights])
                    await self._control.send_all(names)
                    pid = int.from_bytes(await _receive_exactly(self._control, HEADER_BYTES))
        except (trio.BrokenResourceError, OSError):
            raise ZygoteLost(f"cannot start a worker: {self.take_output()}") from None
        return Worker(pid, trio.SocketStream(trio.socket.from_stdlib_socket(ours)), tag)

    def last_narrated(self) -> str | None:
        size = os.fstat(self._output.fileno()).st_size
        tail = os.pread(self._output.fileno(), _OUTPUT_BYTES_MAX, max(0, size - _OUTPUT_BYTES_MAX))
        _, found, rest = tail.decode(errors="replace").rpartition(NARRATION)
        return rest.partition("\n")[0] if found else None

    def trim_output(self) -> None:
        if os.fstat(self._output.fileno()).st_size > _OUTPUT_BYTES_MAX:
            self._output.truncate(_OUTPUT_BYTES_MAX // 2)

    def take_output(self) -> str:
        """The start of what the workers have printed since the last time."""
        printed = os.pread(self._output.fileno(), 2000, 0)
        if printed:
            self._output.truncate(0)
        lines = printed.decode(errors="replace").splitlines(keepends=True)
        return "".join(line for line in lines if not line.startswith(NARRATION))

    def close(self) -> None:
        self._control.socket.close()


@asynccontextmanager
async def open_zygote() -> AsyncIterator[Zygote]:
    ours, theirs = socket.socketpair()
    with (
        tempfile.TemporaryFile("a+b") as output,
        tempfile.TemporaryDirectory(prefix="thawline-", ignore_cleanup_errors=True) as scratch,
    ):
        with theirs:
            process = await trio.lowlevel.open_process(
                [sys.executable, "-P", "-m", "thawline.fuzz.worker.zygote", str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
                pass_fds=[theirs.fileno()],
                env=os.environ | WORKER_ENVIRONMENT | {"THAWLINE_SCRATCH": scratch},
                start_new_session=True,
            )
        zygote = Zygote(ours, output)
        try:
            yield zygote
        finally:
            zygote.close()
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            with trio.CancelScope(shield=True):
                await process.wait()
