"""How every run ends: lift the faults, thaw all, and finish the thread as one patient caller."""

from thawline.fuzz.driver.patient_caller import PatientCaller
from thawline.fuzz.driver.player import DEAD_CONNECTIONS_MAX, Player
from thawline.models.history import CallEnded, Stuck
from thawline.models.moves import Expire, Heal, Move, OtherThread, Skew, Thaw
from thawline.models.view import View

# An app may ask for ever, as a chat does. That is progress, so it is left unfinished in peace.
_CALLS_MAX = 24
_TRIES_MAX = 3
_WAKINGS_MAX = 12


class Ending:
    """Chooses the moves that finish one thread, once the schedule is used up."""

    def __init__(self, player: Player, caller: PatientCaller) -> None:
        self._player = player
        self._caller = caller
        self._thread = caller.callers.thread
        self._calls = 0
        self._wakings = 0
        self._tries = 0
        self._stood_at: object = None
        self._just_waited = False

    @property
    def is_routine(self) -> bool:
        """So far the same moves, made by anyone, would have been followed by the same ending."""
        return self._tries <= 1 and not self._wakings and self._calls < _CALLS_MAX // 2

    def next_move(self, view: View) -> Move | None:
        world = self._player.world
        if view.cut_workers:
            return Heal(view.cut_workers[0])
        if view.busy_workers:
            return self._release(view)
        if skewed := sorted(worker for worker, seconds in world.skews.items() if seconds):
            return Skew(skewed[0], 0)
        read, call = self._caller.callers.last_read, self._caller.next_call(view.next_call, "A")
        if call is None or self._calls >= _CALLS_MAX:
            return None
        standing = (read.checkpoint, read.pending, read.values, read.next)
        if standing != self._stood_at:
            self._stood_at, self._tries = standing, 0
        if self._tries >= _TRIES_MAX + DEAD_CONNECTIONS_MAX * world.has_dead_connections:
            cause = "a new input is not served" if read.finished else "calls change nothing"
            return self._give_up(cause, self._last_ending())
        if 0 < self._tries < _TRIES_MAX and not self._just_waited:
            self._just_waited, self._wakings = True, self._wakings + 1
            return Expire()  # A dead caller's lease may be in the way.
        self._just_waited = False
        self._tries += 1
        self._calls += 1
        return OtherThread(call.call, call.worker) if self._thread else call

    def _release(self, view: View) -> Move | None:
        if view.thawable:
            return Thaw(view.thawable[0])
        self._wakings += 1
        standings = {n: f.standing for n, f in self._player.world.in_flight.items() if f.standing}
        if self._wakings > _WAKINGS_MAX:
            return self._give_up("calls wait for ever", f"calls {sorted(standings)}")
        movable = [number for number, standing in standings.items() if standing.can_move]
        sleepers = [number for number, standing in standings.items() if standing.sleeps]
        if candidates := movable or sleepers:
            return Thaw(candidates[self._wakings % len(candidates)])
        return Expire()

    def _last_ending(self) -> str:
        events = self._player.world.recorder.events_of(self._thread)
        ended = next(event for event in reversed(events) if isinstance(event, CallEnded))
        return f"{ended.error}: {ended.message}" if ended.error else "each call reports success"

    def _give_up(self, cause: str, detail: str) -> Move | None:
        self._player.world.recorder.record(Stuck(cause, detail, self._thread))
        return None
