"""A call in flight, and the gates at which its threads and tasks wait."""

import asyncio
from collections import Counter
from collections.abc import Callable, Generator
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar, cast

from thawline.fuzz.protocol.control import Report
from thawline.fuzz.protocol.graph import Shown
from thawline.fuzz.worker.determinism.baton import BATON, Strand, Timer, enclosing_timeouts
from thawline.fuzz.worker.determinism.owners import current_owner, working_for
from thawline.fuzz.worker.places import current_namespace, task_id, tool_call
from thawline.models.gates import Gate

Result = TypeVar("Result")

reports: list[Report] = []
"""What has happened since the worker last answered the driver."""

statements: ContextVar[list[Gate] | None] = ContextVar("thawline_statements", default=None)
"""Collects those that the running tool sends."""


client_timeout: ContextVar[float | None] = ContextVar("thawline_client_timeout", default=None)
"""How long the HTTP client that is at a gate would wait for a reply."""


class InjectedError(ConnectionError):
    """A fault that the schedule asked for. Retry policies treat it as a dropped connection."""


class LostReply(InjectedError):
    """The request took effect."""


class NoReply(InjectedError):
    """The client's own timeout ran out first."""


@dataclass(eq=False)
class Stall:
    """The wait of an operation that does not answer. Times are on the virtual monotonic clock."""

    began_at: float
    ends_at: float
    fired: list[Timer] = field(default_factory=list)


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
    branch: str = ""
    """Of a statement that a task sends."""
    client_timeout: float | None = field(default_factory=client_timeout.get)
    blocked_timeouts: tuple[Timer, ...] | None = None
    """If it waits on an event loop's own thread, the timeouts round it, which cannot fire."""
    stall: Stall | None = None
    delayed: bool = False
    overtaken: bool = False
    """Other work of its call has passed a gate since it was delayed."""
    error_before: BaseException | None = None
    """Raised in place of the operation."""
    error_after: BaseException | None = None
    """Raised once the operation has taken effect. Only the gates of a saver and of HTTP heed it."""


@dataclass(eq=False)
class LiveCall:
    """One call as its worker sees it: where it waits, and what has befallen it."""

    id: int
    thread_id: str
    gated: bool = True
    other_thread_id: str = ""
    """The run's thread that this call is not on."""
    guarding: Any = None
    """The `Guarding` that its effects go through, whichever thread they are on."""
    holds: list[Hold] = field(default_factory=list)
    lock_waits: dict[str, Hold] = field(default_factory=dict)
    """By the name of the connection that waits."""
    sessions: set[Any] = field(default_factory=set)
    """The connections to Postgres that it has used."""
    watcher: Any = None
    graph_runs: dict[object, "GraphRun"] = field(default_factory=dict)
    """Those that are under way."""
    has_run_graph: bool = False
    model_calls: int = 0
    lost_replies: set[str] = field(default_factory=set)
    unanswered: str = ""
    """Its last HTTP request for which no `--http` has a reply."""
    http_status: tuple[int, str] | None = None
    """What the service last said to its handler."""
    tasks: dict[str, tuple[str, int]] = field(default_factory=dict)
    """The path and the step of each, by LangGraph's task id."""
    namespaces: dict[str, str] = field(default_factory=dict)
    """By the same id."""
    positions: Counter[tuple[object, str]] = field(default_factory=Counter)
    """How often each task has asked, by its owner and namespace."""
    asking: dict[str, Shown] = field(default_factory=dict)
    """The questions that its latest run of the graph has raised, by task."""
    graph_error: BaseException | None = None
    """What that run raised, which a handler may have caught."""
    has_acted: bool = False
    """It has begun a write or an effect."""
    loop: asyncio.AbstractEventLoop | None = None
    cancel: Callable[[], object] | None = None
    cancel_scope: Callable[[], object] | None = None
    controls: list[Any] = field(default_factory=list)
    """The `RunControl` of each of its runs."""
    is_draining: bool = False
    was_stalled: bool = False
    overdue: Gate | None = None
    """A timer ran out while this did not answer, and the call went on waiting."""
    joining_since: float | None = None
    """When it began to wait for the threads of an executor, if it still does."""
    disturbed: bool = False
    """It was cancelled, or its connections were cut."""
    met_error: bool = False
    replied: bool = False
    """Its caller has heard back. A cancelled call may still have threads at work."""
    went_on: bool = False
    """It has done work after its reply, or through an actor."""
    told_of_going_on: bool = False
    lingers: bool = False
    """It has replied, and its work in the background waits for another call."""
    on_end: Callable[[], None] | None = None
    """Reports how it went, if its reply could not yet say."""
    ended: bool = False
    arrivals: Counter[Gate] = field(default_factory=Counter)

    @property
    def live_call(self) -> "LiveCall | None":
        return None if self.ended else self

    def place_of(self, task_id: str) -> tuple[str, int | None]:
        return self.tasks.get(task_id, ("", None))

    def branch(self) -> str:
        """Tells the running code from what runs in parallel with it. Empty outside a task."""
        return f"{self.place_of(task_id(current_namespace()))[0]} {tool_call.get()}".strip()

    def next_at(self, at: Gate) -> Gate:
        """With the number that its next occurrence has."""
        return replace(at, occurrence=earlier + 1) if (earlier := self.arrivals[at]) else at

    def hold(self, at: Gate) -> Hold:
        self.has_acted |= at.writes and not at.is_statement
        self.went_on |= self.replied or current_owner.get() is not self
        is_own = at.is_statement and not at.within
        if is_own and (sent := statements.get()) is not None:
            sent.append(at)
        hold = Hold(
            self.next_at(at), self.arrivals.total() + 1, branch=self.branch() if is_own else ""
        )
        self.arrivals[at] += 1
        self.holds.append(hold)
        return hold


@dataclass(eq=False)
class GraphRun:
    """One run of a graph. An actor that begins one works for the same call until it ends."""

    call: LiveCall
    has_ended: bool = False

    @property
    def live_call(self) -> LiveCall | None:
        return None if self.has_ended else self.call.live_call


in_flight: dict[int, LiveCall] = {}


def gated_call() -> LiveCall | None:
    """The call that this code runs for, if the driver schedules it."""
    call = working_for()
    return call if call is not None and call.gated else None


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
    if asyncio._get_running_loop():
        hold.blocked_timeouts = enclosing_timeouts.get()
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


def wait_through(steps: Generator[Hold, None, Result]) -> Result:
    """Wait on this thread at each hold that `steps` yields."""
    try:
        while True:
            wait(next(steps))
    except StopIteration as stop:
        return cast(Result, stop.value)
