"""With `durability="exit"`, a run whose checkpoint was never saved leaves its delta writes behind.

They are stored first, and do not show. Once the input is sent again, the channel holds it twice.

Affects langgraph 1.2.11, not 1.3.6. Usage: python delta_keeps_unsaved_run.py DSN
"""

import sys
import uuid
from contextlib import suppress
from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph


class DyingSaver(PostgresSaver):
    def put(self, config, checkpoint, metadata, new_versions):
        if metadata["step"] >= 0:
            raise ConnectionError
        return super().put(config, checkpoint, metadata, new_versions)


def append_all(items: list[str], writes: list[list[str]]) -> list[str]:
    return items + [item for write in writes for item in write]


class State(TypedDict):
    log: Annotated[list[str], DeltaChannel(append_all)]


builder = StateGraph(State).add_node("work", lambda state: {}).add_edge(START, "work")

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    with suppress(ConnectionError):
        dying = builder.compile(DyingSaver(saver.conn))
        dying.invoke({"log": ["unsaved"]}, config, durability="exit")
    graph = builder.compile(saver)
    returned = graph.invoke({"log": ["sent again"]}, config, durability="exit")
    read = graph.get_state(config).values

print("ok" if read == returned else f"BUG: invoke returned {returned}, get_state reads {read}")
