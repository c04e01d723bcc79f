"""An operation that does not answer, while its worker's timers run."""

from thawline.fuzz.worker.calls import Hold, LiveCall, NoReply, Stall, reports
from thawline.fuzz.worker.determinism.baton import BATON, Timer
from thawline.fuzz.worker.determinism.timers import timers_of
from thawline.models.history import Outlasted

_SECONDS = 330.0
"""Longer than the guards' lease, so that it lapses unless it is renewed."""
_TIMEOUT_SECONDS_MAX = 3600.0
_TIMERS_MAX = 2000


def begin(call: LiveCall, hold: Hold) -> None:
    """It lasts past each timeout that is set by now, unless the HTTP client gives up first."""
    now = BATON.monotonic
    left = [timer.deadline - now + 1 for timer in timers_of(call)]
    seconds = max([_SECONDS, *(one for one in left if one <= _TIMEOUT_SECONDS_MAX + 1)])
    if hold.client_timeout is not None and hold.client_timeout <= _TIMEOUT_SECONDS_MAX:
        seconds = hold.client_timeout
        hold.error_before = NoReply(f"thawline gave no reply to `{hold.gate.label}`")
    hold.stall, call.was_stalled = Stall(now, now + seconds), True


def next_timer(stall: Stall, pending: list[Timer]) -> Timer | None:
    due = [timer for timer in pending if timer.deadline <= stall.ends_at]
    if len(stall.fired) == _TIMERS_MAX:  # A quick poller. Time must not leap over it.
        stall.ends_at = BATON.monotonic
        return None
    return min(due, key=lambda timer: timer.deadline, default=None)


def end(call: LiveCall, hold: Hold) -> None:
    stall, hold.stall = hold.stall, None
    assert stall is not None
    timeouts = [one for one in stall.fired if one.kind != "sleep" and one.set_at <= stall.began_at]
    if call.replied or not timeouts:
        return
    blocked = hold.blocked_timeouts
    if blocked is not None and any(
        one in blocked or one.kind == "node timeout" for one in timeouts
    ):
        reports.append(Outlasted(call.id, hold.gate, "it blocks the event loop"))
    elif (call.joining_since or 0) > stall.began_at:
        reports.append(Outlasted(call.id, hold.gate, "an executor waits for its thread"))
    elif not hold.error_before:
        call.overdue = hold.gate
