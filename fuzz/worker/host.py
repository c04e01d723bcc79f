"""A worker's state, and its answer to each command of the driver."""

import asyncio
import gc
import inspect
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, cast

import anyio

from thawline.fuzz.errors import UsageError
from thawline.fuzz.protocol.control import (
    Begin,
    Drive,
    Load,
    Poll,
    Progress,
    Ready,
    Standing,
    Surroundings,
)
from thawline.fuzz.protocol.graph import Snapshot
from thawline.fuzz.worker import to_json
from thawline.fuzz.worker.actions import ACTIONS
from thawline.fuzz.worker.calls import LiveCall, agate, gate, in_flight, reports
from thawline.fuzz.worker.determinism import children, clock, listeners, owners, timers
from thawline.fuzz.worker.determinism.baton import BATON
from thawline.fuzz.worker.determinism.event_loop import (
    SOCKET_WAIT_SECONDS,
    Loop,
    has_open_sockets,
    wake_on_sockets,
)
from thawline.fuzz.worker.determinism.timers import timers_of
from thawline.fuzz.worker.gates import assignments, doors, effects
from thawline.fuzz.worker.gates.connections import Link
from thawline.fuzz.worker.importing import is_installed
from thawline.fuzz.worker.scheduler import Scheduler, open_holds
from thawline.fuzz.worker.waits import follow_real_time
from thawline.models.gates import Gate

_REPLY = Gate("reply")
_ROW_LOCKS = ("transactionid", "tuple")
_RUNS_PER_COLLECTION = 4
_RUNS_PER_FULL_COLLECTION = 400
_SETUP_TIMERS_MAX = 10_000
# The zygote does not refuse connections, so it never imports what might be the user's own.
_SAFE_TO_WARM = re.compile(
    r"(langchain(_core|_openai|_anthropic|_google_genai)?|langgraph|langsmith|deepagents|openai"
    r"|anthropic|google\.genai|pydantic|fastapi|starlette|anyio|httpx\d?|sqlalchemy|numpy)(\.|$)"
)

Finish = Callable[[Any, BaseException | None], None]
"""Hears what some work returned, or what it raised."""


