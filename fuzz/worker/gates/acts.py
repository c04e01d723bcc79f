"""Notices what a tool does to the outside world before it asks, which it will do again."""

import logging
import os
import re
import socket
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from typing import Any

from thawline.fuzz.protocol.control import Digest, DigestWanted
from thawline.fuzz.protocol.graph import Acted
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.calls import LiveCall, reports
from thawline.fuzz.worker.confinement import audit

_UNSAFE_REQUEST = re.compile(
    rb"(POST|PATCH) \S+ HTTP/1\.[01]\r\n(?!(?is:.*\n)?(?i:idempotency-key):)"
)
_HEADER_BYTES_MAX = 8192

_watch: ContextVar["Watch | None"] = ContextVar("thawline_watch", default=None)


class Watch:
    """One run of a tool. It compares contents, so that a write which can be repeated is no act."""

    def __init__(self, tool: str) -> None:
        self.tool = tool
        self.has_posted = False
        self.tried_to_remove = False
        self._digest = _digest()

    def take_act(self) -> str | None:
        """What the tool has done since it began, or last asked."""
        before, self._digest = self._digest, _digest()
        has_posted, self.has_posted = self.has_posted, False
        changed = {
            os.path.basename(path) for path, _ in before.files.items() ^ self._digest.files.items()
        }
        if acted_on := sorted(name for name in changed if not name.startswith(_log_names())):
            return f"changes {acted_on[0]}"
        if before.rows != self._digest.rows:
            return "changes a table"
        return "sends a request" if has_posted else None


@contextmanager
def watching(tool: str) -> Iterator[Watch]:
    token = _watch.set(watch := Watch(tool))
    try:
        yield watch
    finally:
        _watch.reset(token)


def running_tool() -> str | None:
    return watch.tool if (watch := _watch.get()) else None


def before_question(call: LiveCall, namespace: str, position: int) -> None:
    if (watch := _watch.get()) and (how := watch.take_act()):
        reports.append(Acted(call.id, namespace, position, watch.tool, how))


def install(has_allowed_addresses: bool) -> None:
    audit.listen(("os.remove", "os.rmdir", "os.rename", "shutil.rmtree"), _note_removal)
    for name in ("send", "sendall") if has_allowed_addresses else ():
        setattr(socket.socket, name, _noting_requests(getattr(socket.socket, name)))


def _log_names() -> tuple[str, ...]:
    """A line that `logging` writes twice is no act. A rotated log keeps the start of its name."""
    loggers = (logging.root, *logging.root.manager.loggerDict.values())
    handlers = [handler for logger in loggers for handler in getattr(logger, "handlers", ())]
    return tuple(
        os.path.basename(one.baseFilename)
        for one in handlers
        if isinstance(one, logging.FileHandler)
    )


def _digest() -> Digest:
    channel.send(DigestWanted())
    digest = channel.receive()
    assert isinstance(digest, Digest)
    return digest


def _note_removal(event: str, arguments: tuple[Any, ...]) -> None:
    if watch := _watch.get():
        watch.tried_to_remove = True


def _noting_requests(send: Callable[..., Any]) -> Callable[..., Any]:
    @wraps(send)
    def sending(connection: socket.socket, data: Any, *flags: int) -> Any:
        if (watch := _watch.get()) and _UNSAFE_REQUEST.match(bytes(data[:_HEADER_BYTES_MAX])):
            watch.has_posted = True
        return send(connection, data, *flags)

    return sending
