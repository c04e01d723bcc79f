"""While a node waits at its second question, `get_state().next` is empty, as on a finished thread.

The stored answer to the first question is taken for the node's result.

Affects langgraph 1.2.11, not 1.3.6. Usage: python next_is_empty_at_second_question.py DSN
"""

import sys
import uuid
from typing import TypedDict

from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt


class State(TypedDict, total=False):
    name: str
    age: int


def form(state: State) -> State:
    return {"name": interrupt("name"), "age": interrupt("age")}


builder = StateGraph(State).add_node(form).add_edge(START, "form")

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = builder.compile(saver)
    graph.invoke({}, config)
    graph.invoke(Command(resume="Ada"), config)
    state = graph.get_state(config)

print("ok" if state.next else f"BUG: {state.interrupts[0].value!r} is pending, and next is ()")
