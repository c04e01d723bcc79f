"""A worker's state, and its answer to each command of the driver."""

import asyncio
import gc
import inspect
import sys
import sysconfig
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from thawline.fuzz.errors import EngineError, UsageError
from thawline.fuzz.targets.importing import blamed_on
from thawline.fuzz.targets.savers import SHALLOW_CLASSES, STOCK_CLASSES
from thawline.fuzz.worker import clock, endings, plain, saver_gates, sql_gates, threads, world
from thawline.fuzz.worker.baton import BATON, current_call
from thawline.fuzz.worker.calls import Call, Hold, agate, gate, reports
from thawline.fuzz.worker.graph_gates import Watcher, watcher
from thawline.fuzz.worker.link import Link, in_transaction
from thawline.fuzz.worker.loops import Loop
from thawline.fuzz.worker.protocol import (
    Begin,
    Drive,
    Load,
    Order,
    Poll,
    Progress,
    Ready,
    Snapshot,
    Standing,
    World,
)
from thawline.fuzz.worker.reading import read
from thawline.fuzz.worker.rig import Parts, Rig
from thawline.fuzz.worker.scheduler import Scheduler, open_holds, timers_of
from thawline.models.moves import Disturbance, Gate

_ROW_LOCKS = ("transactionid", "tuple")
_RUNS_PER_COLLECTION = 20


