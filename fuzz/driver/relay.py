"""Keeps the workers busy with the next run while the search's thread judges the last."""

import gc
import sys
import threading
from collections.abc import Awaitable, Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from typing import Any, TypeVar

import trio

_SWITCH_SECONDS = 0.0002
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
        self._last_done: trio.Event | None = None

    def begin(self, work: Work[Result]) -> Future[Result]:
        """Returns when earlier work is done and this is under way."""
        future: Future[Result] = Future()
        under_way, done = threading.Event(), trio.Event()
        before, self._last, self._last_done = self._last_done, future, done

        async def task() -> None:
            try:
                if before is not None and not before.is_set():
                    await before.wait()
                future.set_result(await work(under_way.set))
            except Exception as failure:
                future.set_exception(failure)
            finally:
                if not future.done():  # The lab is closing.
                    future.set_exception(CancelledError())
                done.set()
                under_way.set()

        self._token.run_sync_soon(self._nursery.start_soon, task)
        under_way.wait()
        return future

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
