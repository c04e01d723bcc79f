"""One gated socket: holds each request at its gate, and hands the client what has come back."""

import asyncio
import errno
import math
import os
import select
import socket
import weakref
from collections.abc import Callable, Generator
from contextlib import suppress
from contextvars import copy_context
from typing import TypeAlias

from thawline.fuzz.worker.calls import Hold, gated_call, wait_through
from thawline.fuzz.worker.determinism import listeners
from thawline.fuzz.worker.determinism.baton import BATON, Strand
from thawline.fuzz.worker.determinism.listeners import Listener
from thawline.fuzz.worker.gates.sockets.dialect import Dialect
from thawline.fuzz.worker.gates.statements import in_context

_READ_BYTES = 1 << 16
# After this much real time, a server of an unknown kind may be waiting for a lock.
_SILENCE_SECONDS = 0.25

Steps: TypeAlias = Generator[Hold, None, None]


class Connection:
    """A thread waits inside `send`. A task cannot, so its request is kept, and sent later."""

    def __init__(
        self, of: socket.socket, address: str, recognise: Callable[["Connection", bytes], Dialect]
    ) -> None:
        """`recognise` is given the first bytes that the client sends."""
        self.address = address
        self.dialect = Dialect(self)
        self.greeting = b""
        """What the server said before that."""
        self.received = bytearray()
        self.has_ended = False
        self.expects_reply = False
        self._socket = weakref.ref(of)
        self._recognise: Callable[[Connection, bytes], Dialect] | None = recognise
        self._unsent = bytearray()
        self._steps: Steps | None = None
        self._only_listens = False
        self._context = copy_context()
        self._loop: asyncio.AbstractEventLoop | None = None
        self._loop_strand: Strand | None = None

    @property
    def is_served(self) -> bool:
        return self.dialect.is_served

    @property
    def timeout(self) -> float | None:
        """Of a socket that blocks."""
        return (of.gettimeout() or None) if (of := self._socket()) else None

    def fileno(self) -> int:
        return of.fileno() if (of := self._socket()) else -1

    def has_news(self) -> bool:
        return bool(self.received) or self.has_ended

    def send(self, data: bytes, blocks: bool) -> None:
        if self._recognise:
            self.dialect, self._recognise = self._recognise(self, data), None
        self._unsent += data
        loop = asyncio._get_running_loop()
        if blocks or loop is None:
            wait_through(self._requests())
            return
        # A callback of the transport has the context of whoever connected.
        if asyncio.current_task():
            self._context = copy_context()
        self._loop, self._loop_strand = loop, BATON.strand
        if self._only_listens:
            self.close()
        if self._steps is None:
            self._steps = self._requests_then_news()
            self._advance()

    def _requests(self) -> Steps:
        while request := self.dialect.take(self._unsent):
            if request.gate and (call := gated_call()):
                hold = call.hold(in_context(request.gate))
                try:
                    yield hold
                finally:
                    if hold in call.holds:  # The socket was closed meanwhile.
                        call.holds.remove(hold)
            yield from self.dialect.exchange(request)

    def _requests_then_news(self) -> Steps:
        yield from self._requests()
        while self.dialect.listens and not self.has_ended:
            self._only_listens = True
            yield from listeners.wait(Listener(self.read, self.is_readable))

    def _advance(self) -> None:
        if (steps := self._steps) is None:
            return
        try:
            hold = self._context.copy().run(next, steps, None)
        except OSError:
            hold, self.has_ended = None, True
        if hold:
            hold.release, hold.loop_strand = self._advance, self._loop_strand
        else:
            self._steps, self._only_listens = None, False
        self.wake()

    def wake(self) -> None:
        if self._loop and not self._loop.is_closed():
            self._loop.call_soon_threadsafe(lambda: None)

    def close(self) -> None:
        steps, self._steps, self._only_listens = self._steps, None, False
        if steps:
            steps.close()

    def receive(self, size: int, flags: int, blocks: bool) -> bytes | None:
        """None if the client is to read the socket itself."""
        if not self.is_served:
            if blocks and BATON.strand and not self.is_readable(_SILENCE_SECONDS):
                self._await_reply()
            return None
        if not self.has_news():
            if not blocks:
                if not (self._loop is None and self.read()):
                    raise BlockingIOError(errno.EAGAIN, os.strerror(errno.EAGAIN))
            elif not wait_through(
                listeners.wait(Listener(self.read, self.is_readable), self.timeout)
            ):
                raise TimeoutError("timed out")
        data = bytes(self.received[:size])
        del self.received[: 0 if flags & socket.MSG_PEEK else size]
        return data

    def _await_reply(self) -> None:
        """The socket's timeout counts only the real time for which the server was awaited."""
        left = self.timeout or math.inf

        def check(seconds: float) -> bool:
            nonlocal left
            left -= seconds
            return self.is_readable(seconds) or left < 0

        wait_through(listeners.wait(Listener(check, self.is_readable, is_for_reply=True)))
        if not self.is_readable():
            raise TimeoutError("timed out")

    def is_readable(self, seconds: float | None = 0) -> bool:
        return self.fileno() < 0 or bool(select.select([self.fileno()], [], [], seconds)[0])

    def read(self, seconds: float | None = 0) -> bool:
        """Hand the dialect what the server has sent, if it does so in time."""
        if not self.is_readable(seconds):
            return False
        data = b""
        with suppress(OSError):
            data = os.read(self.fileno(), _READ_BYTES)
        self.has_ended = not data
        self.dialect.hear(data)
        return True

    def write(self, data: bytes) -> None:
        left = memoryview(data)
        while left:
            try:
                left = left[os.write(self.fileno(), left) :]
            except BlockingIOError:
                # The server may be waiting for room for its replies to the first part.
                if select.select([self.fileno()] * self.is_served, [self.fileno()], [])[0]:
                    self.read()
