"""After new input on a paused thread, a join counts a branch of the abandoned run.

New input drops the pending tasks but not the join's arrivals, so the join can run before one of
the nodes that it waits for.

Affects langgraph 1.2.11 and 1.3.6. Usage: python join_remembers_abandoned_run.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

ran = []


class State(TypedDict):
    first_run: bool


def node(name: str):
    def run(state: State) -> None:
        if name == "b" and state["first_run"]:
            interrupt("Approve?")
        ran.append(name)

    return run


builder = StateGraph(State)
for name in ("a", "b", "detour", "longer_detour", "join"):
    builder.add_node(name, node(name))
builder.add_conditional_edges(
    START, lambda state: ["a", "detour"] if state["first_run"] else ["b", "longer_detour"]
)
builder.add_conditional_edges("detour", lambda state: "b" if state["first_run"] else "a")
builder.add_edge("longer_detour", "detour")
builder.add_edge(["a", "b"], "join")


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = builder.compile(saver)
    graph.invoke({"first_run": True}, config)
    ran.clear()
    graph.invoke({"first_run": False}, config)

print("ok" if ran[-2:] == ["a", "join"] else f"BUG: the second run went {ran}")
