"""Runs a specification through a script.

A turn is one coroutine, stepped by hand: each call of the script lets it run until every task in
it has finished or waits.
"""

from __future__ import annotations

import types
from collections import Counter
from collections.abc import Coroutine, Generator, Sequence
from dataclasses import dataclass, field
from typing import Any

from thawline.models.graph.spec import (
    GOTO,
    START,
    Entrypoint,
    Function,
    Graph,
    Send,
    State,
    Subgraph,
)
from thawline.models.graph.state import apply_writes, empty_state
from thawline.models.reference import (
    Answers,
    Effect,
    Input,
    Outcome,
    Proceed,
    Question,
    Script,
    Task,
)
from thawline.models.values import Json, matches


@dataclass(frozen=True)
class GraphModel:
    """The `Reference` for a specification."""

    spec: Graph | Entrypoint

    def outcome(self, script: Script) -> Outcome:
        """Where `script` leaves a new thread.

        Raises ValueError if it does not start with an `Input`, or answers a question that is not
        pending. A `Proceed` while questions are pending asks them again.
        """
        if not script or not isinstance(script[0], Input):
            raise ValueError("a script starts with an Input")
        thread = _Thread()
        root = (
            _GraphRun(thread, self.spec, prefix="")
            if isinstance(self.spec, Graph)
            else _EntrypointRun(thread, self.spec)
        )
        for step in script:
            match step:
                case Input():
                    thread.turn = step.turn
                    turn = _Stepper(root.run(step.value))
                case Answers():
                    thread.accept(step)
                case Proceed():
                    pass
                case _:
                    raise ValueError("the model knows no edits")
            thread.pending.clear()
            turn.advance()
        return Outcome(
            returned=root.returned(),
            values=root.values(),
            pending=tuple(thread.pending),
            finished=root.finished,
            effects=tuple(thread.effects),
            executions=dict(thread.executions),
        )


@dataclass
class _Thread:
    """What the tasks of a thread share with its caller."""

    turn: int = 0
    pending: list[Question] = field(default_factory=list)
    answers: dict[tuple[Task, int], Json] = field(default_factory=dict)
    effects: list[Effect] = field(default_factory=list)
    executions: Counter[Task] = field(default_factory=Counter)

    def accept(self, answers: Answers) -> None:
        for question, answer in answers.given:
            if not any(
                (asked.task, asked.position) == (question.task, question.position)
                and matches(asked.payload, question.payload)
                for asked in self.pending
            ):
                raise ValueError(f"{question} is not pending")
            self.answers[question.task, question.position] = answer


@types.coroutine
def _next_call() -> Generator[None, None, None]:
    """Wait until the caller resumes the thread."""
    yield


@dataclass
class _Stepper:
    """The state of one thread, advanced call by call."""

    coroutine: Coroutine[Any, Any, Json]
    done: bool = False
    result: Json = None

    def advance(self) -> None:
        if self.done:
            return
        try:
            self.coroutine.send(None)
        except StopIteration as stop:
            self.done, self.result = True, stop.value


class _TaskRun:
    """One logical task, and the `Context` of its body."""

    def __init__(
        self, thread: _Thread, path: str, node: Function | Subgraph, argument: Json
    ) -> None:
        self._thread = thread
        self._task = Task(thread.turn, path)
        self._questions = 0
        self._calls = 0
        self._attempts_per_start = 1
        self.progress = _Stepper(
            node.body(self, argument)
            if isinstance(node, Function)
            else self._run_subgraph(node, argument)
        )

    def start(self) -> None:
        """Go on from where the body waits. LangGraph gets there by starting it again."""
        self.progress.advance()
        self._thread.executions[self._task] += self._attempts_per_start

    async def ask(self, payload: Json) -> Json:
        position = self._questions
        self._questions += 1
        while (self._task, position) not in self._thread.answers:
            self._thread.pending.append(Question(self._task, position, payload))
            await _next_call()
        return self._thread.answers.pop((self._task, position))

    async def perform(self, name: str, arguments: Json) -> None:
        self._thread.effects.append(Effect(self._task, name, arguments))

    async def fail_first_attempt(self) -> None:
        self._attempts_per_start = 2

    async def call(self, functions: Sequence[Function], argument: Json) -> list[Json]:
        tasks = [
            _TaskRun(self._thread, f"{self._task.path}/{each.name}[{index}]", each, argument)
            for index, each in enumerate(functions, start=self._calls)
        ]
        self._calls += len(tasks)
        return await _run_together(tasks)

    async def _run_subgraph(self, node: Subgraph, value: State) -> State:
        state = await _GraphRun(self._thread, node.graph, prefix=f"{self._task.path}/").run(value)
        keys = node.graph.outputs
        output = {key: state[key] for key in state if keys is None or key in keys}
        return node.adapter(value, output) if node.adapter else output


