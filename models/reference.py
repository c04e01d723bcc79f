"""What a thread should do when one caller drives it and nothing goes wrong."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal, Protocol, TypeAlias

from thawline.models.values import Json

if TYPE_CHECKING:
    from thawline.models.moves import Start


@dataclass(frozen=True, order=True)
class Task:
    """A logical task: the same on every branch and in every rerun, unlike LangGraph's task id.

    `path` has one segment per level of nesting, joined by "/". A segment is the node's name, then
    `[i]` for the i-th `Send` of its superstep or the i-th `@task` call of its parent (from 0),
    then `#n` from the node's second visit on. A visit is a superstep in which that node runs,
    counted per turn and per run of the enclosing graph: `review#2/sign[0]`.
    """

    turn: int
    """Which of the target's inputs began the turn, from 0."""
    path: str


@dataclass(frozen=True)
class Question:
    """One `interrupt()`: the `position`-th of its task, from 0."""

    task: Task
    position: int
    payload: Json


@dataclass(frozen=True)
class Effect:
    task: Task
    name: str
    arguments: Json


@dataclass(frozen=True)
class Input:
    """Invoke with input. Tasks that were still pending are dropped."""

    turn: int
    value: Json


@dataclass(frozen=True)
class Answers:
    """Resume, answering some or all of the pending questions by id."""

    given: tuple[tuple[Question, Json], ...]


@dataclass(frozen=True)
class Proceed:
    """Invoke with no input, to pass a static breakpoint."""


@dataclass(frozen=True)
class Verbatim:
    """A call as a run made it, such as an edit. Only a reference that really runs it knows it."""

    move: "Start"


Step: TypeAlias = Input | Answers | Proceed | Verbatim
Script: TypeAlias = tuple[Step, ...]


@dataclass(frozen=True)
class Outcome:
    """Where a script leaves the thread. Values, payloads and arguments may be patterns."""

    returned: Json
    """What the last call returns, without `__interrupt__`."""
    values: Json
    """What `get_state().values` then reads."""
    pending: tuple[Question, ...] = ()
    finished: bool = False
    """False with nothing pending means a static breakpoint, or an error."""
    effects: tuple[Effect, ...] = ()
    """Every effect so far. A node that runs again after a question adds only its new ones."""
    executions: Mapping[Task, int] = field(default_factory=dict)
    """How often each task has started, reruns included."""
    error: str | None = None
    """The name of the exception that the app itself raises in the last call."""
    store: Json = field(default_factory=dict)
    """The values that were left in the Store, in a list for each name of an item."""
    faults_met: int = 0
    """How many of an alternative's faults have struck."""
    other_effects: tuple[Effect, ...] = ()
    """Those of the second thread, in an alternative that has one."""
    other_error: str | None = None


class Reference(Protocol):
    """Gives the outcome of a script of calls that come one after another."""

    def outcome(self, script: Script) -> Outcome:
        """Where `script` leaves a new thread. It starts with an `Input`."""


@dataclass(frozen=True)
class Alternative:
    """A reference for undisturbed runs that have one thing in common with the run to be judged."""

    reference: Reference
    faults: frozenset[int] = frozenset()
    """The disturbances that they meet too, by their index among the run's events."""
    is_serial: bool = False
    """Their parallel branches use the Store and the database one after another."""
    other_thread: Literal["before", "after"] | None = None
    is_verbatim: bool = False
    """They make the very same calls, edits included."""
