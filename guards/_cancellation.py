"""Lets an async call clean up, however it is cancelled.

asyncio cancels a task once. A cancel scope, as in Starlette, cancels each of its later awaits too,
so no `finally` gets anything done. A guarded call therefore runs in a task of its own.
"""

import asyncio
from collections.abc import AsyncGenerator, AsyncIterator, Coroutine
from contextvars import Context, copy_context
from typing import Any, TypeVar

import anyio

T = TypeVar("T")

# The loop holds its tasks only weakly.
_running: set[asyncio.Task[Any]] = set()


def start_task(work: Coroutine[Any, Any, T], context: Context | None = None) -> asyncio.Task[T]:
    task = asyncio.get_running_loop().create_task(work, context=context)
    _running.add(task)
    task.add_done_callback(_running.discard)
    return task


async def cancelled_once(work: Coroutine[Any, Any, T], context: Context | None = None) -> T:
    """Await `work`. A cancellation reaches it once, and then waits for it to end."""
    return await _result(start_task(work, context), passes_cancel_on=True)


async def to_its_end(work: Coroutine[Any, Any, T], context: Context | None = None) -> T:
    """Await `work`. A cancellation waits for it to end."""
    return await _result(start_task(work, context), passes_cancel_on=False)


async def iterated_apart(chunks: AsyncGenerator[T, None]) -> AsyncIterator[T]:
    """`chunks`, with each step under `cancelled_once`, and closed whatever happens."""

    async def step() -> list[T]:
        async for chunk in chunks:
            return [chunk]
        return []

    context = copy_context()
    try:
        while stepped := await cancelled_once(step(), context):
            yield stepped[0]
    finally:
        if not getattr(chunks, "ag_running", False):  # Or its cancelled step is still closing it.
            await to_its_end(chunks.aclose(), context)


async def _result(task: asyncio.Task[T], *, passes_cancel_on: bool) -> T:
    try:
        await asyncio.wait([task])
    except asyncio.CancelledError as cancel:
        if passes_cancel_on:
            task.cancel(*cancel.args[:1])
        task.add_done_callback(lambda ended: ended.cancelled() or ended.exception())
        with anyio.CancelScope(shield=True):
            await asyncio.wait([task])
        raise
    return task.result()
