"""A form that skips its first question once the account exists.

LangGraph matches answers to questions by position, so the rerun takes the name for the age.
"""

from typing import Any, TypedDict

from langgraph.graph import START, StateGraph
from langgraph.pregel import Pregel
from langgraph.types import Checkpointer, interrupt

from thawline.fuzz.worker.gates.effects import effect, has_run


class Form(TypedDict, total=False):
    title: str
    complete: bool


@effect
def create_account(name: str) -> None:
    """The ledger's entry stands for the account."""


def form(state: Form) -> Form:
    if not has_run("create_account"):
        create_account(interrupt("name"))
    age = interrupt("age")
    return {"complete": age is not None}


def build(checkpointer: Checkpointer, use_async: bool) -> Pregel[Any, Any, Any, Any]:
    return StateGraph(Form).add_node(form).add_edge(START, "form").compile(checkpointer)
