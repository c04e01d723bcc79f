"""Worker processes as the driver sees them."""

import json
import os
import select
import signal
import socket
import struct
import sys
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, closing, suppress

import trio

from thawline.fuzz.driver import zygote_process
from thawline.fuzz.errors import InternalError, UsageError, ZygoteLost
from thawline.fuzz.protocol.codec import HEADER_BYTES
from thawline.fuzz.protocol.control import (
    ANSWERS,
    COMMANDS,
    Broken,
    Command,
    Digest,
    DigestWanted,
    Imported,
    Progress,
    Ready,
    SecretsFound,
    Unusable,
)

_OUTPUT_BYTES_MAX = 1 << 20
_READ_BYTES = 1 << 16
_CREDENTIALS = struct.Struct("3i")
_PRINTED_BYTES_MAX = 2000
_BLOCKING_MILLISECONDS_MAX = 20


class WorkerLost(Exception):
    """A worker exited, or did not answer in time. Its message says which."""

    @property
    def hangs(self) -> bool:
        return str(self) == "hangs"


class Worker:
    """The driver's end of the socket to one worker process."""

    def __init__(self, pid: int, channel: socket.socket, tag: str) -> None:
        self.on_secrets: Callable[[Mapping[str, str]], None]
        self.digest: Callable[[], Digest]
        self._received = bytearray()
        self.tag = tag
        self.pid = pid
        self._channel = channel
        channel.setblocking(False)
        self._incoming = select.poll()
        self._incoming.register(channel, select.POLLIN)

    async def ask(
        self, command: Command, seconds_max: float, may_block: bool = False
    ) -> Imported | Ready | Progress:
        """`may_block` if no other task has work: a trip through trio costs half of a short move."""
        try:
            deadline = trio.current_time() + seconds_max
            await self._send(command, deadline)
            while True:
                answer = ANSWERS.decode(await self._receive(deadline, may_block))
                if isinstance(answer, SecretsFound):
                    self.on_secrets(answer.places)
                elif isinstance(answer, DigestWanted):
                    await self._send(self.digest(), deadline)
                else:
                    break
        except trio.TooSlowError:
            raise WorkerLost("hangs") from None
        except ConnectionError:
            raise WorkerLost("exits") from None
        if isinstance(answer, Unusable):
            raise UsageError(answer.message)
        if isinstance(answer, Broken):
            raise InternalError(f"a worker failed:\n{answer.traceback}")
        assert isinstance(answer, Imported | Ready | Progress)
        return answer

    async def fork(self, tag: str) -> "Worker":
        """Of a template. Raises `WorkerLost`."""
        ours, theirs = socket.socketpair()
        ours.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, True)
        with suppress(OSError), theirs:
            socket.send_fds(self._channel, [b"\0"], [theirs.fileno()])
        with trio.CancelScope(shield=True):
            await trio.lowlevel.wait_readable(ours)
        first, credentials, _, _ = ours.recvmsg(1, socket.CMSG_SPACE(_CREDENTIALS.size))
        if not first:
            ours.close()
            raise WorkerLost("exits")
        # Inside the private view a process knows only its id in there.
        return Worker(_CREDENTIALS.unpack(credentials[0][2])[0], ours, tag)

    async def _send(self, command: Command, deadline: float) -> None:
        left = memoryview(COMMANDS.encode(command))
        while left:
            try:
                left = left[self._channel.send(left) :]
            except BlockingIOError:
                with trio.fail_at(deadline):
                    await trio.lowlevel.wait_writable(self._channel)

    async def _receive(self, deadline: float, may_block: bool) -> bytes:
        received = self._received
        while len(received) < (end := HEADER_BYTES + int.from_bytes(received[:HEADER_BYTES])):
            if not (may_block and self._incoming.poll(_BLOCKING_MILLISECONDS_MAX)):
                with trio.fail_at(deadline):
                    await trio.lowlevel.wait_readable(self._channel)
            if not (part := self._channel.recv(_READ_BYTES)):
                raise ConnectionResetError
            received += part
        message, self._received = bytes(received[HEADER_BYTES:end]), received[end:]
        return message

    async def kill(self) -> None:
        with suppress(ProcessLookupError):
            os.kill(self.pid, signal.SIGKILL)
        # Its end closes when it is really dead, unless a child of its own keeps that open.
        with trio.move_on_after(1, shield=True), suppress(ConnectionError):
            while True:
                await trio.lowlevel.wait_readable(self._channel)
                if not self._channel.recv(_READ_BYTES):
                    break
        self._channel.close()


class Zygote:
    """The warm parent from which workers are forked. It also keeps what they print."""

    def __init__(self, process: zygote_process.ZygoteProcess) -> None:
        self._narration = process.narration
        self.folder = process.folder
        self._control = trio.SocketStream(trio.socket.from_stdlib_socket(process.control))
        self._output = process.output
        self._lock = trio.Lock()
        self._to_warm: tuple[str, ...] = ()

    def warm(self, libraries: tuple[str, ...]) -> None:
        """Have these imported before the next fork, so that a crash is cheap to recover from."""
        self._to_warm += libraries

    async def fork(self, tag: str, view: tuple[int, str] | None) -> Worker:
        ours, theirs = socket.socketpair()
        request, self._to_warm = json.dumps({"warm": self._to_warm, "view": view}).encode(), ()
        rights = (socket.SOL_SOCKET, socket.SCM_RIGHTS, theirs.fileno().to_bytes(4, sys.byteorder))
        pid = b""
        with suppress(trio.BrokenResourceError, OSError):
            async with self._lock:
                # Half an exchange would leave the two ends out of step.
                with trio.CancelScope(shield=True):
                    with theirs:
                        header = len(request).to_bytes(HEADER_BYTES)
                        await self._control.socket.sendmsg([header], [rights])
                        await self._control.send_all(request)
                    await trio.lowlevel.wait_readable(ours)
                    pid = ours.recv(HEADER_BYTES, socket.MSG_WAITALL)
        if not pid:
            ours.close()
            raise ZygoteLost(f"cannot start a worker: {self.take_output()}")
        return Worker(int.from_bytes(pid), ours, tag)

    def last_narrated(self) -> str | None:
        last, is_whole, _ = os.pread(self._narration.fileno(), _READ_BYTES, 0).partition(b"\n")
        return last.decode(errors="replace") if is_whole else None

    def begin_run(self) -> None:
        self._narration.truncate(0)
        if os.fstat(self._output.fileno()).st_size > _OUTPUT_BYTES_MAX:
            self._output.truncate(_OUTPUT_BYTES_MAX // 2)

    def take_output(self) -> str:
        """The start of what the workers have printed since the last time."""
        printed = os.pread(self._output.fileno(), _PRINTED_BYTES_MAX, 0)
        if printed:
            self._output.truncate(0)
        return printed.decode(errors="replace") + "…" * (len(printed) == _PRINTED_BYTES_MAX)

    def close(self) -> None:
        self._control.socket.close()


@asynccontextmanager
async def open_zygote() -> AsyncIterator[Zygote]:
    with closing(zygote_process.take()) as process, closing(Zygote(process)) as zygote:
        yield zygote
