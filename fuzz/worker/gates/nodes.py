"""Watches a graph from outside: a callback handler for nodes and models, and `interrupt()`."""

import asyncio
import inspect
import sys
from collections.abc import Callable
from functools import wraps
from typing import Any, cast
from uuid import UUID

import langgraph.types
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.tracers.context import register_configure_hook
from langgraph.errors import GraphInterrupt, ParentCommand

from thawline.fuzz.protocol.graph import Heard, Raised, RunBegan, TaskEntered, TaskLeft
from thawline.fuzz.worker.calls import (
    GraphRun,
    LiveCall,
    agate,
    gate,
    gated_call,
    in_flight,
    reports,
)
from thawline.fuzz.worker.determinism.owners import current_owner, is_detached, own_call
from thawline.fuzz.worker.gates import acts, commands
from thawline.fuzz.worker.places import NAMESPACE, current_namespace, task_id
from thawline.fuzz.worker.to_json import plain, show
from thawline.models.gates import Gate


def _segment(metadata: dict[str, Any]) -> str:
    path = metadata.get("langgraph_path") or ()
    if path and path[0] == "__pregel_push":
        # A `Send` is (push, index, ...); a `@task` call is (push, caller's path, index, ...).
        index = path[1] if isinstance(path[1], int) else path[2]
        return f"{metadata['langgraph_node']}[{index}]"
    return str(metadata["langgraph_node"])


def _is_call(metadata: dict[str, Any]) -> bool:
    path: Any = metadata.get("langgraph_path") or ()
    return bool(path) and path[0] == "__pregel_push" and not isinstance(path[1], int)


def _gating(decide: Callable[..., Gate | None]) -> Any:
    """A callback that is a coroutine for the async manager and a function for the sync one."""

    def callback(*args: Any, **kwargs: Any) -> None:
        if wanted := decide(*args, **kwargs):
            gate(wanted)

    async def acallback(*args: Any, **kwargs: Any) -> None:
        if wanted := decide(*args, **kwargs):
            await agate(wanted)

    def choose(watcher: "Watcher") -> Any:
        asker_is_async = sys._getframe(1).f_code.co_flags & inspect.CO_COROUTINE
        return (acallback if asker_is_async else callback).__get__(watcher)

    return property(choose)


class Watcher(BaseCallbackHandler):
    """Hears LangChain's callbacks for one call, and makes gates of its nodes and model calls."""

    raise_error = True
    run_inline = True

    def __init__(self, call: LiveCall) -> None:
        self._call = call
        self._namespaces: dict[UUID, str] = {}
        self._paths: dict[str, str] = {}
        self._task_runs: set[UUID] = set()

    def _chain_started(
        self,
        serialized: Any,
        inputs: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: dict[str, Any] | None = None,
        **_: Any,
    ) -> Gate | None:
        call, metadata = self._call, metadata or {}
        namespace = self._namespaces[run_id] = metadata.get(NAMESPACE, "")
        if not namespace:
            with_input = inputs is not None and not isinstance(inputs, langgraph.types.Command)
            in_actor = own_call() is None
            reports.append(RunBegan(call.id, with_input, in_actor))
            call.graph_runs[run_id], call.has_run_graph = GraphRun(call), True
            if in_actor:
                current_owner.set(call.graph_runs[run_id])
            call.asking.clear()
            call.graph_error = None
            return None
        parent = self._namespaces.get(parent_run_id) if parent_run_id else None
        if parent is None or parent == namespace:
            return None
        segment, step = _segment(metadata), metadata["langgraph_step"]
        path = self._paths[namespace] = f"{self._paths.get(parent, '')}/{segment}".lstrip("/")
        call.tasks[task_id(namespace)] = path, step
        call.positions[current_owner.get(), namespace] = 0
        detached = is_detached() or asyncio._get_running_loop() is not call.loop
        reports.append(
            TaskEntered(call.id, namespace, parent, segment, step, _is_call(metadata), detached)
        )
        if segment == "__start__":
            return None
        call.namespaces[task_id(namespace)] = namespace
        self._task_runs.add(run_id)
        return Gate("node", task=path, step=step)

    def _model_started(
        self, *_: Any, metadata: dict[str, Any] | None = None, **__: Any
    ) -> Gate | None:
        task, step = self._call.place_of(task_id((metadata or {}).get(NAMESPACE, "")))
        return Gate("model", task=task, step=step)

    def on_chain_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if not self._namespaces.get(run_id) and not isinstance(error, GeneratorExit):
            self._call.graph_error = error
        self._chain_ended(run_id, None, error)

    def on_chain_end(self, outputs: Any, *, run_id: UUID, **_: Any) -> None:
        self._chain_ended(run_id, outputs, None)

    def _chain_ended(self, run_id: UUID, outputs: Any, error: BaseException | None) -> None:
        call = self._call
        if run := call.graph_runs.pop(run_id, None):
            run.has_ended = True
        if run_id in self._task_runs and not call.ended:
            self._task_runs.remove(run_id)
            namespace = self._namespaces[run_id]
            if isinstance(error, ParentCommand):
                commands.report_to_parent(call, namespace, error.args[0])
            raised = type(error).__name__ if error else ""
            reports.append(TaskLeft(call.id, namespace, raised, commands.nodes_named(outputs)))

    on_chain_start = _gating(_chain_started)
    on_chat_model_start = _gating(_model_started)
    on_llm_start = _gating(_model_started)


class _CurrentWatcher:
    """LangChain takes it for a context variable, and adds its value to every run's callbacks."""

    def get(self) -> Watcher | None:
        call = gated_call()
        if call and call.has_run_graph and own_call() is None:
            # A consumer has gone on to the next job, which is that of a call that still waits.
            queued = (one for one in in_flight.values() if one.on_end and not one.has_run_graph)
            call = next(queued, call)
        return cast(Watcher | None, call and call.watcher)


def install() -> None:
    """Call before anything imports `interrupt` by name."""
    register_configure_hook(cast(Any, _CurrentWatcher()), inheritable=True)
    original = langgraph.types.interrupt

    @wraps(original)
    def interrupt(value: Any, *args: Any, **kwargs: Any) -> Any:
        call = gated_call()
        if call is None:
            return original(value, *args, **kwargs)
        namespace = current_namespace()
        position = call.positions[current_owner.get(), namespace]
        call.positions[current_owner.get(), namespace] += 1
        acts.before_question(call, namespace, position)
        try:
            answer = original(value, *args, **kwargs)
        except GraphInterrupt as raised:
            shown = call.asking[namespace] = show(raised.args[0][0])
            reports.append(Raised(call.id, namespace, position, shown))
            raise
        reports.append(Heard(call.id, namespace, position, plain(value), plain(answer)))
        return answer

    vars(langgraph.types)["interrupt"] = interrupt
