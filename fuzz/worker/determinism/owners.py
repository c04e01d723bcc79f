"""Which call a thread or a task works for.

Code that a call started works for that call. An actor is any other code, such as a consumer that
the app started, or a task that has outlived its call. It works for whichever call is being driven,
since only that call can have woken it.
"""

from contextvars import ContextVar
from typing import TYPE_CHECKING, Protocol

if TYPE_CHECKING:
    from thawline.fuzz.worker.calls import LiveCall


class Owner(Protocol):
    """A call, or one run of a graph on a call's behalf."""

    @property
    def live_call(self) -> "LiveCall | None":
        """None once it has ended."""


current_owner: ContextVar[Owner | None] = ContextVar("thawline_owner", default=None)
"""Passed on by whoever starts a thread, so a done-callback outside the call's context has it."""

driven: "LiveCall | None" = None
"""The call that actors work for just now."""


def own_call() -> "LiveCall | None":
    """None in an actor."""
    return owner.live_call if (owner := current_owner.get()) else None


def working_for() -> "LiveCall | None":
    return own_call() or driven


in_own_task: ContextVar[bool] = ContextVar("thawline_in_own_task", default=False)
"""Set in a task that the app has shielded or created, and in all that this starts."""


def is_detached() -> bool:
    """Whether the app has put the running code out of the reach of its call's cancellation."""
    return in_own_task.get() or own_call() is None
