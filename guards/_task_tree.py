"""Follows a run's tasks through LangChain's callbacks.

A node's config names its ancestors only by task id, which differs between branches. The callbacks
also say which `Send` or `@task` call each ancestor is, and when something starts over.
"""

from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp

from thawline.guards._fingerprints import fingerprint
from thawline.guards._internals import RunningTask
from thawline.guards._modes import AsyncMode, running_loop
from thawline.guards._progress import Progress, TaskResult
from thawline.guards._tasks import Scope, Step, Task
from thawline.guards._tool_calls import calls_beside, positions_of

# Only a slow database or a subgraph under durability="exit" gets near it.
_HOLD_BACK_SECONDS = 10.0

_RETRY_TAG = "retry:attempt:"


class TaskTree(BaseCallbackHandler):
    run_inline = True
    raise_error = True
    ignore_llm = ignore_chat_model = ignore_custom_event = True

    def __init__(self, progress: Progress) -> None:
        self._progress = progress
        self._steps: dict[UUID | None, Step | None] = {}
        self._running: dict[UUID, Task] = {}

    def step_of(self, config: RunnableConfig) -> Step | None:
        return self._steps.get(getattr(config.get("callbacks"), "parent_run_id", None))

    def task_started_as(self, run_id: UUID) -> Task | None:
        return self._running.get(run_id)

    def on_chain_start(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> None:
        metadata = metadata or {}
        parent, namespace = self._steps.get(parent_run_id), metadata.get("langgraph_checkpoint_ns")
        is_root = parent_run_id not in self._steps
        if is_root or not namespace or (parent and parent.scope.task.namespace == namespace):
            self._steps[run_id] = parent and _child(parent, inputs, tags)
            return
        task = self._running[run_id] = Task(
            parent,
            namespace,
            metadata["langgraph_node"],
            metadata["langgraph_step"],
            tuple(metadata["langgraph_path"]),
            inputs,
            RunningTask.starting(namespace),
        )
        calls = task.running.calls_made
        step = self._steps[run_id] = Step(Scope(task, [range(calls)]), parent, inputs, calls)
        if parent and task.is_call:
            task.earlier_results = tuple(self._progress.unstored_results.values())
            _doubt_if_repeated(step, parent)
        elif parent:
            parent.subgraph_number(task.graph_namespace)
            parent.scope.steps[task.graph_namespace, task.graph_node].add(task.step)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        task = self._running.pop(run_id, None)
        if task and task.is_call and task.parent:
            namespace = task.graph_namespace
            if namespace in self._progress.namespaces:
                self._progress.unstored_results[task.id] = TaskResult(
                    task.id,
                    task.parent.scope.task.id,
                    namespace,
                    task.running.checkpoint_ids[namespace],
                    task.running.writes,
                )
        if (step := self._steps.get(run_id)) and not task:
            step.input = None

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        step = self._steps.get(run_id)
        if step and step.parent and not isinstance(error, GraphBubbleUp):
            step.parent.failed_children.append(step)

    on_tool_error = on_retriever_error = on_chain_error

    def on_tool_start(
        self,
        serialized: Any,
        input_str: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        inputs: dict[str, Any] | None = None,
        tool_call_id: str | None = None,
        **_: Any,
    ) -> None:
        parent, arguments = self._steps.get(parent_run_id), input_str if inputs is None else inputs
        if parent is None or tool_call_id is None:
            self._steps[run_id] = parent and _child(parent, arguments, tags)
            return
        step = self._steps[run_id] = _tool_step(parent, tool_call_id, arguments, tags)
        step.tool = (serialized or {}).get("name", ""), arguments

    def on_retriever_start(
        self,
        serialized: Any,
        query: str,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        tags: list[str] | None = None,
        **_: Any,
    ) -> None:
        parent = self._steps.get(parent_run_id)
        self._steps[run_id] = parent and _child(parent, query, tags)


def _child(parent: Step, input: Any, tags: list[str] | None) -> Step:
    step = Step(parent.scope, parent, input, parent.scope.task.running.calls_made)
    parent.latest_child = step
    if parent.failed_children and any(tag.startswith(_RETRY_TAG) for tag in tags or ()):
        step.retry(parent.failed_children[-1])
    else:
        _doubt_if_repeated(step, parent)
    return step


def _tool_step(parent: Step, tool_call_id: str, arguments: Any, tags: list[str] | None) -> Step:
    """Parallel tools start in any order, and a model that is asked again invents new ids."""
    scope = parent.scope
    calls = calls_beside(scope.task.input, tool_call_id) if scope.tool_call is None else ()
    positions = positions_of(calls, tool_call_id)
    has_twin = len(positions) > 1
    if has_twin:
        positions = [each for each in positions if calls[each].get("args") == arguments]
    if len(positions) == 1:
        scope = Scope(scope.task, scope.failed_calls, positions[0], calls)
    identity = f"{scope.tool_call}/{tool_call_id}"
    earlier = parent.tool_runs.get(identity)
    # Outside a message, an id may be a constant of the app's.
    is_retry = earlier and (
        scope is not parent.scope
        or (earlier in parent.failed_children and _same_input(earlier.input, arguments))
    )
    step = Step(scope, parent, arguments, scope.task.running.calls_made)
    if earlier and is_retry:
        step.retry(earlier)
    elif scope is parent.scope:
        step = _child(parent, arguments, tags)
    if has_twin and len(positions) != 1:
        step.doubts[None] = "two tool calls of its message cannot be told apart"
    parent.tool_runs[identity] = step
    return step


def _doubt_if_repeated(step: Step, parent: Step) -> None:
    """A fallback, or a retry by the app's own loop, looks like the next item of a list."""
    task = step.scope.task
    for failed in list(parent.failed_children):
        if failed.scope.task is not task and failed.scope.task.id == task.id:
            parent.failed_children.remove(failed)  # A retry by policy, which takes its place.
            step.effects |= failed.effects
        elif failed.effects and _same_input(failed.input, step.input):
            reason = "a run with the same input failed after that effect, outside a retry policy"
            step.doubts.update(dict.fromkeys(failed.effects, reason))


def _same_input(left: Any, right: Any) -> bool:
    return left is right or fingerprint(left) == fingerprint(right)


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