class Host:
    """Schedules calls. A subclass says what they do, and `Load.host` names it."""

    ready: Ready
    has_actors = False
    """Whether work outside a call has gates. Only in a user's app has it."""

    def __init__(self, load: Load) -> None:
        self.link = Link(load.access, load.tag, on_cut=self._mark_disturbed)
        self.begin: Begin
        self.snapshot: Snapshot | None = None
        self._clock = clock.WallClock()
        self._calls = in_flight
        self._loop: Loop | None = None
        self._runs = 0
        self._modules_before = set(sys.modules)
        doors.install(self.link, self._clock)

    def prepare(self, begin: Begin) -> None:
        """Get ready for a new run."""
        raise NotImplementedError

    def start(self, number: int, order: Any) -> None:
        """Start the call that `order` describes, with `launch_call`."""
        raise NotImplementedError

    def drive(self, drive: Drive) -> Progress:
        self._see(drive.surroundings)
        if drive.begin:
            self._begin_run(drive.begin)
        if drive.order:
            self.start(drive.call, drive.order)
        call = self._calls[drive.call]
        others = [other for other in self._calls.values() if other is not call]
        scheduler = Scheduler(drive, call, others, self._clock, self.link.backends)
        scheduler.narrates = self.begin.narrates
        assignments.is_wanted = scheduler.is_wanted
        is_first = call.thread_id == self.begin.thread_id
        to_json.hide_thread_ids(
            call.thread_id, self.begin.other_thread_id if is_first else self.begin.thread_id
        )
        owners.driven = call if self.has_actors and call.gated else None
        BATON.run(scheduler.step)
        assignments.is_wanted = lambda point: False
        call.lingers = owners.driven is call and self._lingers(call, drive)
        if (hold := scheduler.reached) and drive.then:
            ACTIONS[drive.then](call, hold, self.link)
            call.met_error |= bool(hold.error_before or hold.error_after)
        owners.driven = None
        return self._progress(tuple(scheduler.passed), hold.gate if hold else None)

    def _lingers(self, call: LiveCall, drive: Drive) -> bool:
        if call.graph_runs:
            return not drive.alone
        own = [timer for timer in timers_of(call) if not timer.of_actor]
        sleeps = any(timers.seconds_left(timer) <= timers.QUIET_SECONDS for timer in own)
        # Its job may be in a queue whose consumer is held with another call.
        is_queued = call.on_end is not None and not call.has_run_graph
        is_queued &= any(other.went_on for other in self._calls.values() if other is not call)
        return not drive.patient and (sleeps or is_queued or bool(listeners.of(call)))

    def poll(self, poll: Poll) -> Progress:
        self._see(poll.surroundings)
        if poll.begin:
            self._begin_run(poll.begin)
        if poll.passed_seconds:
            BATON.monotonic += poll.passed_seconds
            self.link.time_out_idle_transactions()
        return self._progress()

    def _see(self, seen: Surroundings) -> None:
        self._clock.set(seen.now, seen.skew)
        self.link.connected = seen.connected
        self.link.blocked_elsewhere = seen.blocked
        effects.settings.effects_run = set(seen.effects_run)

    def _begin_run(self, begin: Begin) -> None:
        self.begin = begin
        self._clock.tick_seconds, self._clock.ticked_seconds = begin.tick_seconds, 0.0
        timers.begin_run(self.has_actors)
        self._runs += 1
        if self._runs % _RUNS_PER_COLLECTION == 0:
            # Only here, so that no finaliser runs in the middle of a schedule.
            gc.collect(0 if self._runs % _RUNS_PER_FULL_COLLECTION else 2)
        self.prepare(begin)
        clock.reseed(begin.seed, begin.setup.variation)
        BATON.current_branch = _current_branch if begin.setup.branch_orders else str
        effects.settings.worker_name = begin.name

    def launch_call(
        self, call: LiveCall, use_async: bool, body: Callable[[], Any], finish: Finish
    ) -> None:
        """Run `body` as `call`. With `use_async` it gives something to await."""
        self._calls[call.id] = call

        def work() -> Any:
            owners.current_owner.set(call)
            result = body()
            gate(_REPLY)
            return result

        async def awork() -> Any:
            owners.current_owner.set(call)
            task = asyncio.current_task()
            assert task is not None
            loop = call.loop = cast(Loop, task.get_loop())
            call.cancel = lambda: loop.call_soon_threadsafe(task.cancel)
            with anyio.CancelScope() as scope:
                call.cancel_scope = lambda: loop.cancel_scope(scope)
                result = await body()
                await agate(_REPLY)
                return result
            raise asyncio.CancelledError

        def reply(result: Any, error: BaseException | None) -> None:
            finish(result, error)
            call.replied = True

        self._launch(use_async, awork if use_async else work, reply)

    def adopt_call(self, call: LiveCall) -> None:
        """One that has no work of its own, for actors to work for."""
        call.replied = call.told_of_going_on = True
        self._calls[call.id] = call

    def libraries(self) -> tuple[str, ...]:
        """The modules of well-known libraries that this worker imported after it was forked."""
        return tuple(
            name
            for name in list(sys.modules)
            if name not in self._modules_before and _SAFE_TO_WARM.match(name) and is_installed(name)
        )

    def _launch(
        self,
        use_async: bool,
        work: Callable[[], Any],
        finish: Finish,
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
            BATON.spawn(self._loop.run_for_good)
        asyncio.run_coroutine_threadsafe(ajob(), self._loop)

    def do(self, use_async: bool, work: Callable[[], Any]) -> Any:
        """Do work that belongs to no call, and so meets no gate."""
        outcome: list[tuple[Any, BaseException | None]] = []
        self._launch(use_async, work, lambda result, error: outcome.append((result, error)))
        patience = iter(range(_SETUP_TIMERS_MAX, 0, -1))
        BATON.run(lambda: not outcome and _await_the_world(patience))
        if not outcome:
            raise UsageError("setting up the target waits for something that never happens")
        result, error = outcome[0]
        if error is not None:
            raise error
        return result

    def _mark_disturbed(self) -> None:
        for call in self._calls.values():
            call.disturbed = True

    def _progress(self, passed: tuple[Gate, ...] = (), reached: Gate | None = None) -> Progress:
        for number, call in list(self._calls.items()):
            if call.replied and not (call.holds or call.lock_waits or call.lingers):
                if call.on_end:
                    call.on_end()
                call.ended = True
                del self._calls[number]
        happened, snapshot = tuple(reports), self.snapshot
        reports.clear()
        self.snapshot = None
        return Progress(
            reports=happened,
            passed=passed,
            calls={number: self._standing(call) for number, call in self._calls.items()},
            snapshot=snapshot,
            now=self._clock.now,
            reached=reached,
            blocked=frozenset(self.link.blocked_here),
            has_actors=self.has_actors and _actors_wait(),
        )

    def _standing(self, call: LiveCall) -> Standing:
        locks = [self.link.backends.lock_awaited(name) for name in call.lock_waits]
        own = [timer for timer in timers_of(call) if not timer.of_actor]
        listening = listeners.of(call)
        return Standing(
            can_move=None in locks
            or bool(open_holds(call, list(self._calls.values())))
            or any(timer.deadline <= BATON.monotonic for timer in own)
            or any(listener.is_ready() for listener in listening),
            sleeps=bool(timers_of(call) or listening) or call.lingers or has_open_sockets(),
            in_transaction=any(session.status() != "idle" for session in call.sessions),
            waits_on_row=any(lock in _ROW_LOCKS for lock in locks),
        )


def _current_branch() -> str:
    return call.branch() if (call := owners.own_call()) else ""


def _actors_wait() -> bool:
    polls = any(timers.seconds_left(timer) <= timers.QUIET_SECONDS for timer in timers_of(None))
    return polls or bool(listeners.of(None))


def _await_the_world(patience: Iterator[int]) -> bool:
    waiting, owed = timers_of(None), [one for one in listeners.of(None) if one.is_for_reply]
    if children.running():  # Such as an MCP server, which takes real time to start.
        follow_real_time(waiting)
        return True
    if not next(patience, 0):
        return False
    if wake_on_sockets(SOCKET_WAIT_SECONDS) or listeners.hear(owed, SOCKET_WAIT_SECONDS):
        return True
    if not waiting:
        return listeners.hear(listeners.of(None)) or bool(owed)
    timer = min(waiting, key=lambda timer: timer.deadline)
    BATON.monotonic = max(BATON.monotonic, timer.deadline)
    timers.fire(timer)
    return True
