"""What the driver can do, and which faults each move assumes of the world."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal, NamedTuple, TypeAlias, get_args

from thawline.models.reference import Question
from thawline.models.values import Json, matches, shape

Fault: TypeAlias = Literal[
    "overlap",
    "retry",
    "crash",
    "saver-error",
    "lease-expiry",
    "clock-skew",
    "partition",
    "effect-error",
    "cancel",
    "edit",
]
FAULTS: tuple[Fault, ...] = get_args(Fault)

Durability: TypeAlias = Literal["async", "sync", "exit"]
DURABILITIES: tuple[Durability, ...] = get_args(Durability)

GateKind: TypeAlias = Literal["sql", "read", "write", "node", "effect", "model", "chunk", "reply"]

Disturbance: TypeAlias = Literal[
    "freeze", "delay", "crash", "partition", "cancel", "fail", "fail-before", "fail-after"
]


class Gate(NamedTuple):
    label: str
    kind: GateKind
    contested: bool
    """Other work of the same call could go first."""


class _Spelt:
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
    """Send an earlier resume again."""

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
class Disturb(_Spelt):
    """Run the running call up to the gate `at`, and do something to it there."""

    do: Disturbance
    at: str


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


Start: TypeAlias = Invoke | Resume | Continue | Resend | Rewind | Update | Delete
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


@dataclass(frozen=True)
class Schedule:
    setup: Setup
    moves: tuple[Move, ...] = ()


@dataclass(frozen=True)
class Landmark:
    """An earlier checkpoint, by a name that is the same in every run."""

    name: str
    questions: tuple[Question, ...]


class View(NamedTuple):
    """What callers can know after some moves, once the running call has gone as far as it can."""

    upcoming: tuple[Gate, ...]
    """The gates that the running call passes on its way there."""
    next_call: int
    busy_workers: tuple[str, ...]
    """The worker of each call in flight."""
    thawable: tuple[int, ...]
    sendable_input: int | None
    open_questions: tuple[Question, ...]
    owes_bare_answer: bool
    """A question of this superstep was answered without an id, and one more is open.

    LangGraph keeps such an answer, and any call but another bare resume delivers it again. One
    caller keeps to one style, so switching to ids here counts as a `retry`.
    """
    unfinished: bool
    resumes: tuple[int, ...]
    landmarks: tuple[Landmark, ...]
    cut_workers: tuple[str, ...]
    takes_one_answer: bool
    """The app's own handler resumes, with one answer and in its own style."""
    may_continue: bool
    """False where the app has no handler for it, so that a continue would bypass its fix."""
    waits_on_row: bool
    """Two waiters on one row race inside Postgres, so no further call may start."""
    if_frozen: "View | None" = None
    """What they would know had the running call, the oldest in flight, been frozen before it told
    them anything."""


DISTURBANCE_NEEDS: dict[Disturbance, frozenset[Fault]] = {
    "freeze": frozenset(),
    "delay": frozenset(),
    "crash": frozenset({"crash"}),
    "partition": frozenset({"partition"}),
    "cancel": frozenset({"cancel"}),
    "fail": frozenset({"effect-error"}),
    "fail-before": frozenset({"saver-error"}),
    "fail-after": frozenset({"saver-error"}),
}


def can_disturb(disturbance: Disturbance, kind: GateKind) -> bool:
    match disturbance:
        case "fail":
            return kind in ("effect", "model")
        case "fail-before":
            return kind in ("read", "write")
        case "fail-after":
            return kind == "write"
        case _:
            return True


def calls_in(moves: tuple[Move, ...]) -> int:
    return sum(isinstance(move, Start) for move in moves)


def running_call(moves: tuple[Move, ...]) -> int:
    return next(move.call for move in reversed(moves) if isinstance(move, Start | Thaw))


def needs(move: Move, view: View) -> frozenset[Fault] | None:
    """The faults that `move` assumes here, or None if it does not apply."""
    match move:
        case Disturb():
            return DISTURBANCE_NEEDS[move.do]
        case Thaw():
            return frozenset() if move.call in view.thawable else None
        case Heal():
            return frozenset() if move.worker in view.cut_workers else None
        case Expire():
            return frozenset({"lease-expiry"} if view.busy_workers else ())
        case Skew():
            return frozenset({"clock-skew"} if move.seconds else ())
    if move.worker in view.cut_workers or view.waits_on_row:
        return None
    own = _start_needs(move, view)
    return own | {"overlap"} if own is not None and view.busy_workers else own


def _start_needs(move: Start, view: View) -> frozenset[Fault] | None:
    match move:
        case Invoke():
            return frozenset() if move.input == view.sendable_input else None
        case Resume():
            if not _all_asked(move.replies, view.open_questions):
                return None
            return frozenset({"retry"} if move.by_id and view.owes_bare_answer else ())
        case Continue():
            if not view.unfinished or (
                not view.may_continue and (view.busy_workers or view.open_questions)
            ):
                return None
            return frozenset({"retry"} if view.open_questions and not view.busy_workers else ())
        case Resend():
            return frozenset({"retry"}) if move.of in view.resumes else None
        case Rewind():
            applies = any(
                landmark.name == move.checkpoint and _all_asked(move.replies, landmark.questions)
                for landmark in view.landmarks
            )
        case Update():
            names = [landmark.name for landmark in view.landmarks]
            applies = bool(names) and move.checkpoint in (None, *names)
        case Delete():
            applies = view.next_call > 1
    return frozenset({"edit"}) if applies else None


def _all_asked(replies: tuple[Reply, ...], questions: tuple[Question, ...]) -> bool:
    return all(any(map(reply.is_for, questions)) for reply in replies)