async def _run_together(tasks: Sequence[_TaskRun]) -> list[Json]:
    """Each call starts every unfinished task, whether or not it brings that task an answer."""
    while True:
        for task in tasks:
            if not task.progress.done:
                task.start()
        if all(task.progress.done for task in tasks):
            return [task.progress.result for task in tasks]
        await _next_call()


class _GraphRun:
    """A graph's state and supersteps. The root's lasts for all turns; a subgraph's for one task."""

    def __init__(self, thread: _Thread, graph: Graph, prefix: str) -> None:
        self._thread = thread
        self._graph = graph
        self._prefix = prefix
        self._nodes = {node.name: node for node in graph.nodes}
        self._state = empty_state(graph.channels)
        self._tasks: list[_TaskRun] = []
        self.finished = False

    def values(self) -> State:
        """A reader sees the writes of finished tasks even while their siblings wait."""
        writes = [task.progress.result for task in self._tasks if task.progress.done]
        return self._apply(writes)

    def returned(self) -> State:
        return self.values()

    async def run(self, value: State) -> State:
        # A superstep that an earlier turn left unfinished is dropped whole.
        self._tasks = []
        visits: Counter[str] = Counter()
        arrived: dict[str, set[str]] = {join.target: set() for join in self._graph.joins}
        writes = [(START, value)]
        while True:
            names, sends = self._successors(writes, arrived)
            self._state = self._apply([write for _, write in writes])
            self._tasks = []
            upcoming = [*names, *(send.node for send in sends)]
            self.finished = not upcoming
            if self._has_breakpoint([name for name, _ in writes], upcoming):
                await _next_call()
            if self.finished:
                return self._state
            visits.update(set(upcoming))
            self._tasks = [self._task(name, "", visits[name], self._state) for name in names] + [
                self._task(send.node, f"[{index}]", visits[send.node], send.argument)
                for index, send in enumerate(sends)
            ]
            writes = list(zip(upcoming, await _run_together(self._tasks), strict=True))

    def _apply(self, writes: Sequence[State]) -> State:
        return apply_writes(self._graph.channels, self._state, writes)

    def _has_breakpoint(self, ran: Sequence[str], upcoming: Sequence[str]) -> bool:
        """Breakpoints between the same two supersteps make one pause."""
        graph = self._graph
        return not (graph.pause_after.isdisjoint(ran) and graph.pause_before.isdisjoint(upcoming))

    def _successors(
        self, writes: Sequence[tuple[str, State]], arrived: dict[str, set[str]]
    ) -> tuple[list[str], list[Send]]:
        """The next superstep, in the order its writes apply: nodes by name, then the `Send`s."""
        targets: list[str | Send] = []
        for name, write in writes:
            targets += [target for source, target in self._graph.edges if source == name]
            targets += write.get(GOTO, ()) if isinstance(write, dict) else ()
            for router in self._graph.routers:
                if router.source == name:
                    targets += router.choose(self._apply([write]))
        for join in self._graph.joins:
            arrived[join.target].update(name for name, _ in writes)
            if arrived[join.target].issuperset(join.sources):
                arrived[join.target].clear()
                targets.append(join.target)
        return (
            sorted({target for target in targets if isinstance(target, str)}),
            [target for target in targets if isinstance(target, Send)],
        )

    def _task(self, name: str, index: str, visit: int, argument: Json) -> _TaskRun:
        path = f"{self._prefix}{name}{index}" + (f"#{visit}" if visit > 1 else "")
        return _TaskRun(self._thread, path, self._nodes[name], argument)


class _EntrypointRun:
    """An entrypoint, whose only state is the result of its last finished turn."""

    def __init__(self, thread: _Thread, entrypoint: Entrypoint) -> None:
        self._thread = thread
        self._function = entrypoint.function
        self._previous: Json = None
        self.finished = False

    def values(self) -> Json:
        return self._previous

    def returned(self) -> Json:
        return self._previous if self.finished else {}

    async def run(self, value: Json) -> None:
        self.finished = False
        argument = {"input": value, "previous": self._previous}
        task = _TaskRun(self._thread, self._function.name, self._function, argument)
        [self._previous] = await _run_together([task])
        self.finished = True
