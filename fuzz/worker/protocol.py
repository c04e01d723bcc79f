"""The messages between the driver and a worker. The driver never imports LangGraph."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple, TypeAlias

from thawline.fuzz.targets.target import Target
from thawline.models.history import CallKind, Checkpoint, Status
from thawline.models.moves import Disturbance, Gate, Setup
from thawline.models.values import Json

HEADER_BYTES = 4
"""Each message is its length, then what `packing` makes of it."""

EPOCH = 1_767_225_600.0
"""Where the virtual wall clock stands when a run begins: 2026-01-01, 00:00 UTC."""

GRAPH_HOST = "thawline.fuzz.worker.graph_host:GraphHost"


@dataclass(frozen=True)
class Access:
    """How a worker reaches the run's database."""

    dsn: str
    direct_dsn: str
    """The same, but never through PgBouncer."""
    folder: str = ""
    """Shared by the workers, for savers and caches that keep files."""
    is_shared: bool = False
    """The run has only a schema, in a database that holds other things."""

    @property
    def pooled(self) -> bool:
        return self.dsn != self.direct_dsn


@dataclass(frozen=True)
class Confinement:
    """What a worker must do to itself before it imports a user's app."""

    view: tuple[int, str] | None
    """The first process and the root of the private view, if the system offers one."""
    temporary: str
    writable: tuple[str, ...]
    ports: tuple[int, ...]
    uses_landlock: bool


@dataclass(frozen=True)
class Load:
    target: Target
    access: Access
    tag: str
    """Begins the `application_name` of each of the worker's connections."""
    create_tables: bool
    host: str = GRAPH_HOST
    """The `Host` subclass that serves the worker."""
    confinement: Confinement | None = None
    # As they are now: a test may have changed them since the zygote started.
    folder: str = field(default_factory=os.getcwd)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    import_path: list[str] = field(default_factory=lambda: list(sys.path))


@dataclass(frozen=True)
class Traits:
    """What is particular to a user's app."""

    prefers_async: bool = False
    takes_one_answer: bool = False
    may_continue: bool = True
    declared_effects: tuple[tuple[str, str], ...] = ()
    """The name and the FUNC of each. Two may share a name."""
    invariants: tuple[str, ...] = ()
    nodes: tuple[str, ...] = ()
    tools: tuple[str, ...] = ()
    """Those of its tool nodes."""
    resets: bool = False
    """It has a hook that each worker must run before a run's first call."""


@dataclass(frozen=True)
class Ready:
    """What loading the target showed."""

    sync: bool = True
    """Whether sync calls can drive it."""
    async_: bool = True
    stock_tables: bool = True
    keeps_lineage: bool = True
    batches_writes: bool = False
    """Only the stock saver writes its tables, so the statements of a write may travel together."""
    traits: Traits = field(default_factory=Traits)
    libraries: tuple[str, ...] = ()
    """Installed modules that it imported, to warm later workers with."""


@dataclass(frozen=True)
class Unusable:
    """The target, saver or guard is at fault."""

    message: str


@dataclass(frozen=True)
class Broken:
    """thawline is at fault."""

    traceback: str


class Begin(NamedTuple):
    """Starts a run on a worker."""

    setup: Setup
    name: str
    thread_id: str
    seed: str
    tick_seconds: float = 0.001
    """The time that each gate takes, so that checkpoint ids follow the order of the schedule."""
    replaces_crashed: bool = False
    narrates: bool = False
    """Note each gate in a file, since the worker may not live to report it."""
    lists_tools: bool = False
    """Report what is bound to each model."""


class World(NamedTuple):
    """What a worker cannot know by itself."""

    now: float
    skew: int
    connected: bool
    effects_run: frozenset[str]
    blocked: frozenset[str]
    """The connections, in any worker, that wait for a lock in Postgres."""


class Shown(NamedTuple):
    """A question as a caller gets it."""

    id: str
    payload: Json
    pickled: bytes


class Order(NamedTuple):
    """A call to start. A `read` passes no gates."""

    kind: CallKind | Literal["read"]
    input: Json = None
    answers: tuple[tuple[Shown, Json], ...] = ()
    by_id: bool = True
    pinned: Json = None
    """The `configurable` of an earlier checkpoint."""
    with_past: bool = False
    with_stored: bool = False
    ledger: tuple[tuple[str, object], ...] | None = None
    """Check the user's invariants against the state and these effects, by name and arguments."""


