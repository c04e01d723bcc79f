"""Lets one coroutine serve both sync and async callers.

Guard logic is written once, as coroutines. In sync mode everything that they await blocks instead
of suspending, so one `send` runs them to the end, with no event loop.
"""

import asyncio
import inspect
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from concurrent import futures
from contextlib import AbstractAsyncContextManager, asynccontextmanager, contextmanager, suppress
from typing import Any, TypeVar

from thawline.guards._cancellation import start_task, to_its_end

T = TypeVar("T")

_FIRST_PAUSE_SECONDS = 0.01
_PAUSE_SECONDS_MAX = 0.25


async def resolved(result: Any) -> Any:
    """For psycopg, whose sync and async methods have the same names."""
    return await result if inspect.iscoroutine(result) else result


@asynccontextmanager
async def entered(manager: Any) -> AsyncIterator[Any]:
    if hasattr(manager, "__aenter__"):
        async with manager as value:
            yield value
    else:
        with manager as value:
            yield value


def running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None


def run_blocking(coroutine: Coroutine[Any, Any, T]) -> T:
    try:
        coroutine.send(None)
    except StopIteration as stop:
        result: T = stop.value
        return result
    coroutine.close()
    raise TypeError("this guard has a sync connection, but was given something async")


@contextmanager
def entered_blocking(manager: AbstractAsyncContextManager[T]) -> Iterator[T]:
    value = run_blocking(manager.__aenter__())
    try:
        yield value
    except BaseException as error:
        if not run_blocking(manager.__aexit__(type(error), error, error.__traceback__)):
            raise
    else:
        run_blocking(manager.__aexit__(None, None, None))


class SyncMode:
    def expect(self, *, is_async: bool) -> None:
        if is_async:
            raise TypeError("this guard has a sync connection: call its sync methods")

    def block_on(self, coroutine: Coroutine[Any, Any, T]) -> T:
        return run_blocking(coroutine)

    def new_lock(self) -> Any:
        return threading.Lock()

    async def call(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return getattr(target, method)(*args, **kwargs)

    async def collect(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        return list(getattr(target, method)(*args, **kwargs))

    async def wait(self, future: futures.Future[None], seconds: float) -> None:
        with suppress(TimeoutError):
            future.result(seconds)

    async def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        threading.Thread(target=run_blocking, args=(work,), name="thawline", daemon=True).start()

    async def uninterrupted(self, work: Coroutine[Any, Any, T]) -> T:
        return await work


class AsyncMode:
    """Calls `aput` where it is asked for `put`, as LangGraph names its async methods."""

    def __init__(self) -> None:
        self.loop = running_loop()

    def expect(self, *, is_async: bool) -> None:
        if not is_async:
            raise TypeError("this guard has an async connection: call its async methods")
        self.loop = asyncio.get_running_loop()

    def block_on(self, coroutine: Coroutine[Any, Any, T]) -> T:
        """For the sync nodes of an async graph, which run on other threads than the loop's."""
        if self.loop is None or self.loop is running_loop():
            coroutine.close()
            raise TypeError("this guard has an async connection: call its async methods")
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def new_lock(self) -> Any:
        return asyncio.Lock()

    async def call(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        return await getattr(target, f"a{method}")(*args, **kwargs)

    async def collect(self, target: Any, method: str, /, *args: Any, **kwargs: Any) -> list[Any]:
        return [item async for item in getattr(target, f"a{method}")(*args, **kwargs)]

    async def wait(self, future: futures.Future[None], seconds: float) -> None:
        # Unlike `wait_for`, this leaves the future uncancelled for its other waiters.
        await asyncio.wait([asyncio.wrap_future(future)], timeout=seconds)

    async def sleep(self, seconds: float) -> None:
        await asyncio.sleep(seconds)

    def spawn(self, work: Coroutine[Any, Any, None]) -> None:
        start_task(work)

    async def uninterrupted(self, work: Coroutine[Any, Any, T]) -> T:
        return await to_its_end(work)


Mode = SyncMode | AsyncMode


def checked_wait(seconds: float) -> float:
    if not seconds >= 0:
        raise ValueError(f"wait_seconds must be 0 or more, not {seconds}")
    return seconds


async def poll(mode: Mode, attempt: Callable[[], Awaitable[bool]], seconds: float) -> bool:
    """Try until `attempt` succeeds or the time is up. Between tries it holds no connection."""
    deadline, pause = time.monotonic() + seconds, _FIRST_PAUSE_SECONDS
    while not await attempt():
        remaining = deadline - time.monotonic()
        if remaining <= 0:
            return False
        await mode.sleep(min(pause, remaining))
        pause = min(2 * pause, _PAUSE_SECONDS_MAX)
    return True
