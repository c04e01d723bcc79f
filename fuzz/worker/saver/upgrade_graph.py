"""A real graph that one saver leaves paused, finished or forked, and another takes to its end."""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, Send, interrupt

from thawline.models.store.ops import RunGraph

_ANSWERS_MAX = 4


def _extend(notes: list[str], batches: Any) -> list[str]:
    return [*notes, *(note for batch in batches for note in batch)]


class _Order(TypedDict, total=False):
    customer: str
    verdict: Any


class _State(_Order, total=False):
    items: Annotated[list[str], operator.add]
    notes: Annotated[list[str], DeltaChannel(_extend, snapshot_frequency=3)]


def _build(saver: Any) -> Any:
    review: Any = StateGraph(_Order)
    review.add_node("ask", lambda state: {"verdict": [interrupt("first?"), interrupt("second?")]})
    review.add_edge(START, "ask")
    graph: Any = StateGraph(_State)
    graph.add_node("greet", lambda state: {"notes": [f"hello {state['customer']}"]})
    graph.add_node("pick", lambda item: {"items": [item]})
    graph.add_node("review", review.compile())
    graph.add_node("close", lambda state: {"notes": [f"{len(state['items'])} items"]})
    graph.add_edge(START, "greet")
    branches = [Send("pick", "tea"), Send("pick", "milk"), "review"]
    graph.add_conditional_edges("greet", lambda state: branches)
    graph.add_edge("review", "close")
    return graph.compile(checkpointer=saver)


class _Caller:
    """Calls that graph on one thread, sync or async."""

    def __init__(self, saver: Any, use_async: bool, thread_id: str) -> None:
        self._graph = _build(saver)
        self._use_async = use_async
        self._config = {"configurable": {"thread_id": thread_id}}

    async def leave(self, state: str) -> None:
        await self._do("invoke", {"customer": "Ada"}, self._config)
        await self._do("invoke", Command(resume="yes"), self._config)
        if state != "paused":
            await self._do("invoke", Command(resume="no"), self._config)
        if state == "forked":
            early = next(one for one in await self._history() if one.next == ("greet",))
            fork = await self._do("update_state", early.config, {"customer": "Grace"}, START)
            await self._do("invoke", None, fork)

    async def finish(self) -> list[object]:
        """All that a caller sees of the thread as it is, and on the way through one more turn."""
        seen: list[object] = [(one.values, one.next) for one in await self._history()]
        for turn in (None, {"customer": "Edsger"}):
            if turn:
                await self._do("invoke", turn, self._config)
            for number in range(_ANSWERS_MAX):
                state = await self._do("get_state", self._config)
                seen.append((state.values, state.next, [one.value for one in state.interrupts]))
                if not state.interrupts:
                    break
                await self._do("invoke", Command(resume=f"answer {number}"), self._config)
        return seen

    async def _do(self, method: str, *args: Any) -> Any:
        if self._use_async:
            return await getattr(self._graph, f"a{method}")(*args)
        return getattr(self._graph, method)(*args)

    async def _history(self) -> list[Any]:
        if self._use_async:
            return [one async for one in self._graph.aget_state_history(self._config)]
        return list(self._graph.get_state_history(self._config))


async def run_graph(op: RunGraph, saver: Any, use_async: bool, thread_id: str) -> tuple[str, ...]:
    """Nothing, or the first thing that differs: as on a saver that was never swapped, and here."""
    caller = _Caller(saver, use_async, thread_id)
    if op.part == "leave":
        await caller.leave(op.state)
        return ()
    control = _Caller(InMemorySaver(), use_async, thread_id)
    await control.leave(op.state)
    usual, got = [*await control.finish(), "the end"], [*await caller.finish(), "the end"]
    return next(((str(a), str(b)) for a, b in zip(usual, got, strict=False) if a != b), ())
