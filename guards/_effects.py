"""Names each effect by its logical task, the same way on every branch and in every rerun."""

import hashlib
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id
from langgraph.config import get_config

from thawline.guards._call import Call, namespace_of
from thawline.guards._database import Source
from thawline.guards._marks import Mark, next_mark, stored_mark
from thawline.guards._modes import AsyncMode
from thawline.guards._progress import Progress
from thawline.guards._saver import Put, PutWrites, Saver, SaverGuard
from thawline.guards._task_tree import HoldBack, Scope, Task, TaskTree


@dataclass(frozen=True)
class Run:
    """One pass of a call through its graph."""

    call: Call
    progress: Progress
    tree: TaskTree


@dataclass(frozen=True)
class Effect:
    run: Run
    scope: Scope
    name: str
    number: int
    """How many of this name came before it in its scope."""
    checkpoint_ids: Mapping[str, str]
    """By namespace: what its task and each ancestor started from."""


def digest(description: str) -> str:
    return hashlib.sha256(description.encode()).hexdigest()


class EffectGuard(SaverGuard):
    _holds_tasks_back = True

    def __init__(self, connection: Source, **options: Any) -> None:
        super().__init__(connection, **options)
        self._runs: dict[Call | None, Run] = {}

    @asynccontextmanager
    async def _tracking(self, call: Call) -> AsyncIterator[None]:
        progress = Progress(self._mode, call)
        tree = TaskTree(progress)
        handlers: list[Any] = [tree]
        if self._holds_tasks_back and isinstance(self._mode, AsyncMode):
            handlers.append(HoldBack(self._mode, tree, progress))
        config = call.config
        call.config = merge_configs(config, {"callbacks": handlers})
        if call.options.get("durability") == "exit":  # Its effects would never get a checkpoint.
            call.options = {**call.options, "durability": "async"}
        self._runs[call] = Run(call, progress, tree)
        try:
            yield
        finally:
            del self._runs[call]
            call.config = config

    def _this_effect(self, name: str) -> Effect:
        """Call on the node's own thread and before any await, so that numbers follow its order."""
        try:
            config = get_config()
        except RuntimeError:
            config = {}
        run = self._runs.get(self._call_for(config))
        scope = run.tree.scope_of(config) if run else None
        if run is None or scope is None:
            raise RuntimeError(
                f"effect {name!r} has no task to be named after: "
                "run it inside a node, and run the graph through this guard"
            )
        checkpoint_ids = config["configurable"]["checkpoint_map"]
        return Effect(run, scope, name, scope.next_effect_number(name), checkpoint_ids)

    async def _describe(self, effect: Effect) -> str:
        progress, tasks = effect.run.progress, effect.scope.task.ancestry()
        saving = {task.graph_namespace for task in tasks} & progress.namespaces
        ids = {namespace: effect.checkpoint_ids[namespace] for namespace in saving}
        await progress.until(lambda: all(each in progress.marks for each in ids.values()))
        await self._await_stored(effect, set(ids.values()))
        marks = {namespace: progress.marks[each] for namespace, each in ids.items()}
        path = [_segment(task, marks.get(task.graph_namespace)) for task in tasks]
        position = [effect.scope.tool_call, effect.name, effect.number]
        return json.dumps([effect.run.call.thread_id, marks[""].turn, path, *position])

    async def _await_stored(self, effect: Effect, checkpoint_ids: set[str]) -> None:
        """Otherwise a crash could rerun the effect from other state, or in another turn."""
        progress, task = effect.run.progress, effect.scope.task
        await progress.until(lambda: checkpoint_ids <= progress.stored_ids)
        unstored = tuple(progress.unstored_results.values())
        if task.is_call:
            own = tuple(each for each in unstored if each.caller == task.id)
            unstored = task.earlier_results + own
        await progress.until_stored(unstored)

    async def _get_tuple(self, saver: Saver, config: RunnableConfig) -> CheckpointTuple | None:
        saved = await super()._get_tuple(saver, config)
        if run := self._runs.get(self._call_for(config)):
            namespace = namespace_of(config)
            run.progress.namespaces.add(namespace)
            if scope := run.tree.scope_of(config):
                scope.subgraph_number(namespace)  # A finished subgraph starts no task to count.
            if saved:
                checkpoint_id = saved.checkpoint["id"]
                run.progress.marks[checkpoint_id] = stored_mark(saved.checkpoint, saved.metadata)
                _note_stored(run.progress, namespace, checkpoint_id, saved.metadata)
        return saved

    async def _put(self, saver: Saver, put: Put) -> RunnableConfig:
        run = self._runs.get(self._call_for(put.config))
        mark = next_mark(await self._parent_mark(saver, put, run), put.checkpoint, put.metadata)
        if run:
            run.progress.marks[put.checkpoint["id"]] = mark
            run.progress.announce()
        config = await super()._put(saver, replace(put, metadata=mark.stamp(put.metadata)))
        if run:
            _note_stored(run.progress, namespace_of(put.config), put.checkpoint["id"], put.metadata)
        return config

    async def _parent_mark(self, saver: Saver, put: Put, run: Run | None) -> Mark | None:
        parent_id = get_checkpoint_id(put.config)
        if not parent_id:
            return None
        if run and parent_id in run.progress.marks:
            return run.progress.marks[parent_id]
        parent = await super()._get_tuple(saver, put.config)
        return stored_mark(parent.checkpoint, parent.metadata) if parent else None

    async def _put_writes(self, saver: Saver, put: PutWrites) -> None:
        run = self._runs.get(self._call_for(put.config))
        result = run.progress.unstored_results.get(put.task_id) if run else None
        if run is None or result is None:
            await super()._put_writes(saver, put)
            return
        result.arrived = True
        run.progress.announce()
        await super()._put_writes(saver, put)
        result.stored = True
        run.progress.unstored_results.pop(put.task_id, None)
        run.progress.announce()

    def _note_failure(self, call: Call, error: BaseException) -> None:
        super()._note_failure(call, error)
        if run := self._runs.get(call):
            run.progress.announce()


def _note_stored(
    progress: Progress, namespace: str, checkpoint_id: str, metadata: Mapping[str, Any]
) -> None:
    progress.stored_ids.add(checkpoint_id)
    progress.stored_steps.add((namespace, metadata.get("step", -1)))
    progress.announce()


def _segment(task: Task, mark: Mark | None) -> str:
    """Such as `tool1/graph1/sign[0]#2`. Stored keys rest on this spelling: never change it."""
    parent, prefix = task.parent, ""
    if parent and parent.tool_call is not None:
        prefix += f"tool{parent.tool_call}/"
    if task.is_call:
        return f"{prefix}{task.node}({task.path[2]})"
    if parent and (subgraph := parent.subgraph_number(task.graph_namespace)):
        prefix += f"graph{subgraph}/"
    if mark:
        visits = mark.visits.get(task.graph_node, 0)
    else:
        assert parent, "the root graph has a checkpointer"
        steps = parent.steps[task.graph_namespace, task.graph_node]
        visits = sum(step < task.step for step in steps)
    send = f"[{task.path[1]}]" if isinstance(task.path[1], int) else ""
    handler = "/handler" if task.is_error_handler else ""
    return f"{prefix}{task.graph_node}{send}#{visits + 1}{handler}"
