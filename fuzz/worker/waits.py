"""What ends a call's wait when it has no gate to pass: a child process, a socket or a timer."""

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.control import Drive
from thawline.fuzz.worker import stalls
from thawline.fuzz.worker.calls import Hold, LiveCall
from thawline.fuzz.worker.determinism import children, listeners, owners, timers
from thawline.fuzz.worker.determinism.baton import BATON, Timer
from thawline.fuzz.worker.determinism.clock import WallClock
from thawline.fuzz.worker.determinism.event_loop import (
    SOCKET_WAIT_SECONDS,
    has_open_sockets,
    wake_on_sockets,
)
from thawline.fuzz.worker.determinism.listeners import Listener
from thawline.fuzz.worker.determinism.timers import timers_of

# While another call is held, a sleeper may be polling for it. It gets a few short naps, which
# leave the wall clock alone so that no lease expires unasked, and then counts as waiting.
_NAPS_MAX = 8
_NAP_SECONDS_MAX = 2.0
_SLEEPS_MAX = 500
_QUIET_SLEEPS_MAX = 20_000
_GLANCE_SECONDS = 0.2


class Waits:
    """Lets time pass for the driven call during one `Drive`."""

    def __init__(self, drive: Drive, call: LiveCall, clock: WallClock, backends: Backends) -> None:
        self.is_idle = False
        """Only actors' timers have fired since the last effect or checkpoint."""
        self._drive = drive
        self._call = call
        self._clock = clock
        self._backends = backends
        self._sleeps = self._quiet_sleeps = 0
        self._quiet_seconds = 0.0

    @property
    def _has_actors(self) -> bool:
        return owners.driven is not None

    @property
    def _is_busy(self) -> bool:
        """Its caller, or a run of the graph, still waits for something."""
        return not self._call.replied or (self._has_actors and bool(self._call.graph_runs))

    def listeners(self) -> list[Listener]:
        return listeners.of(self._call) + listeners.of(None) * self._has_actors

    def note_work(self) -> None:
        self.is_idle, self._quiet_seconds = False, 0.0

    def step(self) -> bool:
        """False if there is nothing to wait for, or nothing that may be waited for now."""
        if not self._is_busy:
            return self._has_actors and self._sleep()
        owed = [one for one in listeners.of(self._call) if one.is_for_reply]
        return (
            self._await_children()
            or listeners.hear(owed, SOCKET_WAIT_SECONDS * self._drive.patient)
            or self._hear_sockets()
            or self._sleep()
            or (self._drive.alone and bool(owed or (children.running() and has_open_sockets())))
        )

    def sit_out(self, hold: Hold) -> None:
        """Let the next timer fire while the operation at `hold` does not answer."""
        assert hold.stall is not None
        timer = stalls.next_timer(
            hold.stall, timers_of(self._call) + timers_of(None) * self._has_actors
        )
        if timer is None:
            self._pass(max(0.0, hold.stall.ends_at - BATON.monotonic))
            stalls.end(self._call, hold)
        else:
            hold.stall.fired.append(timer)
            self.is_idle = True
            self.wake(timer)

    def wake(self, timer: Timer) -> None:
        self._pass(timers.seconds_left(timer))
        timers.fire(timer)

    def _await_children(self) -> bool:
        """While a child process of the call runs, the call's timers follow real time."""
        call, own = self._call, timers_of(self._call)
        is_waiting = own or (self._drive.patient and has_open_sockets())
        if call.lock_waits or not (is_waiting and children.running(call)):
            return False
        follow_real_time(own)
        return True

    def _hear_sockets(self) -> bool:
        naps = any(timers.seconds_left(one) <= _NAP_SECONDS_MAX for one in timers_of(self._call))
        is_sure = self._drive.patient and not naps and not self._call.lock_waits
        return wake_on_sockets(SOCKET_WAIT_SECONDS if is_sure else _GLANCE_SECONDS)

    def _sleep(self) -> bool:
        own = [timer for timer in timers_of(self._call) if not timer.of_actor]
        if self._has_actors:
            actors = [timer for timer in timers_of(self._call) if timer.of_actor] + timers_of(None)
        else:  # Threads that belong to no call, such as a pool's, only keep up with the clock.
            actors = []
        if own and self._may_sleep(timers.seconds_left(first := min(own, key=_deadline))):
            self._sleeps += 1
            # An actor that is due sooner may be what the call waits for.
            timer = min([first, *actors], key=_deadline)
            self._sleeps -= timer is not first
            self._pass(timers.seconds_left(timer))
        elif actors and self._is_quiet_in(timers.seconds_left(timer := min(actors, key=_deadline))):
            self._quiet_sleeps += 1
            self.is_idle = True
            self._pass_for_actors(timers.seconds_left(timer), actors)
        else:
            return False
        if not self._has_actors and self._call.gated:
            for due in [one for one in timers_of(None) if not timers.seconds_left(one)]:
                timers.fire(due)
        timers.fire(timer)
        self._quiet_sleeps += not self._is_busy
        return True

    def _may_sleep(self, seconds: float) -> bool:
        if not (self._is_busy or self._is_quiet_in(seconds)):
            return False
        if self._drive.patient:
            return self._sleeps < _SLEEPS_MAX or not self._is_busy
        return self._sleeps < _NAPS_MAX and seconds <= _NAP_SECONDS_MAX

    def _is_quiet_in(self, seconds: float) -> bool:
        """Whether that is still within the time for which background work is awaited."""
        has_time = self._quiet_seconds + seconds <= timers.QUIET_SECONDS
        return has_time and self._quiet_sleeps < _QUIET_SLEEPS_MAX

    def _pass(self, seconds: float) -> None:
        self._quiet_seconds += seconds
        BATON.monotonic += seconds
        if self._drive.patient:
            self._clock.advance(seconds)
            self._backends.set_clock(self._clock.now)

    def _pass_for_actors(self, seconds: float, actors: list[Timer]) -> None:
        """A poller may be at any point of its wait, so it can wake while no clock moves."""
        if self._drive.patient:
            return self._pass(seconds)
        self._quiet_seconds += seconds
        for timer in actors:
            timers.bring_forward(timer, seconds)
        return None


def follow_real_time(waiting: list[Timer]) -> None:
    """For a moment."""
    if not wake_on_sockets(0):
        children.really_sleep(children.POLL_SECONDS)
        for timer in waiting:
            timers.bring_forward(timer, children.POLL_SECONDS)
            if timer.deadline <= BATON.monotonic:
                timers.fire(timer)


def _deadline(timer: Timer) -> float:
    return timer.deadline
