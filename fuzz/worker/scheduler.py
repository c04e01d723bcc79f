"""Decides which gate of the driven call opens next."""

from dataclasses import replace

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.protocol.control import Drive
from thawline.fuzz.worker import channel
from thawline.fuzz.worker.calls import Hold, LiveCall, reports
from thawline.fuzz.worker.determinism import listeners, owners
from thawline.fuzz.worker.determinism.baton import BATON
from thawline.fuzz.worker.determinism.clock import WallClock, last_id_made
from thawline.fuzz.worker.determinism.timers import timers_of
from thawline.fuzz.worker.waits import Waits
from thawline.models.faults import DISTURBANCES
from thawline.models.gates import STATEMENT_KINDS, Gate, GateKind
from thawline.models.history import Passed, WentOn

# Left alone, a saver call that has begun goes on, and saves land before the graph moves on.
_URGENCY: dict[GateKind, int] = {**dict.fromkeys(STATEMENT_KINDS, 0), "saver": 1, "assignment": -1}
_NAPS_OF_A_BRANCH_MAX = 100
_POLLS_LISTED = 3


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
        self._waits = Waits(drive, call, clock, backends)
        self._has_news = True
        """A server may have something for a listener."""
        self._naps = 0
        self._last_id = last_id_made()
        self.narrates = False
        self.passed: list[Gate] = []
        self.reached: Hold | None = None

    def step(self) -> bool:
        """Let one thing go on. False once the call has ended, waits or is at the wanted gate."""
        call = self._call
        if self._last_id != (last_id := last_id_made()):
            self._last_id = last_id
            self.passed[-1:] = [replace(one, makes_id=True) for one in self.passed[-1:]]
        if self.reached:
            return False
        for name in list(call.lock_waits):
            if not self._backends.lock_awaited(name):
                call.lock_waits.pop(name).release()
                return True
        # Before the next gate, so that a job is taken while the call that queued it is driven.
        if self._has_news and listeners.hear(self._waits.listeners()):
            return True
        self._has_news = False
        holds = open_holds(call, self._calls)
        if not holds:
            return self._waits.step()
        hold = holds[0] if len(holds) == 1 else min(holds, key=self._rank)
        if hold.stall:
            self._waits.sit_out(hold)
            return True
        if self._drive.branch_order and self._wake_earlier_branch(hold):
            return True
        gate = hold.gate
        if self._drive.until in (gate.label, hold.number) and self._may_disturb(gate):
            self.reached = hold
            self._report(hold, is_passed=False)
            return False
        self._report(hold, is_passed=True)
        contested = not hold.delayed and _has_rival(hold, holds)
        # A poller sends the same statement for as long as the call waits for quiet.
        if not (self._waits.is_idle and gate.is_statement and gate.occurrence > _POLLS_LISTED):
            self.passed.append(replace(gate, contested=True) if contested else gate)
        for one in holds:
            one.overtaken = one.delayed
        if self.narrates and gate.kind in ("node", "effect", "model"):
            channel.narrate(gate.label)
        if gate.writes and not gate.is_statement:
            self._waits.note_work()
        self._has_news = gate.writes and gate.is_statement and not gate.within
        call.holds.remove(hold)
        if gate.kind != "assignment":
            self._clock.tick()
        hold.release()
        return True

    def is_wanted(self, point: Gate) -> bool:
        """Whether to hold a thread at this assignment. If not, it counts as passed."""
        if point.label == self._drive.until and not self.reached:
            return True
        is_contested = bool(self._call.holds) or BATON.others_are_ready
        self.passed += [replace(point, contested=is_contested)] * (not self.reached)
        return False

    def _rank(self, hold: Hold) -> tuple[bool, bool, int, int]:
        return bool(hold.stall), hold.delayed, self._turn_of(hold), _URGENCY.get(hold.gate.kind, 2)

    def _turn_of(self, hold: Hold) -> int:
        order = self._drive.branch_order
        if hold.gate.kind in ("node", "model", "effect"):
            # A branch must not get as far as a lock before the earlier ones have had their turn.
            own = f"{hold.gate.task} ", f"{hold.gate.task}/"
            return next((at for at, one in enumerate(order) if f"{one} ".startswith(own)), -1)
        return order.index(hold.branch) if hold.branch in order else -1

    def _wake_earlier_branch(self, hold: Hold) -> bool:
        """One that sleeps between a read and a write has not had all of its turn."""
        earlier = self._drive.branch_order[: max(self._turn_of(hold), 0)]
        naps = [
            one for one in timers_of(self._call) if one.kind == "sleep" and one.branch in earlier
        ]
        if not naps or self._naps == _NAPS_OF_A_BRANCH_MAX:
            return False
        self._naps += 1
        self._waits.wake(min(naps, key=lambda timer: timer.deadline))
        return True

    def _report(self, hold: Hold, is_passed: bool) -> None:
        """What the story of a user's app tells of its own statements and background work."""
        call, gate = self._call, hold.gate
        if owners.driven is None or gate.within:
            return
        if gate.is_statement:
            if is_passed and (hold.branch or gate.occurrence <= _POLLS_LISTED):
                reports.append(Passed(call.id, gate, hold.branch))
        elif call.replied and not call.told_of_going_on:
            call.told_of_going_on = True
            reports.append(WentOn(call.id))

    def _may_disturb(self, gate: Gate) -> bool:
        row = DISTURBANCES[self._drive.then or "freeze"]
        return row.fits(gate) and not (row.needs_async and self._call.cancel is None)


def _has_rival(hold: Hold, holds: list[Hold]) -> bool:
    if hold.gate.is_statement:  # Only a task's own, and only for the sake of a parallel task.
        holds = [
            one
            for one in holds
            if hold.branch and not (one.gate.kind == "saver" or one.gate.within)
        ]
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
