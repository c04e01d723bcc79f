"""What the driver can do, and the schedules that are made of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, TypeAlias, get_args

from thawline.models.reference import Question
from thawline.models.values import Json, matches, shape

Durability: TypeAlias = Literal["async", "sync", "exit"]
DURABILITIES: tuple[Durability, ...] = get_args(Durability)


class _Spelt:
    """Keeps its `repr`, by which the cache looks it up."""

    @cached_property
    def spelling(self) -> str:
        """A key to look it up by. It may hold JSON, which has no hash."""
        return repr(self)


@dataclass(frozen=True)
class Reply:
    """An answer, and the question that its caller saw."""

    task: str
    question: Json
    answer: Json

    def is_for(self, question: Question) -> bool:
        return self.task == question.task.path and (
            matches(self.question, question.payload)
            or shape(self.question) == shape(question.payload)
        )


@dataclass(frozen=True)
class Invoke(_Spelt):
    call: int
    worker: str
    input: int = 0
    do: Literal["invoke"] = "invoke"


@dataclass(frozen=True)
class Resume(_Spelt):
    call: int
    worker: str
    replies: tuple[Reply, ...]
    by_id: bool = True
    do: Literal["resume"] = "resume"


@dataclass(frozen=True)
class Continue(_Spelt):
    call: int
    worker: str
    do: Literal["continue"] = "continue"


@dataclass(frozen=True)
class Resend(_Spelt):
    """Send an earlier resume or input again."""

    call: int
    worker: str
    of: int
    do: Literal["resend"] = "resend"


@dataclass(frozen=True)
class Rewind(_Spelt):
    """Run from an earlier checkpoint, answering its question if there are `replies`."""

    call: int
    worker: str
    checkpoint: str
    replies: tuple[Reply, ...] = ()
    do: Literal["rewind"] = "rewind"


@dataclass(frozen=True)
class Update(_Spelt):
    """`update_state` with the first input as values, at the tip or at `checkpoint`."""

    call: int
    worker: str
    checkpoint: str | None = None
    do: Literal["update"] = "update"


@dataclass(frozen=True)
class Delete(_Spelt):
    call: int
    worker: str
    do: Literal["delete"] = "delete"


@dataclass(frozen=True)
class OtherThread(_Spelt):
    """The next call on a second thread, whose one caller is patient and gives default answers."""

    call: int
    worker: str
    do: Literal["other-thread"] = "other-thread"


@dataclass(frozen=True)
class Disturb(_Spelt):
    """Run the running call up to the gate `at`, and do something to it there."""

    do: str
    """One of `DISTURBANCES`."""
    at: str
    """The gate's label."""


@dataclass(frozen=True)
class Thaw(_Spelt):
    call: int
    do: Literal["thaw"] = "thaw"


@dataclass(frozen=True)
class Expire(_Spelt):
    """Let an hour pass."""

    do: Literal["expire"] = "expire"


@dataclass(frozen=True)
class Skew(_Spelt):
    worker: str
    seconds: int
    do: Literal["skew"] = "skew"


@dataclass(frozen=True)
class Heal(_Spelt):
    worker: str
    do: Literal["heal"] = "heal"


Start: TypeAlias = Invoke | Resume | Continue | Resend | Rewind | Update | Delete | OtherThread
Move: TypeAlias = Start | Disturb | Thaw | Expire | Skew | Heal
"""A started or thawed call is the running call. Any move but a `Disturb` first lets it finish."""


@dataclass(frozen=True)
class Setup(_Spelt):
    """What is drawn once per run."""

    durability: Durability = "async"
    use_async: bool = False
    program: Json = None
    conversation: Json = None
    """The tool calls that a stand-in model makes in each turn, each a `name` and `args`. With
    None it calls the last three tools that are bound to it."""
    pause_before: int = 0
    """The number of the call before which a second passes, and with it midnight. 0 for none."""
    variation: int = 0
    """Picks the run's ids, and the order of its sets of futures."""
    branch_orders: tuple[tuple[str, ...], ...] = ()
    """By turn, the parallel branches that go one after another. The last holds from then on."""
    guard: str | None = None
    """In place of the target's own, to learn whether it would stop a finding."""


@dataclass(frozen=True)
class Schedule:
    setup: Setup
    moves: tuple[Move, ...] = ()


def calls_in(moves: tuple[Move, ...]) -> int:
    return sum(isinstance(move, Start) for move in moves)


def running_call(moves: tuple[Move, ...]) -> int:
    return next(move.call for move in reversed(moves) if isinstance(move, Start | Thaw))
