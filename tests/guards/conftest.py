"""Stages races by hand: each `Worker` has its own connections, as a process would."""

import asyncio
import operator
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from typing import Annotated, TypedDict

import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver
from langgraph.graph import START, StateGraph
from psycopg_pool import AsyncConnectionPool, ConnectionPool

from thawline.guards import AdvisoryLock, Claim, Once, Resume

PATIENCE_SECONDS = 20
POOL = {"min_size": 1, "max_size": 12, "kwargs": {"autocommit": True}}


class Pause:
    """Holds the first thread that calls it once armed, until `release`."""

    def __init__(self):
        self._armed = threading.Semaphore(0)
        self._reached = threading.Event()
        self._released = threading.Event()

    def __call__(self):
        if self._armed.acquire(blocking=False):
            self._reached.set()
            assert self._released.wait(PATIENCE_SECONDS)

    def arm(self):
        self._armed.release()

    def wait(self):
        assert self._reached.wait(PATIENCE_SECONDS)

    def release(self):
        self._released.set()


class Worker:
    """One blocking interface to a sync or an async guard and its graph."""

    def __init__(self, stage, guard_class, build, shared_connection, **guard_options):
        self._stage = stage
        self.before_save = lambda method, config, *arguments: None
        self.config = {"configurable": {"thread_id": "it's %s; a thread"}}
        self.source = stage.connect(shared_connection)
        self.guard = guard_class(self.source, **guard_options)
        if guard_class is AdvisoryLock:
            self.saver = self._hooked_saver(stage.connect(shared_connection))
        else:
            self.saver = self.guard.wrap(self._hooked_saver(self.source))
        self.call(self.guard, "setup")
        self.graph = build(self)

    def call(self, target, method, *arguments, **options):
        if self._stage.is_async:
            return self._stage.run(getattr(target, f"a{method}")(*arguments, **options))
        return getattr(target, method)(*arguments, **options)

    def collect(self, target, method, *arguments, **options):
        if not self._stage.is_async:
            return list(getattr(target, method)(*arguments, **options))

        async def drain():
            return [item async for item in getattr(target, f"a{method}")(*arguments, **options)]

        return self._stage.run(drain())

    def invoke(self, given, config=None, **options):
        return self.call(self.guard, "invoke", self.graph, given, config or self.config, **options)

    def ask(self, given):
        """Invoke, and give the one question that the graph stops at."""
        (question,) = self.invoke(given)["__interrupt__"]
        return question

    def answer(self, question, value, **options):
        return self.invoke(Resume((question, value)), **options)

    def edit(self, values, as_node=None, config=None):
        config = config or self.config
        return self.call(self.guard, "update_state", self.graph, config, values, as_node)

    def before(self, node):
        """The config of the first checkpoint from which `node` was to run."""
        return next(each.config for each in reversed(self.history()) if node in each.next)

    def state(self):
        return self.call(self.graph, "get_state", self.config)

    def history(self):
        return self.collect(self.graph, "get_state_history", self.config)

    def _hooked_saver(self, source):
        worker = self

        class Hooked(PostgresSaver):
            def put(self, *arguments):
                worker.before_save("put", *arguments)
                return super().put(*arguments)

            def put_writes(self, config, writes, task_id, task_path=""):
                worker.before_save("put_writes", config, writes)
                return super().put_writes(config, writes, task_id, task_path)

        class AsyncHooked(AsyncPostgresSaver):
            async def aput(self, *arguments):
                await asyncio.to_thread(worker.before_save, "put", *arguments)
                return await super().aput(*arguments)

            async def aput_writes(self, config, writes, task_id, task_path=""):
                await asyncio.to_thread(worker.before_save, "put_writes", config, writes)
                return await super().aput_writes(config, writes, task_id, task_path)

        async def make():
            return AsyncHooked(source)

        return self._stage.run(make()) if self._stage.is_async else Hooked(source)


