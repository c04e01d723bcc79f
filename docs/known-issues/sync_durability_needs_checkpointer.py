"""With `durability="sync"`, a subgraph compiled with `checkpointer=False` raises AttributeError.

The subgraph inherits the durability, and waits for a save that it never began.

Affects langgraph 1.2.11 and 1.3.6. Usage: python sync_durability_needs_checkpointer.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph


class State(TypedDict):
    done: bool


inner = StateGraph(State).add_node("work", lambda state: {"done": True}).add_edge(START, "work")
outer = StateGraph(State).add_node("inner", inner.compile(checkpointer=False))
outer.add_edge(START, "inner")

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    try:
        outer.compile(saver).invoke({"done": False}, config, durability="sync")
        print("ok")
    except AttributeError as error:
        print(f"BUG: {error}")
