"""A save of a subgraph fails just before a `@task` in it asks, and the call raises nothing.

The caller is shown a question that cannot be answered: the resume asks it again.

Affects langgraph 1.2.11 and 1.3.6. Usage: python subgraph_hides_saver_error.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import task
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict):
    answer: str


class FailsOnce(PostgresSaver):
    has_failed = False

    def put(self, config, checkpoint, metadata, new_versions):
        is_due = config["configurable"]["checkpoint_ns"] and metadata["step"] == 0
        if is_due and not FailsOnce.has_failed:
            FailsOnce.has_failed = True
            raise ConnectionError
        return super().put(config, checkpoint, metadata, new_versions)


@task
def ask():
    return interrupt("Approve?")


inner = StateGraph(State).add_node("review", lambda state: {"answer": ask().result()})
outer = StateGraph(State).add_node("inner", inner.add_edge(START, "review").compile())

with FailsOnce.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = outer.add_edge(START, "inner").compile(saver)
    try:
        question = graph.invoke({"answer": ""}, config)["__interrupt__"][0]
    except ConnectionError:
        print("ok")
    else:
        result = graph.invoke(Command(resume={question.id: "yes"}), config)
        print(f"BUG: the failed save raised nothing, and the resume gives {result}")
