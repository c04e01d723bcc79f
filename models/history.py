"""Every event of one run, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

from thawline.models.gates import Gate
from thawline.models.moves import Move
from thawline.models.reference import Effect, Question, Task
from thawline.models.values import Json

CallKind: TypeAlias = Literal["invoke", "resume", "continue", "update", "delete"]

Status: TypeAlias = Literal["ok", "refused", "unknown", "error"]
"""`refused`: nothing happened. `unknown`: a fault or a guard ended the call part of the way."""


UNSEEN = "<unseen>"
"""The value of a call that streamed, or went through a handler. Only reads can judge it."""


@dataclass(frozen=True)
class Moved:
    move: Move


@dataclass(frozen=True)
class CallStarted:
    call: int
    worker: str
    kind: CallKind
    turn: int = 0
    input: Json = None
    answers: tuple[tuple[Question, Json], ...] = ()
    by_id: bool = True
    pinned: tuple[str, str] | None = None
    """The namespace and id of the earlier checkpoint that the call asked to run from."""
    kept: frozenset[Task] = frozenset()
    """The tasks that were done before that checkpoint."""
    thread: int = 0
    """1 for the second thread."""
    is_unmarked_repeat: bool = False
    """An input that is sent again with no request id, and so may rightly be served again."""


@dataclass(frozen=True)
class CallEnded:
    call: int
    status: Status
    value: Json = None
    pending: tuple[Question, ...] = ()
    error: str = ""
    """The exception's class name."""
    message: str = ""


@dataclass(frozen=True)
class TaskStarted:
    call: int
    task: Task
    is_detached: bool = False
    """No cancellation can reach it: it is shielded, in the background or on a thread."""


@dataclass(frozen=True)
class TaskEnded:
    call: int
    task: Task
    error: str = ""
    """The class of what it raised. A question is raised too."""
    goto: tuple[str, ...] = ()
    """The nodes that its `Command` names."""


@dataclass(frozen=True)
class HandedUp:
    """A task, or a tool in it, gave a `Command` for the parent graph."""

    call: int
    task: Task
    parts: tuple[tuple[str, int], ...]
    """Each key that it updates and each node that it names, with a digest of the value."""
    tool: str = ""


@dataclass(frozen=True)
class WritesSaved:
    """The result of a task of the root graph is stored."""

    call: int
    task: Task
    checkpoint: str
    keys: tuple[str, ...]
    routes: tuple[str, ...]
    """The nodes that are to run because of it."""


@dataclass(frozen=True)
class StoreUsed:
    """A read or a write of LangGraph's Store took effect."""

    call: int
    branch: str
    """The path of its task, and the tool call that it is in, if any."""
    path: tuple[str, ...]
    """An item's namespace and key, or the prefix of a search."""
    name: str
    """The same with its ids blanked out."""
    writes: bool = False
    value: Json = None
    """What it wrote. None deletes."""


@dataclass(frozen=True)
class Outlasted:
    """A timeout ran out, and the call still waited for an operation that did not answer."""

    call: int
    gate: Gate
    how: str


@dataclass(frozen=True)
class Asked:
    call: int
    question: Question


@dataclass(frozen=True)
class Answered:
    """An `interrupt()` returned."""

    call: int
    question: Question
    value: Json


@dataclass(frozen=True)
class EffectRan:
    call: int
    effect: Effect
    key: str | None = None
    """Its idempotency key: the receiver ignores a repeat."""
    is_retry: bool = False
    """The same call has sent this request before, and its reply was lost."""


@dataclass(frozen=True)
class Passed:
    """The app sent a statement of its own to a server."""

    call: int
    gate: Gate
    branch: str = ""


@dataclass(frozen=True)
class WentOn:
    """The call has replied, and a task, a timer or a consumer carries on its work."""

    call: int


@dataclass(frozen=True)
class Strayed:
    """A consumer that worked for this call drove the other thread, whose call it cannot name."""

    call: int


