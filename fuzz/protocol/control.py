"""How the driver loads a worker and moves its calls, whatever those calls do."""

import os
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal, TypeAlias

from thawline.fuzz.config.target import Target
from thawline.fuzz.protocol.codec import ByType, Codec
from thawline.fuzz.protocol.graph import GraphReport, Order, Snapshot
from thawline.fuzz.protocol.saver import Replied, SaverOrder, Sent
from thawline.models.gates import Gate
from thawline.models.moves import Setup
from thawline.models.store.scenario import SaverTraits
from thawline.models.values import Json

EPOCH = 1_767_225_600.0
"""Where the virtual wall clock stands when a run begins: 2026-01-01, 00:00 UTC."""

TICK_SECONDS = 0.001

HostKind: TypeAlias = Literal["graph", "saver"]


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
    redis: str | None = None
    """The socket of the run's own Redis, if the app has asked for one."""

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
    """The first command to a worker."""

    target: Target
    access: Access
    tag: str
    """Begins the `application_name` of each of the worker's connections."""
    create_tables: bool
    host: HostKind = "graph"
    """A `saver` host takes the saver from before an upgrade, if any, as the target's `app`."""
    confinement: Confinement | None = None
    reopens_saver: bool = False
    """Call a `--saver` factory again after a cut, as `gate` does."""
    may_be_template: bool = False
    """It may answer `Imported`, and then fork a worker for each socket that it is sent."""
    # As they are now: a test may have changed them since the zygote started.
    folder: str = field(default_factory=os.getcwd)
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ))
    import_path: list[str] = field(default_factory=lambda: list(sys.path))


@dataclass(frozen=True)
class AppTraits:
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
    input: Json = None
    """The least that its schema asks for, if the user gave none."""
    further_inputs: dict[str, Json] = field(default_factory=dict)
    """A value for each key of that schema."""
    context: Json = None
    """What calls get, if the user gave none."""
    is_service: bool = False
    """It is called over HTTP, and has a lifespan that may read and write as a worker starts."""


@dataclass(frozen=True)
class Imported:
    """A template has imported the app. Each worker that it forks takes a `Load` of its own."""


@dataclass(frozen=True)
class Ready:
    """What loading the target showed."""

    sync: bool = True
    """Whether sync calls can drive it."""
    async_: bool = True
    stock_tables: bool = True
    keeps_lineage: bool = True
    keeps_connections: bool = False
    """It has connections of the user's own, which nobody replaces after a cut."""
    takes_request_id: bool = False
    traits: AppTraits = field(default_factory=AppTraits)
    libraries: tuple[str, ...] = ()
    """Installed modules that it imported, to warm later workers with."""
    versions: dict[str, str] = field(default_factory=dict)
    """Of Node and of the app's packages."""

    @property
    def is_javascript(self) -> bool:
        return "node" in self.versions


@dataclass(frozen=True)
class SaverReady(Ready):
    """What opening a saver showed."""

    offers: SaverTraits = field(default_factory=SaverTraits)
    saver_class: str = ""
    modes: tuple[bool, ...] = ()
    """The values of `use_async` with which its methods can be called."""
    has_tables: bool = False
    """Its `setup()` made tables in the run's Postgres."""
    guard: str = "none"
    """The fence that its factory puts round it."""


@dataclass(frozen=True)
class Unusable:
    """The target, saver or guard is at fault."""

    message: str


@dataclass(frozen=True)
class Broken:
    """thawline is at fault."""

    traceback: str


@dataclass(frozen=True)
class Begin:
    """Starts a run on a worker."""

    setup: Setup
    name: str
    thread_id: str
    seed: str
    other_thread_id: str = ""
    preempts: bool = False
    """Make a gate of each assignment that another thread could see."""
    tick_seconds: float = TICK_SECONDS
    """The time that each gate takes, so that checkpoint ids follow the order of the schedule."""
    replaces_crashed: bool = False
    narrates: bool = False
    """Note each gate in a file, since the worker may not live to report it."""
    lists_tools: bool = False
    """Report what is bound to each model."""


@dataclass(frozen=True)
class Surroundings:
    """What a worker cannot know by itself."""

    now: float
    skew: int
    connected: bool
    effects_run: frozenset[str]
    blocked: frozenset[str]
    """The connections, in any worker, that wait for a lock in Postgres."""


@dataclass(frozen=True)
class Drive:
    """Run one call until it ends, waits, or reaches the gate `until`."""

    surroundings: Surroundings
    call: int
    order: Annotated[Order | SaverOrder, ByType] | None = None
    """What the call is to do, if it is new."""
    begin: Begin | None = None
    until: str | int | None = None
    """A label, or the number of the gate among those of its call, from 1."""
    then: str | None = None
    """The disturbance to make there."""
    patient: bool = False
    """No other call can move, so this one may sleep for as long as it likes."""
    alone: bool = False
    """No other call is in flight."""
    branch_order: tuple[str, ...] = ()
    """Parallel branches that are to use the Store and the database one after another."""


@dataclass(frozen=True)
class Poll:
    """Ask how the worker's calls stand, after something happened elsewhere."""

    surroundings: Surroundings
    passed_seconds: float = 0
    begin: Begin | None = None


@dataclass(frozen=True)
class Standing:
    """A call in flight."""

    can_move: bool
    sleeps: bool
    in_transaction: bool
    waits_on_row: bool


Report: TypeAlias = GraphReport | Sent | Replied


@dataclass(frozen=True)
class Progress:
    """The answer to a `Drive` or a `Poll`."""

    reports: tuple[Annotated[Report, ByType], ...]
    passed: tuple[Gate, ...]
    calls: dict[int, Standing]
    snapshot: Snapshot | None
    now: float
    reached: Gate | None
    blocked: frozenset[str]
    has_actors: bool = False
    """Something that belongs to no call waits for work, or for a timer."""
    holds_removed_file: bool = False
    """A file that an earlier run made is still open here, though the reset has removed it."""
    locks_files: bool = False
    """The app has locked a file since it was loaded."""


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

Answer: TypeAlias = (
    Imported | Ready | SaverReady | Unusable | Broken | Progress | SecretsFound | DigestWanted
)
COMMANDS: Codec[Command] = Codec(Command)
ANSWERS: Codec[Answer] = Codec(Answer)
