"""A `DeltaChannel` reads back the writes of parallel nodes in another order than they applied.

The replay goes by task id, which is a hash, so the script tries several threads.

Affects langgraph 1.2.11, not 1.3.6. Usage: python delta_reorders_writes.py DSN
"""

import sys
import uuid
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph


def append_all(items: list[str], writes: list[list[str]]) -> list[str]:
    return items + [item for write in writes for item in write]


class State(TypedDict):
    log: Annotated[list[str], DeltaChannel(append_all)]


builder = StateGraph(State)
for name in "abcd":
    builder.add_node(name, lambda state, name=name: {"log": [name]}).add_edge(START, name)

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    graph = builder.compile(saver)
    for _ in range(10):
        config = {"configurable": {"thread_id": str(uuid.uuid4())}}
        returned = graph.invoke({"log": []}, config)
        read = graph.get_state(config).values
        if read != returned:
            break

print("ok" if read == returned else f"BUG: invoke returned {returned}, get_state reads {read}")
