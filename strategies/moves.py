"""The moves that are open at a point of a run, by rule, simplest first."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, product

from hypothesis import strategies as st

from thawline.models.faults import DISTURBANCE_NEEDS, DISTURBANCES, Disturbance, Fault
from thawline.models.gates import Gate
from thawline.models.moves import (
    Continue,
    Delete,
    Disturb,
    Durability,
    Expire,
    Heal,
    Invoke,
    Move,
    OtherThread,
    Reply,
    Resend,
    Resume,
    Rewind,
    Setup,
    Skew,
    Thaw,
    Update,
)
from thawline.models.reference import Question
from thawline.models.values import Json
from thawline.models.view import View, needs

WORKERS = ("A", "B")
SKEW_SECONDS = 5
_IN_FLIGHT_MAX = 4
_JOINT_ANSWERS_MAX = 16

_NEED_A_HELD_CALL = frozenset({"overlap", "lease-expiry", "other-thread"})
VARIATIONS = range(1, 100)

Options = dict[str, list[Move]]


@dataclass(frozen=True)
class Menu:
    """Lists the moves that need only the allowed faults."""

    faults: frozenset[Fault]
    answers: Callable[[Json], tuple[Json, ...]]
    use_async: bool

    def options(self, view: View, last: Move | None) -> Options:
        options: Options = defaultdict(list)
        for move in (
            *self._starts(view, last),
            *self._others(view, last),
            *self._disturbances(view, last),
        ):
            needed = needs(move, view)
            if needed is not None and needed <= self.faults:
                options[move.do].append(move)
        return dict(options)

    def _starts(self, view: View, last: Move | None) -> Iterator[Move]:
        if len(view.busy_workers) >= _IN_FLIGHT_MAX:
            return
        call = view.next_call
        # A wrong clock matters only if it is used, and racing calls read best on separate workers.
        skewed = last.worker if isinstance(last, Skew) and last.seconds else None
        workers = sorted(WORKERS, key=lambda name: (name != skewed, view.busy_workers.count(name)))
        for worker in workers if call > 1 else workers[:1]:
            if view.sendable_input is not None:
                yield Invoke(call, worker, view.sendable_input)
            for replies in self._replies(view.open_questions):
                if len(replies) == 1 or not view.takes_one_answer:
                    yield Resume(call, worker, replies)
                if len(replies) == 1 and not view.takes_one_answer:
                    yield Resume(call, worker, replies, by_id=False)
            yield Continue(call, worker)
            yield from (Resend(call, worker, earlier) for earlier in view.resendable)
            yield OtherThread(call, worker)
            yield Delete(call, worker)
            yield Update(call, worker)
            for landmark in view.landmarks:
                yield Update(call, worker, landmark.name)
                for replies in ((), *self._replies(landmark.questions)):
                    yield Rewind(call, worker, landmark.name, replies)

    def _replies(self, questions: Sequence[Question]) -> Iterator[tuple[Reply, ...]]:
        """All the questions together, or one by itself."""
        each = [
            [Reply(question.task.path, question.payload, a) for a in self.answers(question.payload)]
            for question in questions
        ]
        if len(each) > 1:
            yield from islice(product(*each), _JOINT_ANSWERS_MAX)
        yield from ((reply,) for replies in each for reply in replies)

    def _others(self, view: View, last: Move | None) -> Iterator[Move]:
        if not (isinstance(last, Disturb) and last.do == "freeze" and len(view.thawable) == 1):
            yield from map(Thaw, view.thawable)
        yield from map(Heal, view.cut_workers)
        if view.busy_workers and not isinstance(last, Expire):
            yield Expire()
        if not isinstance(last, Skew) and (view.unfinished or view.sendable_input is not None):
            for worker in WORKERS:
                yield from (Skew(worker, seconds) for seconds in (-SKEW_SECONDS, SKEW_SECONDS))

    def _disturbances(self, view: View, last: Move | None) -> Iterator[Move]:
        for how in (how for how, needed in DISTURBANCE_NEEDS.items() if needed <= self.faults):
            row = DISTURBANCES[how]
            if view.runs_other_thread and row.then != "is held":
                continue
            for position, gate in enumerate(view.upcoming):
                # Time has passed at a stalled gate, so it is worth another move.
                standing_there = position == 0 and isinstance(last, Thaw | Disturb)
                standing_there &= not (last and last.do == "stall" and how == "freeze")
                if row.fits(gate) and self._is_worth(row, gate, standing_there):
                    yield Disturb(how, gate.label)

    def _is_worth(self, row: Disturbance, gate: Gate, standing_there: bool) -> bool:
        match row.name:
            case "freeze" | "suspend":
                return not standing_there and bool(self.faults & _NEED_A_HELD_CALL)
            case "delay" | "preempt":
                return gate.contested
        if row.needs_async:
            return self.use_async
        return row.then != "goes on" or not standing_there


def setups(
    durabilities: Sequence[Durability],
    modes: Sequence[bool],
    programs: st.SearchStrategy[Json] | None = None,
) -> st.SearchStrategy[Setup]:
    """`modes` are the values that `use_async` may take."""
    return st.builds(
        Setup,
        durability=st.sampled_from(durabilities),
        use_async=st.sampled_from(modes),
        program=st.none() if programs is None else programs,
        variation=st.just(0) | st.sampled_from(VARIATIONS),
    )
