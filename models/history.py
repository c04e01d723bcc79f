"""Every event of one run, as plain data."""

from collections.abc import Mapping
from dataclasses import dataclass, field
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


@dataclass(frozen=True)
class WentOn:
    """The call has replied, and a task, a timer or a consumer carries on its work."""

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
class Saving:
    """A `put` began."""

    call: int
    checkpoint: Checkpoint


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


@dataclass(frozen=True)
class Violated:
    """One of the user's invariants does not hold of the finished thread."""

    invariant: str
    how: str


@dataclass(frozen=True)
class Stuck:
    cause: str
    detail: str = ""


Event: TypeAlias = (
    Moved
    | CallStarted
    | CallEnded
    | TaskStarted
    | Asked
    | Answered
    | EffectRan
    | Passed
    | WentOn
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
