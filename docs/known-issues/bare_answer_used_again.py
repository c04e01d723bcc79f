"""After a bare resume, a resume by id answers two questions: one with the earlier answer.

The bare answer stays among the checkpoint's pending writes, and the next question that has no
answer of its own takes it.

Affects langgraph 1.2.11 and 1.3.6. Usage: python bare_answer_used_again.py DSN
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
    city: str


def form(state: State) -> State:
    return {"name": interrupt("name"), "age": interrupt("age"), "city": interrupt("city")}


builder = StateGraph(State).add_node(form).add_edge(START, "form")

with PostgresSaver.from_conn_string(sys.argv[1]) as saver:
    saver.setup()
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    graph = builder.compile(saver)
    graph.invoke({}, config)
    [age] = graph.invoke(Command(resume="Ada"), config)["__interrupt__"]
    result = graph.invoke(Command(resume={age.id: 36}), config)

print("ok" if "__interrupt__" in result else f"BUG: nobody gave a city, yet the form is {result}")
