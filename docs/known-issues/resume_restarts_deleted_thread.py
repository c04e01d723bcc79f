"""A resume that arrives after `delete_thread` runs the graph from its start, with no input.

Affects langgraph 1.2.11 and 1.3.6. Usage: python resume_restarts_deleted_thread.py DSN
"""

import operator
import sys
import uuid
from typing import Annotated, TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict):
    log: Annotated[list[str], operator.add]


builder = StateGraph(State).add_node("ask", lambda state: {"log": [interrupt("Approve?")]})

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": (thread := str(uuid.uuid4()))}}
    graph = builder.add_edge(START, "ask").compile(saver)
    (question,) = graph.invoke({"log": ["input"]}, config)["__interrupt__"]
    saver.delete_thread(thread)
    graph.invoke(Command(resume={question.id: "yes"}), config)
    asks = graph.get_state(config).interrupts

print("BUG: the deleted thread is back, and asks its question" if asks else "ok")
