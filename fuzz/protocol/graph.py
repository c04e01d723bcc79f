"""The orders and reports of a worker whose calls drive a graph."""

from dataclasses import dataclass
from typing import Literal, TypeAlias

from thawline.models.history import (
    CallKind,
    Checkpoint,
    Held,
    Outlasted,
    Passed,
    ReadBack,
    Status,
    StoreUsed,
    Strayed,
    WentOn,
)
from thawline.models.tools import ToolLeft, ToolsOffered
from thawline.models.values import Json


@dataclass(frozen=True)
class Shown:
    """A question as a caller gets it."""

    id: str
    payload: Json
    original: str
    """The question itself, in a form that only workers read."""


@dataclass(frozen=True)
class Order:
    """A call to start.

    A `read` passes no gates. `background` sends nothing, and lets the worker's consumers and timers
    do what is left for them.
    """

    kind: CallKind | Literal["read", "background"]
    input: Json = None
    answers: tuple[tuple[Shown, Json], ...] = ()
    by_id: bool = True
    pinned: Json = None
    """The `configurable` of an earlier checkpoint."""
    with_past: bool = False
    with_stored: bool = False
    ledger: tuple[tuple[str, str], ...] | None = None
    """Check the user's invariants against the state and these effects, by name and `as_given`."""
    thread: int = 0
    request_id: str | None = None


@dataclass(frozen=True)
class RunBegan:
    call: int
    with_input: bool
    in_background: bool = False
    """A consumer began it, and may have taken the job of another call."""


@dataclass(frozen=True)
class RootLoaded:
    call: int
    checkpoint: str | None
    step: int


@dataclass(frozen=True)
class TaskEntered:
    call: int
    namespace: str
    parent: str
    """The namespace of the task that this one runs inside, if any."""
    segment: str
    step: int
    is_call: bool = False
    """Whether it is a `@task` that its parent called."""
    is_detached: bool = False


@dataclass(frozen=True)
class TaskLeft:
    call: int
    namespace: str
    error: str = ""
    goto: tuple[str, ...] = ()


@dataclass(frozen=True)
class ToParent:
    """A task, or a tool in it, gave a `Command` for the parent graph."""

    call: int
    namespace: str
    parts: tuple[tuple[str, int], ...]
    tool: str = ""


@dataclass(frozen=True)
class WritesPut:
    """`put_writes` stored the result of a task of the root graph."""

    call: int
    namespace: str
    checkpoint: str
    keys: tuple[str, ...]
    routes: tuple[str, ...]


@dataclass(frozen=True)
class Raised:
    """An `interrupt()` raised."""

    call: int
    namespace: str
    position: int
    shown: Shown


@dataclass(frozen=True)
class Heard:
    """An `interrupt()` returned."""

    call: int
    namespace: str
    position: int
    payload: Json
    value: Json


@dataclass(frozen=True)
class Performed:
    """An effect ran."""

    call: int
    namespace: str
    name: str
    arguments: Json
    key: str | None
    as_given: str = ""
    """The arguments with their ids and times, for invariants, in a form that only workers read."""
    declared_as: str = ""
    """Its FUNC, if `--effect` named it."""
    is_retry: bool = False
    only_read: bool = False
    """It is a tool that only read through the doors that it used."""


@dataclass(frozen=True)
class NeedsReply:
    """The app failed after an HTTP request had got the empty reply."""

    advice: str


@dataclass(frozen=True)
class RealTimeLimit:
    """A key got a time limit in a Redis whose keys the virtual clock cannot expire."""

    address: str


@dataclass(frozen=True)
class Acted:
    """A tool has changed the outside world, and now calls `interrupt()`."""

    call: int
    namespace: str
    position: int
    tool: str
    how: str


@dataclass(frozen=True)
class PutSeen:
    """A `put` began, or has taken effect for good."""

    call: int
    checkpoint: Checkpoint
    is_done: bool
    changed: tuple[Held, ...] = ()
    source: str = ""


@dataclass(frozen=True)
class Streamed:
    """The caller has seen these questions, and the call is still in flight."""

    call: int
    shown: tuple[Shown, ...]


@dataclass(frozen=True)
class Returned:
    call: int
    status: Status
    value: Json = None
    shown: tuple[Shown, ...] = ()
    error: str = ""
    message: str = ""


@dataclass(frozen=True)
class Earlier:
    """A checkpoint in the thread's history."""

    configurable: Json
    step: int
    values: Json
    next: tuple[str, ...]
    shown: tuple[Shown, ...]


@dataclass(frozen=True)
class Snapshot:
    checkpoint: str | None
    values: Json
    shown: tuple[Shown, ...]
    next: tuple[str, ...]
    finished: bool
    past: tuple[Earlier, ...] = ()
    stored: tuple[Checkpoint, ...] = ()
    violations: tuple[tuple[str, str], ...] = ()


GraphReport: TypeAlias = (
    RunBegan
    | RootLoaded
    | TaskEntered
    | TaskLeft
    | ToParent
    | WritesPut
    | ReadBack
    | StoreUsed
    | Outlasted
    | Raised
    | Heard
    | Performed
    | Acted
    | Passed
    | WentOn
    | Strayed
    | RealTimeLimit
    | NeedsReply
    | ToolsOffered
    | ToolLeft
    | PutSeen
    | Streamed
    | Returned
)
