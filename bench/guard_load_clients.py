"""One process of the load test. Every process sends every order, so they race all the time."""

import asyncio
import logging
import random
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import Any

import anyio
import psycopg
from guard_load_app import GUARDS, Ledger, build
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from thawline.guards import NotAccepted, Refused, Resume

_POOL = {"min_size": 2, "max_size": 2, "open": False, "kwargs": {"autocommit": True}}
_DISCONNECT_SHARE = 0.25
_DISCONNECT_SECONDS_MAX = 0.3
_PAUSE_SECONDS = 0.2
# An order is then left to the other processes, or to the thread's next message.
_TRIES_MAX = 5

Send = Callable[[Any, dict[str, Any], str | None, bool], list[Any] | None]
"""Takes an input, a config, a request id and whether to hang up. Gives the chunks, or None."""


@dataclass(frozen=True)
class Load:
    dsn: str
    ledger: Ledger
    guard: str
    threads: int
    turns: int


def config_of(thread: int) -> dict[str, Any]:
    return {"configurable": {"thread_id": f"thread-{thread}"}}


def serve(load: Load, number: int, may_exit: Any) -> None:
    """Half of the processes are async. Half of each kind wait for a busy thread."""
    logging.disable()  # Pools and guards log each connection that the restarts break.
    sender = async_sender if number % 2 else sync_sender
    with sender(load, wait_seconds=number // 2 % 2) as send:
        with ThreadPoolExecutor(load.threads) as clients:
            list(clients.map(lambda thread: _converse(load, send, thread), range(load.threads)))
        load.ledger.note("done", str(number))
        may_exit.wait()  # A server stays up, so a release that failed is still being retried.


def _converse(load: Load, send: Send, thread: int) -> None:
    def call(given: Any, request_id: str | None = None) -> list[Any]:
        for _ in range(_TRIES_MAX):
            hangs_up = random.random() < _DISCONNECT_SHARE
            try:
                chunks = send(given, config_of(thread), request_id, hangs_up)
            except (Refused, psycopg.OperationalError) as error:
                is_refusal = isinstance(error, NotAccepted) and error.__cause__ is None
                load.ledger.note("call", "refused" if is_refusal else "broken")
                time.sleep(_PAUSE_SECONDS)
                continue
            load.ledger.note("call", "disconnected" if chunks is None else "served")
            return chunks or []
        return []

    for turn in range(load.turns):
        order = f"{thread}/{turn}"
        for chunk in call({"order": order}, order):
            for question in chunk.get("__interrupt__", ()):
                call(Resume((question, "yes")))


@contextmanager
def sync_sender(load: Load, wait_seconds: float) -> Iterator[Send]:
    with ConnectionPool(load.dsn, **_POOL) as pool:
        guard = GUARDS[load.guard](pool, wait_seconds=wait_seconds)
        graph = build(guard, PostgresSaver(pool), load.ledger)

        def send(given: Any, config: Any, request_id: str | None, hangs_up: bool) -> Any:
            with closing(guard.stream(graph, given, config, request_id=request_id)) as stream:
                chunks = list(islice(stream, 1 if hangs_up else None))
            return None if hangs_up else chunks

        yield send


@contextmanager
def async_sender(load: Load, wait_seconds: float) -> Iterator[Send]:
    loop = asyncio.new_event_loop()
    threading.Thread(target=loop.run_forever, daemon=True).start()

    def run(work: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(work, loop).result()

    async def start() -> Any:
        pool = AsyncConnectionPool(load.dsn, **_POOL)
        await pool.open()
        guard = GUARDS[load.guard](pool, wait_seconds=wait_seconds)
        return pool, guard, build(guard, AsyncPostgresSaver(pool), load.ledger)

    async def send(given: Any, config: Any, request_id: str | None, hangs_up: bool) -> Any:
        # A cancel scope, since that is how Starlette ends the request of a closed tab.
        with anyio.move_on_after(random.uniform(0, _DISCONNECT_SECONDS_MAX) if hangs_up else None):
            stream = guard.astream(graph, given, config, request_id=request_id)
            return [chunk async for chunk in stream]
        return None

    pool, guard, graph = run(start())
    try:
        yield lambda *request: run(send(*request))
    finally:
        run(pool.close())
