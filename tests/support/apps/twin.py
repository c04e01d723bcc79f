"""The same app as `twin.mjs`."""

import operator
import os
from typing import Annotated, TypedDict

import psycopg
from langgraph.graph import START, StateGraph
from langgraph.types import Send, interrupt


class State(TypedDict, total=False):
    log: Annotated[list[str], operator.add]


def act(what):
    raise AssertionError("a replaced function ran")


def ask(state):
    return {"log": [interrupt("Go?")]}


def pack(item):
    return {"log": [f"packed {item['name']}"]}


def send(state):
    with psycopg.connect(os.environ["DATABASE"], autocommit=True) as connection:
        connection.execute("SELECT pg_advisory_lock(1)")
        try:
            act("send")
        finally:
            connection.execute("SELECT pg_advisory_unlock(1)")
    return {"log": ["sent"]}


inner = StateGraph(State).add_node(send).add_edge(START, "send").compile()
graph = (
    StateGraph(State)
    .add_node(ask)
    .add_node(pack)
    .add_node("ship", lambda _: inner.invoke({"log": []}))
)
graph.add_conditional_edges("ask", lambda _: [Send("pack", {"name": name}) for name in "ab"])
graph.add_edge(START, "ask").add_edge("pack", "ship")
