"""Small apps for the cases of faults that no built-in app fails under."""

import asyncio
import operator
from typing import Annotated, TypedDict

from langgraph.graph import START, StateGraph


def act(what: str) -> None:
    """Reaches the outside world."""


class State(TypedDict, total=False):
    log: Annotated[list[object], operator.add]


def last_seat():
    def sell(state, *, store):
        if store.get(("seats",), "1A") is None:
            store.put(("seats",), "1A", {"sold": True})
            act("sell")

    return StateGraph(State).add_node(sell).add_edge(START, "sell")


def charge_with_timeout():
    async def charge(state):
        try:
            await asyncio.wait_for(asyncio.to_thread(act, "charge"), 5)
        except TimeoutError:
            await asyncio.to_thread(act, "charge")

    return StateGraph(State).add_node(charge).add_edge(START, "charge")


def mail_then_subgraph():
    def draft(state):
        return {"log": ["drafted"]}

    def file(state):
        return {"log": ["filed"]}

    inner = StateGraph(State).add_sequence([draft, file]).add_edge(START, "draft").compile()

    def mail(state):
        act("mail")
        return inner.invoke({})

    return StateGraph(State).add_node(mail).add_edge(START, "mail")


def shared_tally():
    tally = {}

    def clear(state):
        tally["count"] = 0

    def bump(state):
        tally["count"] += 1

    def report(state):
        return {"log": [tally["count"]]}

    graph = StateGraph(State).add_node(clear).add_node("left", bump).add_node("right", bump)
    graph.add_node(report).add_edge(START, "clear").add_edge(["left", "right"], "report")
    return graph.add_edge("clear", "left").add_edge("clear", "right")