class Drive(NamedTuple):
    """Run one call until it ends, waits, or reaches the gate `until`."""

    world: World
    call: int
    order: object = None
    """What the call is to do, if it is new: an `Order`, for a graph."""
    begin: Begin | None = None
    until: str | None = None
    then: Disturbance | None = None
    patient: bool = False
    """No other call can move, so this one may sleep for as long as it likes."""
    batches: bool = False
    """Nothing can hold or block a stock saver's write, so its statements may travel together."""


class Poll(NamedTuple):
    """Ask how the worker's calls stand, after something happened elsewhere."""

    world: World
    passed_seconds: float = 0
    begin: Begin | None = None


class RunBegan(NamedTuple):
    call: int
    with_input: bool


class RootLoaded(NamedTuple):
    call: int
    checkpoint: str | None
    step: int


class TaskEntered(NamedTuple):
    call: int
    namespace: str
    parent: str
    """The namespace of the task that this one runs inside, if any."""
    segment: str
    step: int
    is_call: bool = False
    """Whether it is a `@task` that its parent called."""


class Raised(NamedTuple):
    """An `interrupt()` raised."""

    call: int
    namespace: str
    position: int
    shown: Shown


class Heard(NamedTuple):
    """An `interrupt()` returned."""

    call: int
    namespace: str
    position: int
    payload: Json
    value: Json


class Performed(NamedTuple):
    """An effect ran."""

    call: int
    namespace: str
    name: str
    arguments: Json
    key: str | None
    as_given: object = None
    """The arguments with their ids and times, for the user's invariants."""
    declared_as: str = ""
    """Its FUNC, if `--effect` named it."""


class Acted(NamedTuple):
    """A tool has changed the outside world, and now calls `interrupt()`."""

    call: int
    namespace: str
    position: int
    tool: str
    how: str


class Bound(NamedTuple):
    """A tool as a model is told of it."""

    name: str
    schema: Json
    has_body: bool
    """False for a mere schema, such as that of a structured reply."""
    description: str


class ToolsOffered(NamedTuple):
    """The stand-in model was called with these tools."""

    tools: tuple[Bound, ...]
    is_forced: bool
    is_scripted: bool
    chosen: str | None


class ToolLeft(NamedTuple):
    """A tool's body was left."""

    name: str
    how: Literal["returned", "asked", "raised"]
    error: str = ""
    """What it raised, or returned as an error."""


CheckpointFields: TypeAlias = tuple[str, str, str | None, int, frozenset[str]]


class Put(NamedTuple):
    """A `put` began, or has taken effect for good."""

    call: int
    checkpoint: CheckpointFields
    is_done: bool


class Streamed(NamedTuple):
    """The caller has seen these questions, and the call is still in flight."""

    call: int
    shown: tuple[Shown, ...]


class Returned(NamedTuple):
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


class Snapshot(NamedTuple):
    checkpoint: str | None
    values: Json
    shown: tuple[Shown, ...]
    next: tuple[str, ...]
    finished: bool
    past: tuple[Earlier, ...] = ()
    stored: tuple[Checkpoint, ...] = ()
    violations: tuple[tuple[str, str], ...] = ()


Report: TypeAlias = (
    RunBegan
    | RootLoaded
    | TaskEntered
    | Raised
    | Heard
    | Performed
    | Acted
    | ToolsOffered
    | ToolLeft
    | Put
    | Streamed
    | Returned
)


class Standing(NamedTuple):
    """A call in flight."""

    can_move: bool
    sleeps: bool
    in_transaction: bool
    waits_on_row: bool


class Progress(NamedTuple):
    reports: tuple[Report, ...]
    passed: tuple[Gate, ...]
    calls: dict[int, Standing]
    snapshot: Snapshot | None
    now: float
    reached: bool
    blocked: frozenset[str]
    holds_removed_file: bool = False
    """A file that an earlier run made is still open here, though the reset has removed it."""


@dataclass(frozen=True)
class SecretsFound:
    """Sent ahead of the answer, so that the driver knows them even if loading fails."""

    places: Mapping[str, str]
    """Where each secret comes from."""


@dataclass(frozen=True)
class DigestWanted:
    """Sent in the middle of a command. The worker waits for the `Digest`."""


@dataclass(frozen=True)
class Digest:
    """Each part changes with what the app's files, or its tables, hold."""

    files: Mapping[str, str]
    """By path."""
    rows: str


Command: TypeAlias = Load | Drive | Poll | Digest
Answer: TypeAlias = Ready | Unusable | Broken | Progress | SecretsFound | DigestWanted
