"""One exact schedule, written by hand."""

from collections.abc import Callable, Mapping, Set
from dataclasses import dataclass
from typing import Any, Literal, Self

from thawline.fuzz.config.target import check_name
from thawline.fuzz.errors import UsageError
from thawline.models import moves
from thawline.models.faults import DISTURBANCE_NEEDS, DISTURBANCES
from thawline.models.moves import Move, Reply
from thawline.models.reference import Question
from thawline.models.view import Landmark, View

Step = Callable[[View], Move]


@dataclass(frozen=True)
class Schedule:
    """Moves, chained. Calls count from 1, and workers are capital letters.

    A call runs to its end, unless the next moves hold it or hurt it at a gate. Give a gate by
    the start of its label, such as "effect charge"; a wrong one lists those that there are.
    After the last move, all calls are thawed and the thread is finished.
    """

    _steps: tuple[Step, ...] = ()
    _costly: frozenset[str] = frozenset()
    """The faults that change how a run is watched or read, and so are on only when wanted."""

    def invoke(self, worker: str = "A", *, input: int = 0) -> Self:
        """`input` is an index into the inputs."""
        return self._then(lambda view: moves.Invoke(view.next_call, worker, input))

    def resume(
        self, worker: str, answer: Any, *, to: str | None = None, by_id: bool = True
    ) -> Self:
        """Answer the open question, or the one of the task `to`."""
        return self._then(
            lambda view: moves.Resume(
                view.next_call, worker, (_reply(view.open_questions, to, answer),), by_id
            )
        )

    def resume_all(self, worker: str, answers: Mapping[str, Any]) -> Self:
        """Answer several questions at once, each named by its task."""
        return self._then(
            lambda view: moves.Resume(
                view.next_call, worker, _replies(view.open_questions, answers)
            )
        )

    def proceed(self, worker: str = "A") -> Self:
        """`invoke(None)`."""
        return self._then(lambda view: moves.Continue(view.next_call, worker))

    def resend(self, worker: str, call: int) -> Self:
        return self._then(lambda view: moves.Resend(view.next_call, worker, call))

    def other_thread(self, worker: str = "A") -> Self:
        """The next call on a second thread: its input, or its default answers."""
        return self._then(lambda view: moves.OtherThread(view.next_call, worker))

    def rewind(
        self, worker: str, checkpoint: str, answers: Mapping[str, Any] | None = None
    ) -> Self:
        """Run from an earlier checkpoint, such as "before review"."""

        def step(view: View) -> Move:
            replies = _replies(_landmark(view, checkpoint).questions, answers or {})
            return moves.Rewind(view.next_call, worker, checkpoint, replies)

        return self._then(step, {"edit"})

    def update(self, worker: str, checkpoint: str | None = None) -> Self:
        """`update_state`, with the first input as the values."""
        return self._then(lambda view: moves.Update(view.next_call, worker, checkpoint), {"edit"})

    def delete(self, worker: str) -> Self:
        return self._then(lambda view: moves.Delete(view.next_call, worker), {"edit"})

    def disturb(self, how: str, at: str) -> Self:
        """`how` is the `do` of a move in a case. The methods below are short for this."""
        check_name("disturbance", how, DISTURBANCES)

        def step(view: View) -> Move:
            gates = [gate for gate in view.upcoming if DISTURBANCES[how].fits(gate)]
            labels = [gate.label for gate in gates]
            fitting = [at] if at in labels else [label for label in labels if label.startswith(at)]
            if not fitting:
                listed = "; ".join(gate.label for gate in gates if not gate.within) or "none"
                raise UsageError(
                    f"the running call has no gate `{at}` to {how} at. It has: {listed}"
                )
            return moves.Disturb(how, fitting[0])

        return self._then(step, DISTURBANCE_NEEDS[how])

    def freeze(self, at: str) -> Self:
        return self.disturb("freeze", at)

    def delay(self, at: str) -> Self:
        """Hold this one gate for as long as the rest of the call can go on."""
        return self.disturb("delay", at)

    def crash(self, at: str) -> Self:
        return self.disturb("crash", at)

    def partition(self, at: str) -> Self:
        return self.disturb("partition", at)

    def cancel(self, at: str) -> Self:
        return self.disturb("cancel", at)

    def stall(self, at: str) -> Self:
        """Let an effect, a model call or a request take minutes, while timers run."""
        return self.disturb("stall", at)

    def drain(self, at: str) -> Self:
        return self.disturb("drain", at)

    def fail(self, at: str, *, saver: Literal["before", "after"] | None = None) -> Self:
        """Make an effect or a model call raise; or a saver call, before or after it acts."""
        kinds: dict[str | None, str] = {"before": "fail-before", "after": "fail-after"}
        return self.disturb(kinds.get(saver, "fail"), at)

    def thaw(self, call: int) -> Self:
        return self._then(lambda view: moves.Thaw(call))

    def expire(self) -> Self:
        """Let an hour pass."""
        return self._then(lambda view: moves.Expire())

    def skew(self, worker: str, seconds: int) -> Self:
        return self._then(lambda view: moves.Skew(worker, seconds))

    def heal(self, worker: str) -> Self:
        return self._then(lambda view: moves.Heal(worker))

    def _then(self, step: Step, faults: Set[str] = frozenset()) -> Self:
        return type(self)((*self._steps, step), self._costly | faults)


def _landmark(view: View, name: str) -> Landmark:
    for landmark in view.landmarks:
        if landmark.name == name:
            return landmark
    names = "; ".join(landmark.name for landmark in view.landmarks) or "none"
    raise UsageError(f"there is no checkpoint `{name}`. There are: {names}")


def _replies(questions: tuple[Question, ...], answers: Mapping[str, Any]) -> tuple[Reply, ...]:
    return tuple(_reply(questions, task, answer) for task, answer in answers.items())


def _reply(questions: tuple[Question, ...], task: str | None, answer: Any) -> Reply:
    meant = [question for question in questions if task in (None, question.task.path)]
    if len(meant) != 1:
        tasks = ", ".join(question.task.path for question in questions)
        raise UsageError(
            f"name one of the tasks that ask: {tasks}" if tasks else "no question is open"
        )
    return Reply(meant[0].task.path, meant[0].payload, answer)
