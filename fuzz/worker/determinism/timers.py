"""Whose the pending timers are, and how they fire."""

from thawline.fuzz.worker.calls import LiveCall
from thawline.fuzz.worker.determinism.baton import BATON, Timer

QUIET_SECONDS = 60.0
"""Background work is over once this long has passed with no effect and no checkpoint."""


def timers_of(call: LiveCall | None) -> list[Timer]:
    """With None, those that no call in flight has set."""
    BATON.timers[:] = [timer for timer in BATON.timers if not timer.is_cancelled()]
    return [timer for timer in BATON.timers if (timer.call and timer.call.live_call) is call]


def seconds_left(timer: Timer) -> float:
    return max(0.0, timer.deadline - BATON.monotonic)


def fire(timer: Timer) -> None:
    BATON.timers.remove(timer)
    timer.fire()


def begin_run(has_actors: bool) -> None:
    """Drop what earlier calls have put off, and have each poller begin its wait afresh."""
    kept = []
    for timer in timers_of(None):
        seconds = timer.deadline - timer.set_at
        if timer.of_actor or (has_actors and seconds <= QUIET_SECONDS):
            kept.append(timer)
            timer.set_at, timer.deadline = BATON.monotonic, BATON.monotonic + seconds
    BATON.timers[:] = kept


def bring_forward(timer: Timer, seconds: float) -> None:
    """As if that much time had passed for this timer alone."""
    timer.set_at -= seconds
    timer.deadline -= seconds
