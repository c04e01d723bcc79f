"""A caller who waits for each reply, gives the default answers, and wants the thread finished."""

from collections import Counter
from collections.abc import Callable, Iterable
from typing import Protocol

from thawline.fuzz.driver.callers import Callers
from thawline.fuzz.driver.world import World
from thawline.models.history import Asked, CallEnded, Event
from thawline.models.moves import Continue, Invoke, Reply, Resume
from thawline.models.reference import Question
from thawline.models.values import Json, mask


class AppUse(Protocol):
    """How callers treat an app."""

    @property
    def inputs(self) -> tuple[Json, ...]: ...

    @property
    def answers(self) -> Callable[[Json], tuple[Json, ...]]: ...

    @property
    def askings_max(self) -> int | None:
        """How many questions of one node and turn the ending of a run answers."""


class PatientCaller:
    """Ends every run, and makes all the calls on the second thread."""

    def __init__(self, world: World, callers: Callers, use: AppUse, insists: bool = True) -> None:
        """One who `insists` sends an input again if it left nothing behind."""
        self.callers = callers
        self._world = world
        self._answers = use.answers
        self._askings_max = use.askings_max
        self._insists = insists

    def next_call(self, call: int, worker: str) -> Invoke | Resume | Continue | None:
        """None if nothing is left to do, or if only a read could tell."""
        callers, read = self.callers, self.callers.last_read
        pending = tuple(question for question, _ in callers.open)
        if not callers.is_read_fresh:
            if not (callers.last_ok and pending):
                return None
        elif read.checkpoint is None:
            return Invoke(call, worker, callers.turn)
        elif read.finished:
            is_owed = self._insists and callers.sendable_input(in_flight=False) == callers.turn
            return Invoke(call, worker, callers.turn) if is_owed else None
        if not pending:
            return Continue(call, worker)
        if self._goes_round(pending):
            return None
        replies = tuple(
            map(self._reply, pending[: 1 if self._world.traits.takes_one_answer else None])
        )
        return Resume(call, worker, replies, by_id=not callers.owes_bare_answer())

    def _events(self) -> list[Event]:
        return self._world.recorder.events_of(self.callers.thread)

    def _goes_round(self, pending: tuple[Question, ...]) -> bool:
        if self._askings_max is None:
            return False
        asked = askings(event.question for event in self._events() if isinstance(event, Asked))
        return all(asked[_node(question)] > self._askings_max for question in pending)

    def _reply(self, question: Question) -> Reply:
        """The default answer, or the next one each time that the app asks the same again."""
        askings = {
            (event.question.task, event.question.position)
            for event in self._events()
            if isinstance(event, Asked)
            and event.question.payload == question.payload
            and _node(event.question) == _node(question)
        }
        choices = self._answers(question.payload)
        answer = choices[max(len(askings) - 2, 0) % len(choices)]
        given = self._given_before_refusals(question)
        answer = next((one for one in choices if mask(one) in given), answer)
        return Reply(question.task.path, question.payload, answer)

    def _given_before_refusals(self, question: Question) -> list[Json]:
        """A fix may hold a caller to the answer of a call that broke off, and refuse any other."""
        ended = [event for event in self._events() if isinstance(event, CallEnded)]
        refused = {event.call for event in ended if event.status == "refused"}
        # One refusal may only mean that a dead caller's lease has yet to run out.
        if len(ended) < 2 or not {event.call for event in ended[-2:]} <= refused:
            return []
        return [
            answer
            for call, sent in self.callers.sent.items()
            for answered, answer in sent.started.answers
            if answered == question and call not in refused
        ]


def askings(questions: Iterable[Question]) -> Counter[tuple[int, str]]:
    """How many different ones each node has asked in each turn, over all its visits."""
    nodes = {(question.task, question.position): _node(question) for question in questions}
    return Counter(nodes.values())


def _node(question: Question) -> tuple[int, str]:
    return question.task.turn, question.task.path.partition("#")[0]
