"""Owns Postgres and the workers in trio, for code in a plain thread, such as Hypothesis."""

import copy
import math
import os
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    ExitStack,
    asynccontextmanager,
    contextmanager,
)
from typing import Any, TypeVar, cast

import psycopg
import trio

from thawline.fuzz.config import javascript
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.secrets import in_environment
from thawline.fuzz.config.target import Target, is_users
from thawline.fuzz.driver.pool import Pool
from thawline.fuzz.driver.processes import Zygote, open_zygote
from thawline.fuzz.driver.runner import Runner
from thawline.fuzz.driver.thread_ids import ThreadIds
from thawline.fuzz.errors import InternalError, SandboxLost, UsageError, ZygoteLost
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.postgres.server import (
    NO_OWN_DATABASE,
    Scratch,
    can_change_other_tables,
    pgbouncer,
    scratch_database,
)
from thawline.fuzz.protocol.control import EPOCH, Access, HostKind, Load
from thawline.fuzz.redis.server import redis_server
from thawline.fuzz.sandbox.sandbox import open_sandbox
from thawline.fuzz.signals import stop_signals
from thawline.fuzz.temporary import blaming_a_full_folder, check_room
from thawline.fuzz.withholding import Secrets

Result = TypeVar("Result")

_RECOVERIES_PER_CALL_MAX = 2
_SERVER_RETURN_SECONDS_MAX = 60


class Stopped(KeyboardInterrupt):
    """Time ran out, or a signal came. Hypothesis takes any other kind of error for a failure."""


class _PostgresLost(InternalError):
    pass


class Testbed:
    """One Postgres and one parent of workers, on which any number of targets can run in turn."""

    def __init__(
        self, scratch: Scratch, zygote: Zygote, nursery: trio.Nursery, dsn: str | None = None
    ) -> None:
        self.deadline = math.inf
        """On the clock of `time.monotonic`."""
        self.interrupted = False
        self.secrets = Secrets(in_environment({**os.environ, "dsn": dsn or ""}))
        self._scratch = scratch
        self._zygote = zygote
        self._nursery = nursery
        self._token = trio.lowlevel.current_trio_token()
        self._scope = trio.CancelScope()
        self._dsn = dsn
        self._replacements = ExitStack()
        self._recoverable: tuple[Runner, Callable[[], None]] | None = None
        self._recoveries: list[str] = []

    def serve(self, work: Callable[["Testbed"], Result]) -> Result:
        with self._replacements, self.secrets.out_of_errors():
            return work(self)

    def without_secrets(
        self, work: Callable[[Callable[[Any], None]], Result], emit: Callable[[Any], None]
    ) -> Result:
        """Do `work`. Its events, its result and its errors all leave here, without secrets."""
        before = self.secrets
        self.secrets = secrets = copy.deepcopy(before)
        try:
            with secrets.out_of_errors():
                return secrets.withhold(work(lambda event: emit(secrets.withhold(event))))
        finally:
            self.secrets = before

    def call(self, work: Callable[[], Awaitable[Result]]) -> Result:
        """Do `work` in trio. Raises `Stopped` at the deadline or on a signal.

        If Postgres dies under a graph's runner, both start afresh and `work` is done again.
        """
        for _ in range(_RECOVERIES_PER_CALL_MAX):
            try:
                return self._call(work)
            except (InternalError, UsageError) as error:
                check_room()
                if self._recoverable is None:
                    raise
                runner, revive = self._recoverable
                if not (cause := _what_died(runner, error)):
                    raise
            revive()
            self._recoveries.append(cause)
        return self._call(work)

    def take_recoveries(self) -> list[str]:
        """What has died uninvited since the last time."""
        recoveries, self._recoveries = self._recoveries, []
        return recoveries

    def _call(self, work: Callable[[], Awaitable[Result]]) -> Result:
        return trio.from_thread.run(self._bounded, work, trio_token=self._token)

    async def _bounded(self, work: Callable[[], Awaitable[Result]]) -> Result:
        self.check()
        try:
            with trio.move_on_after(max(0, self.deadline - time.monotonic())) as self._scope:
                result = await work()
                check_room()  # What an app or Postgres does without room is no evidence.
                return result
        except psycopg.Error as error:
            raise _PostgresLost(f"lost Postgres: {' '.join(str(error).split())}") from None
        raise Stopped

    def check(self) -> None:
        if self.interrupted or time.monotonic() >= self.deadline:
            raise Stopped

    def interrupt(self) -> None:
        self.interrupted = True
        self._scope.cancel()

    @contextmanager
    def grace(self, seconds: float) -> Iterator[None]:
        """After `Stopped`, allow a little more work. Another signal ends that too."""
        interrupted, self.interrupted = self.interrupted, False
        self.deadline = time.monotonic() + seconds
        try:
            yield
        finally:
            self.interrupted |= interrupted

    def take_output(self) -> str:
        return self._zygote.take_output()

    @contextmanager
    def runner(self, plan: Plan, host: HostKind = "graph") -> Iterator[Runner]:
        """Start the target's workers on an emptied database. One runner at a time."""
        with ExitStack() as held:

            def start() -> Runner:
                return held.enter_context(self._hold(self._open_runner(plan, host)))

            def revive() -> None:
                held.close()
                self._replace_servers()
                fresh = start()
                runner.pool, runner.database = fresh.pool, fresh.database

            runner = start()
            # Only a graph's runs are known to start from nothing, and so to be safe to repeat.
            self._recoverable = (runner, revive) if host == "graph" else None
            try:
                yield runner
            finally:
                self._recoverable = None

    def _replace_servers(self) -> None:
        self._replacements.close()
        keep = self._replacements.enter_context
        self._zygote = keep(self._hold(open_zygote()))
        give_up_at = time.monotonic() + _SERVER_RETURN_SECONDS_MAX
        while True:
            try:
                self._scratch = keep(self._hold(scratch_database(self._dsn)))
                return
            except UsageError as error:  # The user's own server may be restarting.
                if time.monotonic() > give_up_at:
                    raise InternalError(f"lost Postgres: {error}") from None
                time.sleep(0.5)

    @contextmanager
    def _hold(self, resource: AbstractAsyncContextManager[Result]) -> Iterator[Result]:
        done, closed = trio.Event(), trio.Event()

        async def hold(task_status: trio.TaskStatus[Result]) -> None:
            try:
                async with resource as value:
                    task_status.started(value)
                    await done.wait()
            finally:
                closed.set()

        async def close() -> None:
            done.set()
            await closed.wait()

        with _ungrouped():
            value = self._call(lambda: self._nursery.start(hold))
        try:
            yield cast(Result, value)
        finally:
            trio.from_thread.run(close, trio_token=self._token)

    @asynccontextmanager
    async def _open_runner(self, plan: Plan, host: HostKind) -> AsyncIterator[Runner]:
        scratch, target, hang_seconds = self._scratch, plan.target, plan.hang_seconds
        if host == "graph" and javascript.is_javascript(target.app):
            javascript.require_supported(plan)
        if scratch.schema:
            _check_schema_is_enough(target, scratch)
        async with AsyncExitStack() as stack:
            pooler = await stack.enter_async_context(pgbouncer(scratch)) if plan.pgbouncer else None
            database = Database(scratch, pooler)
            stack.callback(database.close)
            database.clear(EPOCH)
            is_shared = scratch.schema is not None
            redis = await stack.enter_async_context(redis_server()) if target.wants_redis else None
            folder, socket = self._zygote.folder, redis.path if redis else None
            access = Access(pooler or scratch.dsn, scratch.dsn, folder, is_shared, socket)
            sandbox = confinement = None
            if host == "graph" and is_users(target.app):
                sandbox = stack.enter_context(open_sandbox(target, access, scratch))
                access, confinement = sandbox.access, sandbox.confinement
            nursery = await stack.enter_async_context(trio.open_nursery())
            load = Load(target, access, scratch.name, True, host, confinement, plan.reopens_saver)
            pool = Pool(
                load,
                self._zygote,
                database,
                nursery,
                sandbox,
                self.secrets.add,
            )
            stack.push_async_callback(pool.close)
            stack.callback(nursery.cancel_scope.cancel)
            pool.load_seconds_max = max(pool.load_seconds_max, hang_seconds or 0)
            pool.redis = redis
            await pool.start()
            database.remember()
            yield Runner(pool, database, ThreadIds(scratch.name, target), hang_seconds)


