"""A call in flight, and the gates at which its threads and tasks wait."""

import asyncio
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from thawline.fuzz.protocol.control import Report
from thawline.fuzz.protocol.graph import Shown
from thawline.fuzz.worker.determinism.baton import BATON, Strand, current_call
from thawline.models.gates import Gate

reports: list[Report] = []
"""What has happened since the worker last answered the driver."""


class InjectedError(ConnectionError):
    """A fault that the schedule asked for. Retry policies treat it as a dropped connection."""


@dataclass(eq=False)
class Hold:
    """A thread or task that waits at a gate, or for a lock in Postgres."""

    gate: Gate
    number: int = 0
    """Among the gates of its call, from 1."""
    release: Callable[[], object] = lambda: None
    loop_strand: Strand | None = None
    """For a task, the thread of its loop, which a sync gate may be holding."""
    strand: Strand | None = None
    delayed: bool = False
    overtaken: bool = False
    """Other work of its call has passed a gate since it was delayed."""
    error_before: BaseException | None = None
    """Raised in place of the operation."""
    error_after: BaseException | None = None
    """Raised once the operation has taken effect. Only a saver's gates heed it."""


@dataclass(eq=False)
class LiveCall:
    """One call as its worker sees it: where it waits, and what has befallen it."""

    id: int
    thread_id: str
    gated: bool = True
    guarding: Any = None
    """The `Guarding` that its effects go through, whichever thread they are on."""
    holds: list[Hold] = field(default_factory=list)
    lock_waits: dict[str, Hold] = field(default_factory=dict)
    """By the name of the connection that waits."""
    connections: set[Any] = field(default_factory=set)
    tasks: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The path and the step of each, by LangGraph's task id."""
    positions: Counter[str] = field(default_factory=Counter)
    asking: dict[str, Shown] = field(default_factory=dict)
    """The questions that its latest run of the graph has raised, by task."""
    graph_error: BaseException | None = None
    """What that run raised, which a handler may have caught."""
    has_acted: bool = False
    """It has begun a write or an effect."""
    cancel: Callable[[], object] | None = None
    disturbed: bool = False
    """It was cancelled, or its connections were cut."""
    met_error: bool = False
    replied: bool = False
    """Its caller has heard back. A cancelled call may still have threads at work."""
    ended: bool = False
    _arrivals: Counter[Gate] = field(default_factory=Counter)

    def place_of(self, task_id: str) -> tuple[str, int | None]:
        return self.tasks.get(task_id, ("", None))

    def hold(self, at: Gate) -> Hold:
        self.has_acted |= at.writes and at.kind != "sql"
        self._arrivals[at] += 1
        if (occurrence := self._arrivals[at]) > 1:
            at = replace(at, occurrence=occurrence)
        hold = Hold(at, self._arrivals.total())
        self.holds.append(hold)
        return hold


def gated_call() -> LiveCall | None:
    """The call that this code runs for, if the driver schedules it."""
    call = current_call.get()
    return call if call is not None and call.gated and not call.ended else None


def wait(hold: Hold) -> None:
    strand = BATON.strand
    assert strand is not None
    hold.strand = strand
    hold.release = lambda: BATON.wake(strand)
    BATON.park(strand)


async def await_release(hold: Hold) -> None:
    loop = asyncio.get_running_loop()
    released = loop.create_future()
    hold.loop_strand = BATON.strand
    hold.release = lambda: loop.call_soon_threadsafe(
        lambda: None if released.done() else released.set_result(None)
    )
    await released


def gate(at: Gate) -> Hold | None:
    """Wait here until the scheduler lets this thread through."""
    call = gated_call()
    if call is None:
        return None
    hold = call.hold(at)
    wait(hold)
    return _raise_if_asked(hold)


async def agate(at: Gate) -> Hold | None:
    call = gated_call()
    if call is None:
        return None
    hold = call.hold(at)
    try:
        await await_release(hold)
    finally:
        if hold in call.holds:  # The task was cancelled at the gate.
            call.holds.remove(hold)
    return _raise_if_asked(hold)


def _raise_if_asked(hold: Hold) -> Hold:
    if hold.error_before:
        raise hold.error_before
    return hold