@dataclass(frozen=True)
class ActedBeforeAsking:
    """A tool changed the outside world, and then called `interrupt()`."""

    call: int
    task: Task
    position: int
    tool: str
    how: str


@dataclass(frozen=True)
class Paused:
    """A second passed, and with it midnight."""


@dataclass(frozen=True)
class Loaded:
    """The graph began a run from this root checkpoint."""

    call: int
    checkpoint: str | None


@dataclass(frozen=True)
class Checkpoint:
    namespace: str
    id: str
    parent: str | None
    step: int
    channels: frozenset[str] = frozenset()
    """Those that have a value."""


@dataclass(frozen=True)
class Held:
    """What a channel holds at one version."""

    channel: str
    version: str
    digest: int | None
    """None if it has no value of its own there."""


@dataclass(frozen=True)
class Saving:
    """A `put` began."""

    call: int
    checkpoint: Checkpoint
    changed: tuple[Held, ...] = ()
    source: str = ""
    """LangGraph's word for what made it, such as `loop` or `update`."""


@dataclass(frozen=True)
class ReadBack:
    """The saver gave a checkpoint to a call or a read."""

    namespace: str
    id: str
    values: tuple[Held, ...]


@dataclass(frozen=True)
class Saved:
    """A `put` returned, outside any transaction that could still undo it."""

    call: int
    checkpoint: Checkpoint


@dataclass(frozen=True)
class Disturbed:
    call: int
    how: str
    gate: Gate


@dataclass(frozen=True)
class Waiting:
    """The call can go no further until another one does."""

    call: int


@dataclass(frozen=True)
class Read:
    """`get_state`, while no call was in flight."""

    checkpoint: str | None
    values: Json = None
    pending: tuple[Question, ...] = ()
    next: tuple[str, ...] = ()
    finished: bool = False
    past: Mapping[str, Json] = field(default_factory=dict)
    """The values at each root checkpoint. Read only when edits are among the faults."""
    thread: int = 0


@dataclass(frozen=True)
class Violated:
    """One of the user's invariants does not hold of the finished thread."""

    invariant: str
    how: str
    thread: int = 0


@dataclass(frozen=True)
class Stuck:
    cause: str
    detail: str = ""
    thread: int = 0


@dataclass(frozen=True)
class Elsewhere:
    """Stands in one thread's history for an event of the other."""


Event: TypeAlias = (
    Moved
    | Elsewhere
    | CallStarted
    | CallEnded
    | TaskStarted
    | TaskEnded
    | HandedUp
    | WritesSaved
    | StoreUsed
    | Outlasted
    | ReadBack
    | Asked
    | Answered
    | EffectRan
    | Passed
    | WentOn
    | Strayed
    | ActedBeforeAsking
    | Paused
    | Loaded
    | Saving
    | Saved
    | Disturbed
    | Waiting
    | Read
    | Violated
    | Stuck
)


@dataclass(frozen=True)
class History:
    events: tuple[Event, ...]
    stored: tuple[Checkpoint, ...] | None
    """What the database holds at the end, or None if the run did not get there."""
    keeps_lineage: bool = True
    """False for a saver that stores only the latest checkpoint, by design."""
    other_stored: tuple[Checkpoint, ...] | None = None
    """As `stored`, for the second thread."""

    @cached_property
    def has_other_thread(self) -> bool:
        return any(isinstance(event, CallStarted) and event.thread for event in self.events)

    def of_thread(self, thread: int) -> "History":
        """The events of one thread, each at its old index."""
        if not self.has_other_thread:
            return self
        threads = {one.call: one.thread for one in self.events if isinstance(one, CallStarted)}

        def own(event: Event) -> Event:
            call = getattr(event.move if isinstance(event, Moved) else event, "call", 0)
            is_own = threads.get(call, getattr(event, "thread", thread)) == thread
            return event if is_own else Elsewhere()

        stored = self.other_stored if thread else self.stored
        return History(tuple(map(own, self.events)), stored, self.keeps_lineage)
