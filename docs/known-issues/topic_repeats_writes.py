"""An accumulating `Topic` takes a write twice when the saver is slow.

The saver is handed the channel's own list. Before it is serialised, the run appends the writes of
the tasks that finished beside a question, which are also stored as pending writes.

Affects langgraph 1.2.11 and 1.3.6. Usage: python topic_repeats_writes.py DSN
"""

import sys
import time
import uuid
from typing import Annotated, TypedDict

from langgraph.channels import Topic
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class SlowSaver(PostgresSaver):
    def put(self, *args):
        time.sleep(0.1)
        return super().put(*args)


class State(TypedDict):
    log: Annotated[list[str], Topic(str, accumulate=True)]


builder = StateGraph(State)
builder.add_node("asks", lambda state: {"log": [interrupt("Approve?")]}).add_edge(START, "asks")
builder.add_node("writes", lambda state: {"log": ["once"]}).add_edge(START, "writes")


with SlowSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = builder.compile(saver)
    graph.invoke({"log": ["input"]}, config)
    log = graph.invoke(Command(resume="yes"), config)["log"]

print("ok" if log == ["input", "yes", "once"] else f"BUG: the topic holds {log}")
