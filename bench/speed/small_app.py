"""The approval app as a user would write it, so that every tool can run the same graph."""

import operator
from typing import Annotated, TypedDict

from langchain_core.messages import AIMessage, ToolCall, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt

INPUT = {"messages": [{"role": "user", "content": "Delete record 42"}]}
deletions: list[int] = []


def delete_record(record_id: int) -> None:
    deletions.append(record_id)


def agent(state: MessagesState) -> dict:
    call = ToolCall(name="delete_record", args={"record_id": 42}, id="call-1")
    return {"messages": [AIMessage("", tool_calls=[call])]}


def tools(state: MessagesState) -> dict:
    approved = interrupt("Delete record 42?") == "yes"
    if approved:
        delete_record(42)
    return {"messages": [ToolMessage("deleted" if approved else "kept", tool_call_id="call-1")]}


def build(checkpointer):
    graph = StateGraph(MessagesState).add_sequence([agent, tools])
    return graph.add_edge(START, "agent").compile(checkpointer)


class Steps(TypedDict):
    steps: Annotated[list[int], operator.add]


def _chain(nodes: int, checkpointer):
    def ask(state: Steps) -> dict:
        if interrupt("Delete record 42?") == "yes":
            delete_record(42)
        return {"steps": [0]}

    steps = [(f"step{n}", lambda state, n=n: {"steps": [n]}) for n in range(1, nodes)]
    steps.insert(nodes // 2, ("ask", ask))
    graph = StateGraph(Steps).add_sequence(steps)
    return graph.add_edge(START, steps[0][0]).compile(checkpointer)


def three_nodes(checkpointer):
    return _chain(3, checkpointer)


def thirty_nodes(checkpointer):
    return _chain(30, checkpointer)
