"""Keeps the workers busy with the next run while the search's thread judges the last."""

import gc
import sys
import threading
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

_SWITCH_SECONDS = 0.00005
_SECONDS_PER_CHECKPOINT = 0.05
_OBJECTS_PER_COLLECTION = 50_000

Result = TypeVar("Result")

Work = Callable[[Callable[[], None]], Awaitable[Result]]
"""It calls its argument once it mostly waits, and so can spare Python's global lock."""


class Relay:
    """Work is done one piece at a time, in the order given, so timing decides nothing."""

    def __init__(self, nursery: trio.Nursery) -> None:
        self._nursery = nursery
        self._token = trio.lowlevel.current_trio_token()
        self._last: Future[Any] | None = None
        self._pieces: deque[tuple[Work[Any], Future[Any], threading.Event]] = deque()
        """The first is being done."""
        self._lock = threading.Lock()

    def begin(self, work: Work[Result]) -> Future[Result]:
        """Returns when earlier work is done and this is under way."""
        future: Future[Result] = Future()
        self._last, under_way = future, threading.Event()
        with self._lock:
            self._pieces.append((work, future, under_way))
            if len(self._pieces) == 1:
                self._token.run_sync_soon(self._nursery.start_soon, self._do_all)
        under_way.wait()
        return future

    async def _do_all(self) -> None:
        """In one task, since the workers would idle through trio's every change of task."""
        due = time.monotonic() + _SECONDS_PER_CHECKPOINT
        while True:
            work, future, under_way = self._pieces[0]
            try:
                if time.monotonic() >= due:
                    await trio.lowlevel.checkpoint()  # Or a signal might never be heard.
                    due = time.monotonic() + _SECONDS_PER_CHECKPOINT
                future.set_result(await work(under_way.set))
            except Exception as failure:
                future.set_exception(failure)
            except BaseException:  # The lab is closing.
                self._drop_all()
                raise
            under_way.set()
            with self._lock:
                self._pieces.popleft()
                if not self._pieces:
                    return

    def _drop_all(self) -> None:
        with self._lock:
            while self._pieces:
                _, future, under_way = self._pieces.popleft()
                future.set_exception(CancelledError())
                under_way.set()

    def finish(self) -> None:
        """Wait for all that was begun. A failure stays with its future."""
        if self._last:
            self._last.exception()


@contextmanager
def prompt_answers() -> Iterator[None]:
    """A worker idles while its answer waits for Python's global lock, or for a collection."""
    seconds, thresholds = sys.getswitchinterval(), gc.get_threshold()
    sys.setswitchinterval(_SWITCH_SECONDS)
    gc.set_threshold(_OBJECTS_PER_COLLECTION)
    try:
        yield
    finally:
        sys.setswitchinterval(seconds)
        gc.set_threshold(*thresholds)
