"""Follows a run's tasks through LangChain's callbacks.

A node's config names its ancestors only by task id, which differs between branches. The callbacks
also say which `Send` or `@task` call each ancestor is, and when a node starts over.
"""

import itertools
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig

from thawline.guards._modes import AsyncMode, running_loop
from thawline.guards._progress import Progress, TaskResult

# Only a slow database or a subgraph under durability="exit" gets near it.
_HOLD_BACK_SECONDS = 10.0


@dataclass(eq=False)
class Task:
    """One attempt at a node, a `Send` or a `@task` call."""

    parent: "Scope | None"
    namespace: str
    node: str
    step: int
    path: tuple[Any, ...]
    input: Any
    earlier_results: tuple[TaskResult, ...] = ()

    @property
    def id(self) -> str:
        return self.namespace.rpartition(":")[2]

    @property
    def graph_namespace(self) -> str:
        """That of the graph whose checkpoint this task's writes go to."""
        if self.is_call and self.parent:
            return self.parent.task.graph_namespace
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

    def ancestry(self) -> list["Task"]:
        """From the root graph's task down to this one."""
        return [*(self.parent.task.ancestry() if self.parent else ()), self]


@dataclass(eq=False)
class Scope:
    """A stretch of a task that does things in a fixed order: its body, or one of its tool calls."""

    task: Task
    tool_call: int | None = None
    subgraphs: dict[str, int] = field(default_factory=dict)
    """LangGraph numbers them too, but does not start over when a node is retried."""
    steps: defaultdict[tuple[str, str], set[int]] = field(default_factory=lambda: defaultdict(set))
    """In which supersteps each node of each subgraph has run."""
    effects: dict[str, Iterator[int]] = field(default_factory=dict)

    def subgraph_number(self, namespace: str) -> int:
        return self.subgraphs.setdefault(namespace, len(self.subgraphs))

    def next_effect_number(self, name: str) -> int:
        return next(self.effects.setdefault(name, itertools.count()))


class TaskTree(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_custom_event = True

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._scopes: dict[UUID | None, Scope | None] = {}
        self._running: dict[UUID, Task] = {}

    def scope_of(self, config: RunnableConfig) -> Scope | None:
        return self._scopes.get(getattr(config.get("callbacks"), "parent_run_id", None))

    def task_started_as(self, run_id: UUID) -> Task | None:
        return self._running.get(run_id)

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        metadata = metadata or {}
        parent, namespace = self._scopes.get(parent_run_id), metadata.get("langgraph_checkpoint_ns")
        is_root = parent_run_id not in self._scopes
        if is_root or not namespace or (parent and parent.task.namespace == namespace):
            self._scopes[run_id] = parent
            return
        task = Task(
            parent,
            namespace,
            metadata["langgraph_node"],
            metadata["langgraph_step"],
            tuple(metadata["langgraph_path"]),
            inputs,
        )
        if task.is_call:
            task.earlier_results = tuple(self._progress.unstored_results.values())
        elif parent:
            parent.subgraph_number(task.graph_namespace)
            parent.steps[task.graph_namespace, task.graph_node].add(task.step)
        self._running[run_id], self._scopes[run_id] = task, Scope(task)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        if task := self._running.pop(run_id, None):
            task.input = None
            if task.is_call and task.parent and task.graph_namespace in self._progress.namespaces:
                self._progress.unstored_results[task.id] = TaskResult(task.parent.task.id)

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tool_call_id: str | None = None,
        **_: Any,
    ) -> None:
        scope = self._scopes.get(parent_run_id)
        # Parallel tools start in any order, and a model that is asked again invents new ids.
        if scope and scope.tool_call is None and tool_call_id:
            position = _position_of_tool_call(scope.task.input, tool_call_id)
            scope = scope if position is None else Scope(scope.task, position)
        self._scopes[run_id] = scope

    def on_retriever_start(
        self,
        serialized: Any,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        **_: Any,
    ) -> None:
        self._scopes[run_id] = self._scopes.get(parent_run_id)


class HoldBack(BaseCallbackHandler):
    """Keeps an async run's tasks from starting before their checkpoint is stored.

    Sync nodes that waited for it on the loop's executor could take every thread that the async
    saver needs. durability="sync" would do, but it breaks subgraphs with `checkpointer=False`.
    """

    ignore_llm = ignore_chat_model = ignore_custom_event = ignore_agent = ignore_retriever = True
    run_inline = True

    def __init__(self, mode: AsyncMode, tree: TaskTree, progress: Progress) -> None:
        self._mode = mode
        self._tree = tree
        self._progress = progress
        self._gave_up = False

    @property
    def ignore_chain(self) -> bool:
        return self._gave_up or running_loop() is not self._mode.loop

    async def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: UUID, **_: Any) -> None:
        task, progress = self._tree.task_started_as(run_id), self._progress
        if task and task.node != "__start__" and task.graph_namespace in progress.namespaces:
            checkpoint = task.graph_namespace, task.step - 1
            stored = await progress.within(
                _HOLD_BACK_SECONDS, lambda: checkpoint in progress.stored_steps
            )
            self._gave_up |= not stored


def _position_of_tool_call(state: Any, tool_call_id: str) -> int | None:
    fields = state if isinstance(state, Mapping) else getattr(state, "__dict__", {})
    for messages in (state, *fields.values()):
        for message in reversed(messages) if isinstance(messages, list) else ():
            is_tool_call = isinstance(message, dict) and message.get("type") == "tool_call"
            calls = messages if is_tool_call else getattr(message, "tool_calls", ())
            for position, call in enumerate(calls):
                if isinstance(call, dict) and call.get("id") == tool_call_id:
                    return position
    return None
