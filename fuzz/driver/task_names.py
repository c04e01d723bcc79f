"""Gives each task that a worker reports its logical name."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from thawline.fuzz.protocol.graph import TaskEntered
from thawline.models.reference import Task

_INDEXED = re.compile(r"(.*)\[(\d+)\]")

_Visits = dict[tuple[str, int], str]
"""The path of each task of one graph, by its segment and step."""


@dataclass
class _Branch:
    """What one run of the root graph has behind it."""

    turn: int
    visits: _Visits = field(default_factory=dict)
    awaits_load: bool = True
    attempts: Counter[str] = field(default_factory=Counter)
    """How often it has started each task, by namespace."""


class TaskNames:
    """Maps LangGraph's generated namespaces to a turn, a path and a visit."""

    def __init__(self) -> None:
        self._turns: dict[int, int] = {}
        self._handlers: dict[int, str] = {}
        self._edits: set[int] = set()
        self._branches: dict[int, _Branch] = {}
        self._touched: defaultdict[str, list[_Branch]] = defaultdict(list)
        # A subgraph's namespace holds its parent's task id, so it is one branch for all calls.
        self._nested: defaultdict[tuple[str, str], _Visits] = defaultdict(dict)
        self._names: dict[tuple[int, str], Task] = {}
        self._calls_made: defaultdict[str, Counter[int]] = defaultdict(Counter)
        """By namespace and attempt: LangGraph's count of that task's `@task` calls by then."""

    def call_started(self, call: int, turn: int, edits: bool, handler: str = "handler") -> None:
        self._handlers[call] = handler
        self._turns[call] = turn
        self._branches[call] = _Branch(turn)
        if edits:
            self._edits.add(call)

    def run_began(self, call: int, with_input: bool, turn: int | None = None) -> None:
        if with_input and call in self._edits:  # `update_state` runs a node's writers as a chain.
            return
        self._branches[call] = _Branch(
            self._turns[call] if turn is None else turn, awaits_load=not with_input
        )

    def loaded(self, call: int, checkpoint: str | None, step: int) -> None:
        branch = self._branches[call]
        if not branch.awaits_load or checkpoint is None:
            return
        branch.awaits_load = False
        # An edit drops the tasks that were under way, where a resume takes them up again.
        last_step = step if call in self._edits else step + 1
        if earlier := self._touched[checkpoint]:
            branch.turn = earlier[0].turn
        branch.visits = self._visits_at(checkpoint, last_step)
        earlier.append(branch)

    def saving(self, call: int, checkpoint: str) -> None:
        self._touched[checkpoint].append(self._branches[call])

    def entered(self, entered: TaskEntered) -> Task:
        branch = self._branches[entered.call]
        branch.attempts[entered.namespace] += 1
        segment = entered.segment
        if entered.is_call:
            segment = self._within_attempt(entered, branch.attempts[entered.parent])
        if entered.parent:
            graph = entered.namespace.rpartition("|")[0]
            visits = self._nested[entered.parent, graph]
            prefix = self.name(entered.call, entered.parent).path + "/"
            # LangGraph numbers a node's second and later subgraph calls in the namespace.
            if graph != entered.parent and (ordinal := graph.rpartition("|")[2]).isdigit():
                prefix += f"{ordinal}/"
        else:
            visits, prefix = branch.visits, ""
        node = _node(segment)
        before = {step for name, step in visits if _node(name) == node and step < entered.step}
        path = prefix + segment + (f"#{len(before) + 1}" if before else "")
        visits[segment, entered.step] = path
        task = self._names[entered.call, entered.namespace] = Task(branch.turn, path)
        return task

    def _within_attempt(self, entered: TaskEntered, attempt: int) -> str:
        """LangGraph counts a task's calls on through its retries. Each attempt's are the same."""
        indexed = _INDEXED.fullmatch(entered.segment)
        assert indexed is not None
        made, index = self._calls_made[entered.parent], int(indexed[2])
        made[attempt] = max(made[attempt], index + 1)
        before = max((count for at, count in made.items() if at < attempt), default=0)
        return f"{indexed[1]}[{index - before if index >= before else index}]"

    def name(self, call: int, namespace: str) -> Task:
        return self._names.get((call, namespace)) or Task(
            self._branches[call].turn, self._handlers[call]
        )

    def done_before(self, namespace: str, checkpoint: str, step: int) -> frozenset[Task]:
        """The tasks that a run from this checkpoint has no reason to repeat."""
        if namespace:
            turns = {task.turn for (_, known), task in self._names.items() if known == namespace}
            visits = self._nested[namespace, namespace]
        else:
            turns = {branch.turn for branch in self._touched[checkpoint][:1]}
            visits = self._visits_at(checkpoint, step)
        done = [path + "/" for (_, at), path in visits.items() if at <= step]
        return frozenset(
            task
            for task in self._names.values()
            if task.turn in turns and (task.path + "/").startswith(tuple(done))
        )

    def _visits_at(self, checkpoint: str, last_step: int) -> _Visits:
        return {
            visit: path
            for branch in self._touched[checkpoint]
            for visit, path in branch.visits.items()
            if visit[1] <= last_step
        }


def _node(segment: str) -> str:
    return segment.partition("[")[0]
