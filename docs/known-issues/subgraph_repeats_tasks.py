"""Inside a subgraph, a resume runs again the tasks that had finished beside the question.

That goes for parallel nodes, as here, and for `Send`s and `@task`s.

Affects langgraph 1.2.11, not 1.3.6. Usage: python subgraph_repeats_tasks.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

charges = []


class State(TypedDict):
    answer: str


inner = StateGraph(State)
inner.add_node("charge", lambda state: charges.append("charged")).add_edge(START, "charge")
inner.add_node("ask", lambda state: {"answer": interrupt("Send a receipt?")}).add_edge(START, "ask")
outer = StateGraph(State).add_node("inner", inner.compile()).add_edge(START, "inner")


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = outer.compile(saver)
    graph.invoke({"answer": ""}, config)
    graph.invoke(Command(resume="yes"), config)

print("ok" if len(charges) == 1 else f"BUG: the node ran {len(charges)} times")
