"""What callers know at a point of a run, and which moves apply there."""

from dataclasses import dataclass
from typing import NamedTuple

from thawline.models.faults import DISTURBANCE_NEEDS, Fault
from thawline.models.gates import Gate
from thawline.models.moves import (
    Continue,
    Delete,
    Disturb,
    Expire,
    Heal,
    Invoke,
    Move,
    OtherThread,
    Reply,
    Resend,
    Resume,
    Rewind,
    Skew,
    Start,
    Thaw,
    Update,
)
from thawline.models.reference import Question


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
    resendable: tuple[int, ...]
    landmarks: tuple[Landmark, ...]
    cut_workers: tuple[str, ...]
    takes_one_answer: bool
    """The app's own handler resumes, with one answer and in its own style."""
    may_continue: bool
    """False where the app has no handler for it, so that a continue would bypass its fix."""
    waits_on_row: bool
    """Two waiters on one row race inside Postgres, so no further call may start."""
    is_busy: bool
    """A call on the first thread is in flight."""
    other_thread_is_open: bool = False
    """The second thread has a call to make, and none in flight."""
    runs_other_thread: bool = False
    """The running call is the second thread's."""
    bare_answers_all: bool = False
    """As in LangGraph.js, where an answer without an id is meant for every pending question."""
    if_frozen: "View | None" = None
    """What they would know had the running call, the oldest in flight, been frozen before it told
    them anything."""

    def gate(self, move: Disturb) -> Gate:
        """Where a move that is open here strikes."""
        return next(gate for gate in self.upcoming if gate.label == move.at)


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
    if isinstance(move, OtherThread):
        return frozenset({"other-thread"}) if view.other_thread_is_open else None
    own = _start_needs(move, view)
    return own | {"overlap"} if own is not None and view.is_busy else own


def _start_needs(move: Start, view: View) -> frozenset[Fault] | None:
    match move:
        case Invoke():
            return frozenset() if move.input == view.sendable_input else None
        case Resume():
            is_for_all = view.bare_answers_all and not move.by_id and len(view.open_questions) > 1
            if is_for_all or not _all_asked(move.replies, view.open_questions):
                return None
            return frozenset({"retry"} if move.by_id and view.owes_bare_answer else ())
        case Continue():
            if not view.unfinished or (
                not view.may_continue and (view.is_busy or view.open_questions)
            ):
                return None
            return frozenset({"retry"} if view.open_questions and not view.is_busy else ())
        case Resend():
            return frozenset({"retry"}) if move.of in view.resendable else None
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
        case _:
            return None
    return frozenset({"edit"}) if applies else None


def _all_asked(replies: tuple[Reply, ...], questions: tuple[Question, ...]) -> bool:
    return all(any(map(reply.is_for, questions)) for reply in replies)
