"""A form with an effect between its two questions.

The second answer runs the node from its start, and so sends the welcome again.
"""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt

from thawline.fuzz.worker.gates.effects import effect


class Form(TypedDict, total=False):
    title: str
    name: str
    age: int


@effect
def send_welcome(name: str) -> None:
    """The ledger's entry stands for the message."""


def form(state: Form) -> Form:
    name = interrupt("name")
    send_welcome(name)
    return {"name": name, "age": interrupt("age")}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    return StateGraph(Form).add_node(form).add_edge(START, "form").compile(checkpointer)
