"""One node that asks three questions."""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt


class Form(TypedDict, total=False):
    title: str
    name: str
    age: int
    city: str


def form(state: Form) -> Form:
    return {"name": interrupt("name"), "age": interrupt("age"), "city": interrupt("city")}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    return StateGraph(Form).add_node(form).add_edge(START, "form").compile(checkpointer)
