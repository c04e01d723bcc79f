"""A question that a `@task` asks inside a subgraph is listed twice.

Affects langgraph 1.2.11 and 1.3.6. Usage: python subgraph_lists_question_twice.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt


class State(TypedDict):
    answer: str


@task
def ask() -> str:
    return interrupt("Approve?")


inner = StateGraph(State)
inner.add_node("asks", lambda state: {"answer": ask().result()}).add_edge(START, "asks")
inner.add_node("sibling", lambda state: {}).add_edge(START, "sibling")
outer = StateGraph(State).add_node("inner", inner.compile()).add_edge(START, "inner")


with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    listed = outer.compile(saver).invoke({"answer": ""}, config)["__interrupt__"]

print("ok" if len(listed) == 1 else f"BUG: one question is listed as {listed}")