def _check_schema_is_enough(target: Target, scratch: Scratch) -> None:
    if any("{dsn}" in value for value in target.env.values()):
        raise UsageError(f"--env hands the app {{dsn}}, so {NO_OWN_DATABASE}")
    if any(":" in name for name in (target.saver, target.guard)) and can_change_other_tables(
        scratch
    ):
        raise UsageError(f"a saver or guard of your own sends its own SQL, so {NO_OWN_DATABASE}")


def _what_died(runner: Runner, error: Exception) -> str | None:
    if isinstance(error, ZygoteLost):
        return "the workers' parent process died uninvited"
    if isinstance(error, SandboxLost):
        return "the sandbox died uninvited"
    try:
        runner.database.check()
    except psycopg.Error:
        return "Postgres died uninvited"
    return "a connection to Postgres was cut" if isinstance(error, _PostgresLost) else None


@contextmanager
def _ungrouped() -> Iterator[None]:
    """A nursery wraps even a single error in a group, which callers should not have to know."""
    try:
        yield
    except BaseExceptionGroup as group:
        error: Any = group
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        raise error from None


def in_testbed(dsn: str | None, work: Callable[[Testbed], Result]) -> Result:
    """Run `work` in a thread. Raises `Stopped` if a signal comes before it starts."""
    testbeds: list[Testbed] = []

    async def watch_signals(starting: trio.CancelScope, task_status: trio.TaskStatus[None]) -> None:
        with trio.open_signal_receiver(*stop_signals()) as signals:
            task_status.started()
            async for _ in signals:
                testbeds[0].interrupt() if testbeds else starting.cancel()

    async def main() -> Result:
        async with trio.open_nursery() as watcher:
            starting = trio.CancelScope()
            if threading.current_thread() is threading.main_thread():
                await watcher.start(watch_signals, starting)
            try:
                with starting:
                    # The zygote imports LangGraph while Postgres starts.
                    async with (
                        open_zygote() as zygote,
                        scratch_database(dsn) as scratch,
                        trio.open_nursery() as nursery,
                    ):
                        testbeds.append(Testbed(scratch, zygote, nursery, dsn))
                        return await trio.to_thread.run_sync(testbeds[0].serve, work)
            finally:
                watcher.cancel_scope.cancel()
        raise Stopped

    with blaming_a_full_folder(), _ungrouped():
        return trio.run(main)
