"""The workers of one target. They serve run after run, since a new process is slow."""

import itertools
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import replace

import psycopg
import trio

from thawline.fuzz.driver.affinity import SharedCore
from thawline.fuzz.driver.processes import Worker, WorkerLost, Zygote
from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.protocol.control import Digest, Imported, Load, Ready
from thawline.fuzz.redis.server import RedisServer
from thawline.fuzz.sandbox.sandbox import Sandbox
from thawline.strategies.moves import WORKERS

_LOAD_SECONDS_MAX = 120.0

_worker_numbers = itertools.count()


class Pool:
    """Hands out a loaded worker by name, and replaces those that are killed."""

    def __init__(
        self,
        load: Load,
        zygote: Zygote,
        database: Database,
        nursery: trio.Nursery,
        sandbox: Sandbox | None,
        on_secrets: Callable[[Mapping[str, str]], None],
    ) -> None:
        self.ready: Ready
        self._first_load = load
        self.zygote = zygote
        self._database = database
        self._nursery = nursery
        self._workers: dict[str, Worker] = {}
        self._all: set[Worker] = set()
        self._template: Worker | None = None
        """A process that has imported the app, and forks the workers."""
        self._send_spare, self._spares = trio.open_memory_channel[Worker | Exception](8)
        self._spares_coming = 0
        self.load_seconds_max = _LOAD_SECONDS_MAX
        self.is_loading = False
        self._has_killed = False
        self.core = SharedCore(self._processes)
        self._on_secrets = on_secrets
        self.sandbox = sandbox
        self.redis: RedisServer | None = None
        self.writes_files = False
        """The app has changed a file, while it loaded or in a run."""
        self.locks_files = False
        self.remembers_files = False
        """A worker relies on files that an earlier run made, so each reset takes new workers."""
        self._loading_writes = False
        self._stopped_in_loads = 0
        self._libraries: tuple[str, ...] = ()
        self._used: set[str] = set()
        self._loaded_in_run: set[str] = set()

    async def start(self) -> None:
        """Only the first worker creates tables: concurrent calls of `setup()` fail."""
        self._workers["A"], self.ready = await self._load(create_tables=True)
        if self.sandbox:
            await self._load_missing()
            self.writes_files = self._loading_writes = self.sandbox.remember()
        if self.redis:
            self.redis.remember()

    async def reset_files(self) -> None:
        """Put the private files back, but for those that a worker made while it loaded."""
        if self.sandbox is None:
            return
        has_changed = self.sandbox.restore()
        self.writes_files |= has_changed
        stale = set(self._used) if has_changed and self.remembers_files else set()
        stale |= self._loaded_in_run if self._loading_writes else set()
        self._loaded_in_run.clear()
        await self.discard(stale)
        if self._loading_writes and await self._load_missing():
            self.sandbox.remember(only_new=True)
        elif self.ready.traits.is_service:  # What a lifespan does as it starts is no part of a run.
            await self._load_missing()

    async def _load_missing(self) -> bool:
        missing = [name for name in WORKERS if name not in self._workers]
        for name in missing:
            self._workers[name], _ = await self._load(create_tables=False)
        return bool(missing)

    async def get(self, name: str) -> Worker:
        self._used.add(name)
        if name not in self._workers:
            self._loaded_in_run.add(name)
            self._prepare_spare()
            spare = await self._spares.receive()
            self._spares_coming -= 1
            if isinstance(spare, Exception):
                raise spare
            self._workers[name] = spare
            self.core.take_in_new()
            # Where one worker was killed, more will be. But loading must not race a run.
            if self._has_killed and not (self.writes_files or self.ready.traits.is_service):
                self._prepare_spare()
        return self._workers[name]

    def stopped_connections(self) -> int:
        """Those that the kernel stopped, but for any that an import shrugged off."""
        return self.sandbox.stopped_connections() - self._stopped_in_loads if self.sandbox else 0

    def _digest(self) -> Digest:
        assert self.sandbox is not None
        return Digest(self.sandbox.digest(), self._database.digest())

    def _processes(self) -> list[int]:
        """Not the spare, which loads beside the others."""
        return [worker.pid for worker in self._workers.values()] + self._database.own_processes()

    def _prepare_spare(self) -> None:
        """Have a worker load in the background, for the next one that is needed."""
        if not self._spares_coming:
            self._spares_coming += 1
            self.is_loading = True
            self._nursery.start_soon(self._load_spare)

    async def kill(self, name: str) -> None:
        self._has_killed = True
        self._used.discard(name)
        await self._end(self._workers.pop(name))

    async def discard(self, names: Iterable[str]) -> None:
        for name in sorted(self._workers.keys() & set(names)):
            await self.kill(name)

    async def kill_all(self) -> None:
        for name in list(self._workers):
            await self.kill(name)

    async def renew(self) -> None:
        """Whatever ended one worker uninvited may have ended the others, and the spare."""
        await self.kill_all()
        await self._end_template()
        if self._spares_coming:
            spare = await self._spares.receive()
            self._spares_coming -= 1
            if isinstance(spare, Worker):
                await self._end(spare)

    async def close(self) -> None:
        self.core.release()
        self.zygote.warm(self._libraries)  # For the next target, if there is one.
        for worker in list(self._all):
            with suppress(psycopg.Error):  # A server that has died holds no connections.
                await self._end(worker)

    async def _end(self, worker: Worker) -> None:
        self._all.discard(worker)
        await worker.kill()
        self._database.backends.disconnect(worker.tag, self._first_load.access.pooled)

    async def _load_spare(self) -> None:
        try:
            with suppress(UsageError):  # The first worker loaded, so once is bad luck.
                return self._send_spare.send_nowait((await self._load(create_tables=False))[0])
            self._send_spare.send_nowait((await self._load(create_tables=False))[0])
        except Exception as error:
            self._send_spare.send_nowait(error)
        finally:
            self.is_loading = False

    async def _end_template(self) -> None:
        template, self._template = self._template, None
        if template:
            await self._end(template)

    async def _load(self, create_tables: bool) -> tuple[Worker, Ready]:
        stopped_before = self.stopped_connections()
        if self.writes_files:  # An import may read what a run has written.
            await self._end_template()
        worker, ready = await self._start_worker(create_tables)
        if isinstance(ready, Imported):
            self._template = worker
            worker, ready = await self._start_worker(create_tables)
        assert isinstance(ready, Ready)
        if create_tables:
            self._libraries = ready.libraries
        self._stopped_in_loads += self.stopped_connections() - stopped_before
        return worker, ready

    async def _start_worker(self, create_tables: bool) -> tuple[Worker, object]:
        tag = f"{self._first_load.tag}_w{next(_worker_numbers)}_"
        worker = await self._fork(tag)
        worker.on_secrets, worker.digest = self._on_secrets, self._digest
        self._all.add(worker)
        load = replace(
            self._first_load, tag=tag, create_tables=create_tables, may_be_template=create_tables
        )
        try:
            return worker, await worker.ask(load, self.load_seconds_max)
        except WorkerLost as lost:
            raise UsageError(f"the worker {lost} while it loads {load.target.app}") from None

    async def _fork(self, tag: str) -> Worker:
        if self._template:
            with suppress(WorkerLost):
                return await self._template.fork(tag)
            await self._end_template()
        self.zygote.warm(self._libraries)
        self._libraries = ()
        return await self.zygote.fork(tag, self.sandbox.confinement.view if self.sandbox else None)
