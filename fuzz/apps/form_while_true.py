"""A form that asks again until the answer is valid.

Each resume replays the loop from its start, and so reports the earlier rejections again.
"""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt

from thawline.fuzz.worker.gates.effects import effect


class Form(TypedDict, total=False):
    title: str
    age: int


@effect
def report_rejection(answer: int) -> None:
    """The ledger's entry stands for the report."""


def form(state: Form) -> Form:
    while True:
        age = interrupt("age")
        if age >= 0:
            return {"age": age}
        report_rejection(age)


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    return StateGraph(Form).add_node(form).add_edge(START, "form").compile(checkpointer)
