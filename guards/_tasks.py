"""The tasks of a run, and how each numbers the things that it does."""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from thawline.guards._internals import RunningTask
from thawline.guards._ordering import OrderCheck
from thawline.guards._progress import TaskResult
from thawline.guards._tool_calls import ToolCall

# Subgraphs are numbered as effects are, under a name that no effect can have.
_SUBGRAPH = None
_Name = str | None


@dataclass(eq=False)
class Task:
    """One attempt at a node, a `Send` or a `@task` call."""

    parent: "Step | None"
    namespace: str
    node: str
    step: int
    path: tuple[Any, ...]
    input: Any
    running: RunningTask
    earlier_results: tuple[TaskResult, ...] = ()

    @property
    def id(self) -> str:
        return self.namespace.rpartition(":")[2]

    @property
    def graph_namespace(self) -> str:
        """That of the graph whose checkpoint this task's writes go to."""
        if self.is_call and self.parent:
            return self.parent.scope.task.graph_namespace
        return "|".join(self.namespace.split("|")[: -2 if self.is_error_handler else -1])

    @property
    def graph_node(self) -> str:
        """The node that is being visited: for an error handler, the one that failed."""
        if self.is_error_handler:
            return self.namespace.split("|")[-2].rpartition(":")[0]
        return self.node

    @property
    def is_error_handler(self) -> bool:
        return self.path[-2:] == ("node_error_handler", False)

    @property
    def is_call(self) -> bool:
        return self.path[-1] is True

    @property
    def send_index(self) -> int | None:
        return self.path[1] if isinstance(self.path[1], int) else None


@dataclass(eq=False)
class Scope:
    """A stretch of a task that does things in a fixed order: its body, or one of its tool calls."""

    task: Task
    failed_calls: list[range]
    """The indexes of the `@task` calls of failed attempts. LangGraph counts on through a retry."""
    tool_call: int | None = None
    message: Sequence[ToolCall] = ()
    """The calls among which `tool_call` is a position."""
    subgraphs: dict[str, int] = field(default_factory=dict)
    """LangGraph numbers them too, but does not start over in a retry."""
    steps: defaultdict[tuple[str, str], set[int]] = field(default_factory=lambda: defaultdict(set))
    """In which supersteps each node of each subgraph has run."""
    counters: dict[_Name, Iterator[int]] = field(default_factory=dict)
    order: OrderCheck = field(default_factory=OrderCheck)

    def call_number(self, index: int) -> int:
        """What LangGraph's index of a `@task` call would be, had nothing failed."""
        return index - len({i for calls in self.failed_calls if calls.stop <= index for i in calls})


@dataclass(eq=False)
class Step:
    """One run of a task's body, or of a `Runnable` or tool inside it."""

    scope: Scope
    parent: "Step | None"
    input: Any
    calls_before: int
    """How many `@task` calls the task had made when this began."""
    tool: tuple[str, Any] | None = None
    """For a model's tool call: the tool and the arguments that it really runs with."""
    doubts: dict[_Name, str] = field(default_factory=dict)
    """Why an effect of this name, or with None of any name, cannot be keyed in here."""
    effects: set[str] = field(default_factory=set)
    """The names that were keyed in here, at any depth."""
    latest_child: "Step | None" = None
    failed_children: "list[Step]" = field(default_factory=list)
    tool_runs: "dict[str, Step]" = field(default_factory=dict)
    """The latest child for each tool call."""
    _numbers: dict[_Name, set[int]] = field(default_factory=dict)
    _reusable: dict[_Name, list[int]] = field(default_factory=dict)

    def lineage(self) -> Iterator["Step"]:
        """This step and those round it, up to the root graph's task."""
        step: Step | None = self
        while step:
            yield step
            step = step.parent

    def retry(self, failed: "Step") -> None:
        """Make this another attempt at `failed`, which numbers things as that did."""
        calls = range(failed.calls_before, self.calls_before)
        if failed.scope is self.scope:
            self._numbers = {name: set(numbers) for name, numbers in failed._numbers.items()}
            self._reusable = {name: sorted(numbers) for name, numbers in self._numbers.items()}
        self.scope.failed_calls = [*failed.scope.failed_calls, calls]

    def subgraph_number(self, namespace: str) -> int:
        if namespace not in self.scope.subgraphs:
            self.scope.subgraphs[namespace] = self.next_number(_SUBGRAPH)
        return self.scope.subgraphs[namespace]

    def next_number(self, name: _Name) -> int:
        steps = [step for step in self.lineage() if step.scope is self.scope]
        reusable = next((each for step in steps if (each := step._reusable.get(name))), None)
        counter = self.scope.counters.setdefault(name, itertools.count())
        number = reusable.pop(0) if reusable else next(counter)
        for step in steps:
            step._numbers.setdefault(name, set()).add(number)
            if number in step._reusable.get(name, ()):
                step._reusable[name].remove(number)
        return number
