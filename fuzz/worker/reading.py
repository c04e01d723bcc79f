"""Reads a thread as a caller would."""

import inspect
from collections.abc import AsyncIterator, Coroutine
from typing import Any

from langchain_core.runnables import RunnableConfig

from thawline.fuzz.worker.plain import plain, show
from thawline.fuzz.worker.protocol import Earlier, Order, Shown, Snapshot
from thawline.fuzz.worker.rig import Rig
from thawline.fuzz.worker.saver_gates import BLANK_STEP, describe
from thawline.models.history import Checkpoint

_NOT_RESULTS = ("__interrupt__", "__resume__", "__error__")


def read(rig: Rig, config: RunnableConfig, order: Order) -> Any:
    reading = _read(rig, config, order)
    return reading if rig.use_async else _finish(reading)


def _finish(reading: Coroutine[Any, Any, Snapshot]) -> Any:
    """On a sync rig the coroutine never suspends, so it needs no loop."""
    try:
        reading.send(None)
    except StopIteration as stop:
        return stop.value
    raise AssertionError("a sync read suspended")


async def _ask(rig: Rig, owner: Any, method: str, config: Any) -> Any:
    result = getattr(owner, f"a{method}" if rig.use_async else method)(config)
    if isinstance(result, AsyncIterator):
        return [item async for item in result]
    if inspect.isawaitable(result):
        return await result
    return list(result) if inspect.isgenerator(result) else result


async def _read(rig: Rig, config: RunnableConfig, order: Order) -> Snapshot:
    state = await _ask(rig, rig.graph, "get_state", config)
    past = await _past(rig, config) if order.with_past else []
    stored = await _ask(rig, rig.saver, "list", config) if order.with_stored else []
    is_blank = (state.metadata or {}).get("step") == BLANK_STEP
    return Snapshot(
        checkpoint=None if is_blank else state.config["configurable"].get("checkpoint_id"),
        values=plain(state.values),
        shown=await _unanswered(rig, state),
        next=tuple(state.next),
        finished=not state.tasks,
        past=tuple(past),
        violations=() if order.ledger is None else await rig.violations(order.ledger, state.values),
        stored=tuple(
            Checkpoint(*describe(item.parent_config or item.config, item.checkpoint, item.metadata))
            for item in stored
        ),
    )


async def _unanswered(rig: Rig, state: Any) -> tuple[Shown, ...]:
    # A task that has finished since it asked still lists its question.
    askers = [task for task in state.tasks if task.interrupts]
    done = {task.id for task in askers if task.result is not None}
    if any(task.id in done and (not task.result or task.name in state.next) for task in askers):
        # On 1.2.11 a task that asks a second time looks like one that returned nothing, and
        # `next` cannot settle it: the `Send`s of one node share their name.
        saved = await _ask(rig, rig.saver, "get_tuple", state.config)
        done &= {id for id, channel, _ in saved.pending_writes if channel not in _NOT_RESULTS}
    return tuple(show(one) for task in askers if task.id not in done for one in task.interrupts)


async def _past(rig: Rig, config: Any) -> list[Earlier]:
    past: list[Earlier] = []
    for state in reversed(await _ask(rig, rig.graph, "get_state_history", config)):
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
                past += await _past(rig, task.state)
    return past
