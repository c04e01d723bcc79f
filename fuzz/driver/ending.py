"""How every run ends: lift the faults, thaw all, and finish the thread as one patient caller."""

from collections import Counter
from collections.abc import Callable, Iterable

from thawline.fuzz.driver.player import Player
from thawline.models.history import Asked, CallEnded, Stuck
from thawline.models.moves import Continue, Expire, Heal, Invoke, Move, Reply, Resume, Skew, Thaw
from thawline.models.reference import Question
from thawline.models.values import Json
from thawline.models.view import View

Answers = Callable[[Json], tuple[Json, ...]]

# An app may ask for ever, as a chat does. That is progress, so it is left unfinished in peace.
_CALLS_MAX = 24
_TRIES_MAX = 3
_WAKINGS_MAX = 12


class Ending:
    """Chooses the moves that finish a run once its schedule is used up."""

    def __init__(self, player: Player, answers: Answers, askings_max: int | None) -> None:
        self._player = player
        self._answers = answers
        self._askings_max = askings_max
        self._calls = 0
        self._wakings = 0
        self._tries = 0
        self._stood_at: object = None
        self._just_waited = False

    @property
    def is_routine(self) -> bool:
        """So far the same moves, made by anyone, would have been followed by the same ending."""
        return self._tries <= 1 and not self._wakings and self._calls < _CALLS_MAX // 2

    def next_move(self, view: View) -> Move | None:
        world = self._player.world
        if view.cut_workers:
            return Heal(view.cut_workers[0])
        if view.busy_workers:
            return self._release(view)
        if skewed := sorted(worker for worker, seconds in world.skews.items() if seconds):
            return Skew(skewed[0], 0)
        read = self._player.callers.last_read
        if read.finished or self._calls >= _CALLS_MAX or self._goes_round(read.pending):
            return None
        standing = (read.checkpoint, read.pending, read.values, read.next)
        if standing != self._stood_at:
            self._stood_at, self._tries = standing, 0
        if self._tries >= _TRIES_MAX:
            return self._give_up("calls change nothing", self._last_ending())
        if self._tries and not self._just_waited:
            self._just_waited, self._wakings = True, self._wakings + 1
            return Expire()  # A dead caller's lease may be in the way.
        self._just_waited = False
        self._tries += 1
        self._calls += 1
        if read.checkpoint is None:
            return Invoke(view.next_call, "A", self._player.callers.turn)
        if read.pending:
            replies = tuple(map(self._reply, read.pending[: 1 if view.takes_one_answer else None]))
            return Resume(view.next_call, "A", replies, by_id=not view.owes_bare_answer)
        return Continue(view.next_call, "A")

    def _goes_round(self, pending: tuple[Question, ...]) -> bool:
        if self._askings_max is None or not pending:
            return False
        asked = askings(
            e.question for e in self._player.world.recorder.events if isinstance(e, Asked)
        )
        return all(asked[_node(question)] > self._askings_max for question in pending)

    def _release(self, view: View) -> Move | None:
        if view.thawable:
            return Thaw(view.thawable[0])
        self._wakings += 1
        standings = {n: f.standing for n, f in self._player.world.in_flight.items() if f.standing}
        if self._wakings > _WAKINGS_MAX:
            return self._give_up("calls wait for ever", f"calls {sorted(standings)}")
        movable = [number for number, standing in standings.items() if standing.can_move]
        sleepers = [number for number, standing in standings.items() if standing.sleeps]
        if candidates := movable or sleepers:
            return Thaw(candidates[self._wakings % len(candidates)])
        return Expire()

    def _reply(self, question: Question) -> Reply:
        """The default answer, or the next one each time that the app asks the same again."""
        askings = {
            (event.question.task, event.question.position)
            for event in self._player.world.recorder.events
            if isinstance(event, Asked)
            and event.question.payload == question.payload
            and _node(event.question) == _node(question)
        }
        choices = self._answers(question.payload)
        answer = choices[max(len(askings) - 2, 0) % len(choices)]
        return Reply(question.task.path, question.payload, answer)

    def _last_ending(self) -> str:
        events = self._player.world.recorder.events
        ended = next(event for event in reversed(events) if isinstance(event, CallEnded))
        return f"{ended.error}: {ended.message}" if ended.error else "each call reports success"

    def _give_up(self, cause: str, detail: str) -> Move | None:
        self._player.world.recorder.record(Stuck(cause, detail))
        return None


def askings(questions: Iterable[Question]) -> Counter[tuple[int, str]]:
    """How many different ones each node has asked in each turn, over all its visits."""
    nodes = {(question.task, question.position): _node(question) for question in questions}
    return Counter(nodes.values())


def _node(question: Question) -> tuple[int, str]:
    return question.task.turn, question.task.path.partition("#")[0]
