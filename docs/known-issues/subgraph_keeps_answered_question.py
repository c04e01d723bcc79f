"""While a subgraph waits at a static breakpoint, `get_state` lists the question it asked before.

The parent keeps the subgraph's last question as a pending write, and a breakpoint does not replace
it. A caller who polls asks the user again, and a bare answer then lands on the next question.

Affects langgraph 1.2.11 and 1.3.6. Usage: python subgraph_keeps_answered_question.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict):
    answer: str


inner = StateGraph(State)
inner.add_node("ask", lambda state: {"answer": interrupt("Approve?")}).add_edge(START, "ask")
inner.add_node("act", lambda state: {}).add_edge("ask", "act")
outer = StateGraph(State).add_node("inner", inner.compile(interrupt_before=["act"]))
outer.add_edge(START, "inner")

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = outer.compile(saver)
    graph.invoke({"answer": ""}, config)
    graph.invoke(Command(resume="yes"), config)
    listed = [question.value for question in graph.get_state(config).interrupts]

print(f"BUG: {listed} was answered, and is still listed" if listed else "ok")
