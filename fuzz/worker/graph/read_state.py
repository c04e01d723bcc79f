"""Reads a thread as a caller would."""

import inspect
from collections.abc import AsyncIterator
from typing import Any

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.protocol.graph import Earlier, Order, Shown, Snapshot
from thawline.fuzz.worker.coroutines import without_a_loop
from thawline.fuzz.worker.gates.saver import BLANK_STEP, describe
from thawline.fuzz.worker.graph.assembly import Assembly
from thawline.fuzz.worker.to_json import plain, show

_NOT_RESULTS = ("__interrupt__", "__resume__", "__error__")


def read(assembly: Assembly, config: RunnableConfig, order: Order) -> Any:
    reading = _read(assembly, config, order)
    return reading if assembly.use_async else without_a_loop(reading)


async def _ask(assembly: Assembly, owner: Any, method: str, config: Any) -> Any:
    result = getattr(owner, f"a{method}" if assembly.use_async else method)(config)
    if isinstance(result, AsyncIterator):
        return [item async for item in result]
    if inspect.isawaitable(result):
        return await result
    return list(result) if inspect.isgenerator(result) else result


async def _read(assembly: Assembly, config: RunnableConfig, order: Order) -> Snapshot:
    state = await _ask(assembly, assembly.graph, "get_state", config)
    past = await _past(assembly, config) if order.with_past else []
    stored = await _ask(assembly, assembly.saver, "list", config) if order.with_stored else []
    is_blank = (state.metadata or {}).get("step") == BLANK_STEP
    return Snapshot(
        checkpoint=None if is_blank else state.config["configurable"].get("checkpoint_id"),
        values=plain(state.values),
        shown=await _unanswered(assembly, state),
        next=tuple(state.next),
        finished=not state.tasks,
        past=tuple(past),
        violations=()
        if order.ledger is None
        else await assembly.violations(order.ledger, state.values),
        stored=tuple(
            describe(item.parent_config or item.config, item.checkpoint, item.metadata)
            for item in stored
        ),
    )


async def _unanswered(assembly: Assembly, state: Any) -> tuple[Shown, ...]:
    # A task that has finished since it asked still lists its question.
    askers = [task for task in state.tasks if task.interrupts]
    done = {task.id for task in askers if task.result is not None}
    if any(task.id in done and (not task.result or task.name in state.next) for task in askers):
        # On 1.2.11 a task that asks a second time looks like one that returned nothing, and
        # `next` cannot settle it: the `Send`s of one node share their name.
        saved = await _ask(assembly, assembly.saver, "get_tuple", state.config)
        done &= {id for id, channel, _ in saved.pending_writes if channel not in _NOT_RESULTS}
    return tuple(show(one) for task in askers if task.id not in done for one in task.interrupts)


async def _past(assembly: Assembly, config: Any) -> list[Earlier]:
    past: list[Earlier] = []
    for state in reversed(await _ask(assembly, assembly.graph, "get_state_history", config)):
        configurable = {
            key: value
            for key, value in state.config["configurable"].items()
            if key.startswith("checkpoint_")
        }
        shown = tuple(show(question) for question in state.interrupts)
        step = state.metadata.get("step", -1)
        past.append(Earlier(configurable, step, plain(state.values), tuple(state.next), shown))
        for task in state.tasks:
            if isinstance(task.state, dict):
                past += await _past(assembly, task.state)
    return past