class Host:
    def __init__(self, load: Load) -> None:
        self._link = Link(load.access, load.tag)
        self._clock = clock.WallClock()
        self._calls: dict[int, Call] = {}
        self._rigs: dict[bool, Rig] = {}
        self._retired: list[Rig] = []
        self._loop: Loop | None = None
        self._snapshot: Snapshot | None = None
        self._runs = 0
        self._begin: Begin
        sql_gates.install(self._link)
        for saver_class in (*STOCK_CLASSES, *SHALLOW_CLASSES):
            saver_gates.install(saver_class)
        known_modules = set(sys.modules)
        self._parts: Parts = self._do(False, lambda: Parts(load.target, load.access))
        modes = self._parts.savers.modes()
        with blamed_on(f"setting up --saver {load.target.saver} and --guard {load.target.guard}"):
            rig = self._rig(modes[0], load.create_tables)
        self.ready = Ready(
            sync=False in modes,
            async_=True in modes,
            stock_tables=self._parts.savers.is_stock,
            keeps_lineage=not isinstance(rig.saver, SHALLOW_CLASSES),
            libraries=_libraries(known_modules),
        )

    def drive(self, drive: Drive) -> Progress:
        self._see(drive.world)
        if drive.begin:
            self._begin_run(drive.begin)
        if drive.order:
            self._start(drive.call, drive.order)
        call = self._calls[drive.call]
        others = [other for other in self._calls.values() if other is not call]
        scheduler = Scheduler(drive, call, others, self._clock, self._link.backends)
        BATON.run(scheduler.step)
        if scheduler.reached and drive.then:
            self._disturb(call, scheduler.reached, drive.then)
        return self._progress(tuple(scheduler.passed), scheduler.reached is not None)

    def poll(self, poll: Poll) -> Progress:
        self._see(poll.world)
        if poll.passed_seconds:
            BATON.monotonic += poll.passed_seconds
            if self._link.time_out_idle_transactions():
                self._mark_disturbed()
        return self._progress()

    def _see(self, seen: World) -> None:
        self._clock.set(seen.now, seen.skew)
        self._link.connected = seen.connected
        self._link.blocked_elsewhere = seen.blocked
        world.surroundings.effects_run = set(seen.effects_run)

    def _begin_run(self, begin: Begin) -> None:
        self._begin = begin
        self._retire_cut_rigs()
        for rig in self._retired:
            with suppress(Exception):  # Its connections are broken.
                self._do(rig.use_async, rig.close)
        self._retired.clear()
        BATON.timers[:] = timers_of(None)
        self._runs += 1
        if self._runs % _RUNS_PER_COLLECTION == 0:
            gc.collect()  # Only here, so that no finaliser runs in the middle of a schedule.
        self._rig(begin.setup.use_async).build(begin.setup)
        clock.reseed(begin.seed)
        threads.restart_numbering()
        plain.hide_thread_id(begin.thread_id)
        world.surroundings.worker_name = begin.name

    def _retire_cut_rigs(self) -> None:
        if self._link.was_cut:
            self._link.was_cut = False
            self._retired += self._rigs.values()
            self._rigs.clear()

    def _rig(self, use_async: bool, create_tables: bool = False) -> Rig:
        if use_async not in self._rigs:
            rig = Rig(self._parts, use_async)
            self._do(use_async, lambda: rig.open(create_tables))
            self._rigs[use_async] = rig
        return self._rigs[use_async]

    def _start(self, number: int, order: Order) -> None:
        begin = self._begin
        self._retire_cut_rigs()
        rig = self._rig(begin.setup.use_async)
        rig.build(begin.setup)
        call = self._calls[number] = Call(number, begin.thread_id, gated=order.kind != "read")

        def enter() -> Any:
            current_call.set(call)
            if order.kind == "read":
                return read(rig, rig.config(begin), order)
            watcher.set(Watcher(call))
            world.guarding.set(rig.guarding)
            return rig.carry_out(order, begin)

        def work() -> Any:
            result = enter()
            gate("reply", "reply")
            return result

        async def awork() -> Any:
            task = asyncio.current_task()
            assert task is not None
            call.cancel = lambda: task.get_loop().call_soon_threadsafe(task.cancel)
            result = await enter()
            await agate("reply", "reply")
            return result

        def finish(result: Any, error: BaseException | None) -> None:
            if error is not None:
                reports.append(endings.raised(call, order, error))
            elif order.kind == "read":
                self._snapshot = result
            else:
                reports.append(endings.returned(call, order, result))
            call.replied = True

        self._launch(rig.use_async, awork if rig.use_async else work, finish)

    def _launch(
        self,
        use_async: bool,
        work: Callable[[], Any],
        finish: Callable[[Any, BaseException | None], None],
    ) -> None:
        def job() -> None:
            try:
                result = work()
            except BaseException as error:
                finish(None, error)
            else:
                finish(result, None)

        async def ajob() -> None:
            try:
                result = work()
                result = await result if inspect.isawaitable(result) else result
            except BaseException as error:
                finish(None, error)
            else:
                finish(result, None)

        if not use_async:
            BATON.spawn(job)
            return
        if self._loop is None:
            self._loop = Loop()
            BATON.spawn(self._loop.run_forever)
        asyncio.run_coroutine_threadsafe(ajob(), self._loop)

    def _do(self, use_async: bool, work: Callable[[], Any]) -> Any:
        """Do work that belongs to no call, and so meets no gate."""
        outcome: list[tuple[Any, BaseException | None]] = []
        self._launch(use_async, work, lambda result, error: outcome.append((result, error)))
        BATON.run(lambda: not outcome and _fire_next_timer())
        if not outcome:
            raise UsageError("setting up the target waits for something that never happens")
        result, error = outcome[0]
        if error is not None:
            raise error
        return result

    def _disturb(self, call: Call, hold: Hold, how: Disturbance) -> None:
        if how == "delay":
            hold.delayed = True
        elif how in ("fail", "fail-before", "fail-after"):
            hold.failure = how
        elif how == "partition":
            self._link.cut()
            self._mark_disturbed()
        elif how == "cancel":
            if call.cancel is None:
                raise EngineError("only an async call can be cancelled")
            call.disturbed = True
            call.cancel()
            BATON.run(lambda: False)

    def _mark_disturbed(self) -> None:
        for call in self._calls.values():
            call.disturbed = True

    def _progress(self, passed: tuple[Gate, ...] = (), reached: bool = False) -> Progress:
        for number, call in list(self._calls.items()):
            if call.replied and not call.holds and not call.lock_waits:
                call.ended = True
                del self._calls[number]
        happened, snapshot = tuple(reports), self._snapshot
        reports.clear()
        self._snapshot = None
        return Progress(
            now=self._clock.now,
            reports=happened,
            passed=passed,
            reached=reached,
            calls={number: self._standing(call) for number, call in self._calls.items()},
            blocked=frozenset(self._link.blocked_here),
            snapshot=snapshot,
        )

    def _standing(self, call: Call) -> Standing:
        locks = [self._link.backends.lock_awaited(name) for name in call.lock_waits]
        timers = timers_of(call)
        return Standing(
            can_move=None in locks
            or bool(open_holds(call, list(self._calls.values())))
            or any(timer.deadline <= BATON.monotonic for timer in timers),
            sleeps=bool(timers),
            in_transaction=in_transaction(call),
            waits_on_row=any(lock in _ROW_LOCKS for lock in locks),
        )


def _fire_next_timer() -> bool:
    timers = timers_of(None)
    if not timers:
        return False
    timer = min(timers, key=lambda timer: timer.deadline)
    BATON.monotonic = max(BATON.monotonic, timer.deadline)
    BATON.timers.remove(timer)
    timer.fire()
    return True


def _libraries(known: set[str]) -> tuple[str, ...]:
    installed = (sysconfig.get_path("purelib"), sysconfig.get_path("platlib"))
    return tuple(
        name
        for name, module in list(sys.modules.items())
        if name not in known
        and str(getattr(module, "__dict__", {}).get("__file__")).startswith(installed)
    )
