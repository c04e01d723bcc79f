"""Decides which gate of the driven call opens next."""

from dataclasses import replace

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.control import Drive
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.calls import Hold, LiveCall
from thawline.fuzz.worker.determinism import children
from thawline.fuzz.worker.determinism.baton import BATON, Timer
from thawline.fuzz.worker.determinism.clock import WallClock
from thawline.fuzz.worker.determinism.event_loop import (
    SOCKET_WAIT_SECONDS,
    has_open_sockets,
    wake_on_sockets,
)
from thawline.models.faults import DISTURBANCES
from thawline.models.gates import Gate, GateKind

# Left alone, a saver call that has begun goes on, and saves land before the graph moves on.
_URGENCY: dict[GateKind, int] = {"sql": 0, "saver": 1}

# While another call is held, a sleeper may be polling for it. It gets a few short naps, which
# leave the wall clock alone so that no lease expires unasked, and then counts as waiting.
_NAPS_MAX = 8
_NAP_SECONDS_MAX = 2.0
_SLEEPS_MAX = 500
_GLANCE_SECONDS = 0.2


class Scheduler:
    """Serves one `Drive`: opens the call's gates one at a time, until it ends, waits or arrives."""

    def __init__(
        self,
        drive: Drive,
        call: LiveCall,
        others: list[LiveCall],
        clock: WallClock,
        backends: Backends,
    ) -> None:
        self._drive = drive
        self._call = call
        self._calls = [call, *others]
        self._clock = clock
        self._backends = backends
        self._sleeps = 0
        self.narrates = False
        self.passed: list[Gate] = []
        self.reached: Hold | None = None

    def step(self) -> bool:
        """Let one thing go on. False once the call has ended, waits or is at the wanted gate."""
        call = self._call
        if self.reached:
            return False
        for name in list(call.lock_waits):
            if not self._backends.lock_awaited(name):
                call.lock_waits.pop(name).release()
                return True
        holds = open_holds(call, self._calls)
        if not holds:
            return not call.replied and (
                self._await_children() or self._hear_sockets() or self._sleep()
            )
        hold = holds[0] if len(holds) == 1 else min(holds, key=_rank)
        gate = hold.gate
        if self._drive.until in (gate.label, hold.number) and self._may_disturb(gate):
            self.reached = hold
            return False
        contested = gate.kind != "sql" and not hold.delayed and _has_rival(hold, holds)
        self.passed.append(replace(gate, contested=True) if contested else gate)
        for one in holds:
            one.overtaken = one.delayed
        if self.narrates and gate.kind in ("node", "effect", "model"):
            channel.narrate(gate.label)
        call.holds.remove(hold)
        self._clock.advance(self._clock.tick_seconds)
        hold.release()
        return True

    def _may_disturb(self, gate: Gate) -> bool:
        row = DISTURBANCES[self._drive.then or "freeze"]
        return row.fits(gate) and not (row.needs_async and self._call.cancel is None)

    def _await_children(self) -> bool:
        """While a child process of the call runs, the call's timers follow real time."""
        call, timers = self._call, timers_of(self._call)
        is_waiting = timers or (self._drive.patient and has_open_sockets())
        if call.lock_waits or not (is_waiting and children.running(call)):
            return False
        if not wake_on_sockets(0):
            children.really_sleep(children.POLL_SECONDS)
            for timer in timers:
                timer.deadline -= children.POLL_SECONDS
                if timer.deadline <= BATON.monotonic:
                    BATON.timers.remove(timer)
                    timer.fire()
        return True

    def _hear_sockets(self) -> bool:
        naps = any(t.deadline <= BATON.monotonic + _NAP_SECONDS_MAX for t in timers_of(self._call))
        is_sure = self._drive.patient and not naps and not self._call.lock_waits
        return wake_on_sockets(SOCKET_WAIT_SECONDS if is_sure else _GLANCE_SECONDS)

    def _sleep(self) -> bool:
        own = timers_of(self._call)
        if not own:
            return False
        timer = min(own, key=lambda timer: timer.deadline)
        seconds = max(0.0, timer.deadline - BATON.monotonic)
        self._sleeps += 1
        if self._drive.patient:
            if self._sleeps > _SLEEPS_MAX:
                return False
            self._clock.advance(seconds)
            self._backends.set_clock(self._clock.now)
        elif self._sleeps > _NAPS_MAX or seconds > _NAP_SECONDS_MAX:
            return False
        BATON.monotonic += seconds
        # Threads that belong to no call, such as a pool's, keep up with the clock.
        for due in [*(t for t in timers_of(None) if t.deadline <= BATON.monotonic), timer]:
            BATON.timers.remove(due)
            due.fire()
        return True


def _rank(hold: Hold) -> tuple[bool, int]:
    return hold.delayed, _URGENCY.get(hold.gate.kind, 2)


def _has_rival(hold: Hold, holds: list[Hold]) -> bool:
    # To let work go first that was only just delayed is not to have delayed it.
    return any(one is not hold and (one.overtaken or not one.delayed) for one in holds)


def open_holds(call: LiveCall, calls: list[LiveCall]) -> list[Hold]:
    """The holds of `call` that could go on: a task cannot while its loop's thread is held."""
    if all(hold.loop_strand is None for hold in call.holds):
        return call.holds[:]
    held = {
        hold.strand
        for other in calls
        for hold in (*other.holds, *other.lock_waits.values())
        if hold.strand
    }
    return [hold for hold in call.holds if hold.loop_strand not in held]


def timers_of(call: LiveCall | None) -> list[Timer]:
    BATON.timers[:] = [timer for timer in BATON.timers if not timer.is_cancelled()]
    return [timer for timer in BATON.timers if timer.call is call]
