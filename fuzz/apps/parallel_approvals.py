"""Two nodes that ask for approval in the same superstep."""

import operator
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt


class Approvals(TypedDict):
    decisions: Annotated[list[str], operator.add]


def a(state: Approvals) -> Approvals:
    return {"decisions": [f"a:{interrupt('Approve a?')}"]}


def b(state: Approvals) -> Approvals:
    return {"decisions": [f"b:{interrupt('Approve b?')}"]}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    graph = StateGraph(Approvals)
    graph.add_node(a).add_edge(START, "a")
    graph.add_node(b).add_edge(START, "b")
    return graph.compile(checkpointer)