class World:
    def __init__(self, dsn, is_async, stack):
        self.dsn = dsn
        self.is_async = is_async
        self._stack = stack
        self._admin = stack.enter_context(psycopg.connect(dsn, autocommit=True))
        PostgresSaver(self._admin).setup()
        if is_async:
            self.loop = asyncio.new_event_loop()
            thread = threading.Thread(target=self.loop.run_forever, daemon=True)
            thread.start()
            stack.callback(self.loop.close)
            stack.callback(thread.join)
            stack.callback(self.loop.call_soon_threadsafe, self.loop.stop)
            self.loop.set_default_executor(ThreadPoolExecutor(16))
        self._threads = ThreadPoolExecutor(8)
        self._pauses = []
        self.pool_options = {}

    def run(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result(PATIENCE_SECONDS)

    def connect(self, single=False):
        async def aconnect():
            if single:
                return await psycopg.AsyncConnection.connect(self.dsn, autocommit=True)
            pool = AsyncConnectionPool(self.dsn, open=False, **POOL | self.pool_options)
            await pool.open()
            return pool

        if self.is_async:
            source = self.run(aconnect())
            self._stack.callback(lambda: self.run(source.close()))
        elif single:
            source = self._stack.enter_context(psycopg.connect(self.dsn, autocommit=True))
        else:
            pool = ConnectionPool(self.dsn, open=False, **POOL | self.pool_options)
            source = self._stack.enter_context(pool)
        return source

    def worker(self, guard_class, build, *, shared_connection=False, **guard_options):
        return Worker(self, guard_class, build, shared_connection, **guard_options)

    def pause(self):
        self._pauses.append(Pause())
        return self._pauses[-1]

    def start(self, function, *arguments, **options):
        return self._threads.submit(function, *arguments, **options)

    def freeze(self, pause, function, *arguments, **options):
        """Start a call, and return its future once it has reached `pause`."""
        pause.arm()
        future = self.start(function, *arguments, **options)
        pause.wait()
        return future

    def start_waiting(self, worker, function, *arguments, **options):
        """Start a call, and return its future once `worker`'s guard has found it must wait."""
        mode, waits = worker.guard._mode, threading.Event()
        sleep = mode.sleep
        mode.sleep = lambda seconds: waits.set() or sleep(seconds)
        future = self.start(function, *arguments, **options)
        assert waits.wait(PATIENCE_SECONDS)
        return future

    def dump(self):
        """All that the guards' tables hold, with bytes as text."""
        self.sql("SET bytea_output = 'escape'")
        tables = self.sql("SELECT tablename FROM pg_tables WHERE tablename LIKE 'thawline%'")
        return str([self.sql(f"SELECT row::text FROM {table} AS row") for (table,) in tables])

    def sql(self, statement, values=None):
        cursor = self._admin.execute(statement, values)
        return cursor.fetchall() if cursor.description else None

    def until(self, query):
        """The server announces nothing, so ask it until it says yes."""
        assert any(self.sql(query)[0][0] for _ in range(200_000))

    def expire_leases(self):
        self.sql("UPDATE thawline_leases SET expires_at = '-infinity'")

    def forks(self):
        return self.sql(
            "SELECT parent_checkpoint_id FROM checkpoints WHERE parent_checkpoint_id IS NOT NULL "
            "GROUP BY checkpoint_ns, parent_checkpoint_id HAVING count(*) > 1"
        )

    def thaw_all(self):
        for pause in self._pauses:
            pause.release()
        self._threads.shutdown()


def _staged(dsn, is_async):
    with ExitStack() as stack:
        stage = World(dsn, is_async, stack)
        yield stage
        stage.thaw_all()


@pytest.fixture(params=["sync", "async"])
def stage(dsn, request):
    yield from _staged(dsn, request.param == "async")


@pytest.fixture
def sync_stage(dsn):
    yield from _staged(dsn, is_async=False)


@pytest.fixture
def async_stage(dsn):
    yield from _staged(dsn, is_async=True)


@pytest.fixture
def chain():
    """Builds a graph of nodes in a row. Each gets the state and may return an entry for `log`."""

    class State(TypedDict):
        log: Annotated[list, operator.add]

    def logging(node):
        return node if hasattr(node, "invoke") else lambda state: {"log": [node(state)]}

    def build(*, parallel=False, **nodes):
        builder, previous = StateGraph(State), START
        for name, node in nodes.items():
            builder.add_node(name, logging(node)).add_edge(previous, name)
            previous = START if parallel else name
        return builder

    return build


class Bank:
    """Pays through `Claim` or `Once`. It honours idempotency keys, as `Once` requires."""

    def __init__(self, guard_class):
        self.guard_class = guard_class
        self.paid = []
        self._receipts = {}

    def pay(self, worker, order, **options):
        def perform():
            self.paid.append(order)
            return f"paid {order}"

        if self.guard_class is Claim:
            return worker.guard.run("pay", perform, **options)
        key = worker.guard.key("pay", **options)
        if key not in self._receipts:
            self._receipts[key] = perform()
        return self._receipts[key]


@pytest.fixture(params=[Claim, Once])
def bank(request):
    return Bank(request.param)
