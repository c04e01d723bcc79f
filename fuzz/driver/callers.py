"""What the callers of a thread know, and the orders that their moves turn into."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

from thawline.fuzz.driver.recorder import Recorder, Seen
from thawline.fuzz.protocol.graph import Earlier, Order, Returned, Snapshot
from thawline.models.history import CallStarted, Read
from thawline.models.moves import (
    Delete,
    Invoke,
    Reply,
    Resend,
    Resume,
    Rewind,
    Start,
    Update,
)
from thawline.models.reference import Question
from thawline.models.values import Json, mask
from thawline.models.view import Landmark

_Given = tuple[tuple[Question, Json], ...]


class _Sent(NamedTuple):
    order: Order
    started: CallStarted


class Callers:
    """Keeps what callers have seen, so that a move can say only what a real caller could."""

    def __init__(
        self, inputs: tuple[Json, ...], recorder: Recorder, is_endless: bool, thread: int = 0
    ) -> None:
        self.thread = thread
        self.is_read_fresh = True
        """No call has begun since `last_read`."""
        self.marks_repeats = False
        """The app takes a request id."""
        self._is_endless = is_endless
        self.last_read = Read(None, thread=thread)
        self.open: list[Seen] = []
        """Questions that were shown, and that no finished call has answered."""
        self.sent: dict[int, _Sent] = {}
        self.turn = 0
        self._inputs = inputs
        self._recorder = recorder
        self._past: dict[str, Earlier] = {}
        self._tip_at_invoke: str | None = None
        self._invoke_unheard = False
        self._request_ids: dict[int, str] = {}
        self.last_ok = True
        self._answered_bare_at: dict[int, str | None] = {}
        """The tip at which each call gave a bare answer, unless it was refused."""

    def sendable_input(self, in_flight: bool) -> int | None:
        """The input that a caller would send now: one that left nothing behind, or the next."""
        tip = self.last_read.checkpoint
        if not in_flight and (tip is None or (self._invoke_unheard and tip == self._tip_at_invoke)):
            return self.turn
        gave_up_waiting = in_flight or not self.last_ok or self._is_endless
        if self.turn + 1 < len(self._inputs) and (self.last_read.finished or gave_up_waiting):
            return self.turn + 1
        return None

    def owes_bare_answer(self) -> bool:
        return len(self.open) == 1 and self.last_read.checkpoint in self._answered_bare_at.values()

    def resendable(self) -> tuple[int, ...]:
        """Any resume. An input only once, and before its caller has gone on to anything else."""
        resumes = [
            n for n, one in self.sent.items() if one.order.kind == "resume" and not one.order.pinned
        ]
        turn = [n for n, one in self.sent.items() if one.started.turn == self.turn]
        is_lone_input = len(turn) == 1 and self.sent[turn[0]].order.kind == "invoke"
        return (*resumes, *turn * is_lone_input)

    def landmarks(self) -> tuple[Landmark, ...]:
        return tuple(
            Landmark(name, tuple(question for question, _ in self._shown_at(name)))
            for name in self._past
        )

    def send(self, move: Start, will_repeat: bool = False) -> Order:
        """An input that `will_repeat` gets a request id. Others test the guards without one."""
        order = Order("continue")
        given: _Given = ()
        match move:
            case Invoke():
                self.turn, self._invoke_unheard = move.input, True
                self._tip_at_invoke = self.last_read.checkpoint
                if will_repeat:
                    self._request_ids[self.turn] = f"request-{self.turn + 1}"
                order = Order(
                    "invoke", self._inputs[self.turn], request_id=self._request_ids.get(self.turn)
                )
            case Resume():
                order, given = _answering(move.replies, self.open, move.by_id)
                if not move.by_id and len(self.open) == 1:
                    self._answered_bare_at[move.call] = self.last_read.checkpoint
            case Resend():
                order, given = self.sent[move.of].order, self.sent[move.of].started.answers
            case Rewind() if move.replies:
                order, given = _answering(move.replies, self._shown_at(move.checkpoint))
            case Update():
                order = Order("update", self._inputs[0])
            case Delete():
                order = Order("delete")
            case _:
                pass
        assert order.kind != "read" and order.kind != "background"
        sent_input = order.input if order.kind == "invoke" else None
        started = CallStarted(
            move.call,
            move.worker,
            order.kind,
            self.turn,
            sent_input,
            given,
            order.by_id,
            thread=self.thread,
            is_unmarked_repeat=isinstance(move, Resend)
            and order.kind == "invoke"
            and not self.marks_repeats,
        )
        order = replace(order, thread=self.thread) if self.thread else order
        if isinstance(move, Rewind | Update) and move.checkpoint is not None:
            earlier = self._past[move.checkpoint]
            pinned = (earlier.configurable["checkpoint_ns"], earlier.configurable["checkpoint_id"])
            kept = self._recorder.names.done_before(*pinned, earlier.step)
            order = replace(order, pinned=earlier.configurable)
            started = replace(started, pinned=pinned, kept=kept)
        self.sent[move.call] = _Sent(order, started)
        self.last_ok = self.is_read_fresh = False
        self._recorder.record(started)
        return order

    def hear(self, returned: Returned) -> None:
        self.last_ok = returned.status == "ok"
        if returned.status == "refused":
            self._answered_bare_at.pop(returned.call, None)
        if not self.last_ok:
            return
        started = self.sent[returned.call].started
        if started.kind == "invoke" and started.turn == self.turn:
            self._invoke_unheard = False
        self.open = self._recorder.identify(returned.shown, returned.call)

    def see(self, snapshot: Snapshot) -> None:
        self.is_read_fresh = True
        self.open = self._recorder.identify(snapshot.shown)
        self.last_read = Read(
            snapshot.checkpoint,
            snapshot.values,
            tuple(question for question, _ in self.open),
            snapshot.next,
            finished=snapshot.finished and snapshot.checkpoint is not None,
            past={
                earlier.configurable["checkpoint_id"]: earlier.values
                for earlier in snapshot.past
                if not earlier.configurable["checkpoint_ns"]
            },
            thread=self.thread,
        )
        self._recorder.record(self.last_read)
        self._past = _by_name([earlier for earlier in snapshot.past if earlier.next])

    def _shown_at(self, landmark: str) -> list[Seen]:
        return self._recorder.identify(self._past[landmark].shown)


def _answering(
    replies: tuple[Reply, ...], seen: list[Seen], by_id: bool = True
) -> tuple[Order, _Given]:
    given, answers = [], []
    for reply in replies:
        question, shown = next(pair for pair in seen if reply.is_for(pair[0]))
        given.append((question, mask(reply.answer)))
        answers.append((shown, reply.answer))
    return Order("resume", None, tuple(answers), by_id), tuple(given)


def _by_name(past: list[Earlier]) -> dict[str, Earlier]:
    named: dict[str, Earlier] = {}
    taken: Counter[str] = Counter()
    for earlier in past:
        graphs = [
            part.partition(":")[0] for part in earlier.configurable["checkpoint_ns"].split("|")
        ]
        name = "before " + "/".join([*filter(None, graphs), ",".join(earlier.next)])
        taken[name] += 1
        named[name if taken[name] == 1 else f"{name} #{taken[name]}"] = earlier
    return named
