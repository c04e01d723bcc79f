"""Threads and tasks that wait for a server to speak, such as a subscriber or a queue's consumer."""

from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field

from thawline.fuzz.worker.calls import Hold, LiveCall
from thawline.fuzz.worker.determinism import owners
from thawline.fuzz.worker.determinism.baton import BATON, Timer
from thawline.models.gates import Gate


@dataclass(eq=False)
class Listener:
    """One such wait. It goes on only when the scheduler looks, never by real time."""

    check: Callable[[float], bool]
    """Whether the wait is over. It may take this many real seconds to find out."""
    is_ready: Callable[[], bool] = lambda: False
    """The same at a glance, where it can be told without taking a message."""
    is_for_reply: bool = False
    """A server of an unknown kind owes it a reply, and may be slow or wait for a lock."""
    owner: owners.Owner | None = field(default_factory=owners.current_owner.get)
    hold: Hold = field(default_factory=lambda: Hold(Gate("lock")))
    has_heard: bool = False


_waiting: list[Listener] = []


def wait(listener: Listener, seconds: float | None = None) -> Generator[Hold, None, bool]:
    """False if the virtual `seconds` passed first."""
    _waiting.append(listener)
    if seconds is not None:
        deadline = BATON.monotonic + seconds
        BATON.timers.append(
            Timer(deadline, lambda: _end(listener), lambda: listener not in _waiting)
        )
    try:
        yield listener.hold
    finally:
        if listener in _waiting:
            _waiting.remove(listener)
    return listener.has_heard


def of(call: LiveCall | None) -> list[Listener]:
    """With None, those of actors."""
    return [one for one in _waiting if (one.owner and one.owner.live_call) is call]


def hear(listeners: Iterable[Listener], real_seconds: float = 0) -> bool:
    """Let the first one go on whose wait is over."""
    for listener in listeners:
        if listener.check(real_seconds):
            listener.has_heard = True
            _end(listener)
            return True
    return False


def _end(listener: Listener) -> None:
    _waiting.remove(listener)
    listener.hold.release()
