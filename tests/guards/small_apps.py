"""Graphs with features that the built-in apps lack, and that some part of `Once` is there for."""

from typing import Annotated, TypedDict

from langgraph.channels import DeltaChannel
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from thawline.fuzz.worker.gates.effects import has_run, perform


class Account(TypedDict, total=False):
    owner: str
    paid: int


def payment():
    """The answer is the effect's argument, so it matters which answer stands."""

    def pay(state):
        amount = interrupt("How much?")
        perform("pay", {"amount": amount})
        return {"paid": amount}

    return StateGraph(Account).add_node(pay).add_edge(START, "pay")


def balance():
    return 0 if has_run("pay") else 100


def payout():
    """Pays out a balance, which reads differently once it is paid."""

    def look(state):
        return {"paid": balance()}

    def pay(state):
        perform("pay", {"amount": state["paid"]})

    return StateGraph(Account).add_sequence([look, pay]).add_edge(START, "look")


@task
def look():
    return balance()


@entrypoint()
def payout_by_tasks(account):
    amount = look().result()
    perform("pay", {"amount": amount})
    return {"paid": amount}


def extend(log, batches):
    return [*log, *(entry for batch in batches for entry in batch)]


class Diary(TypedDict, total=False):
    owner: str
    log: Annotated[list, DeltaChannel(extend)]


def diary():
    """Its state is rebuilt from the writes of the tip's ancestors."""

    def begin(state):
        return {"log": ["begun"]}

    def ask(state):
        return {"log": [interrupt("How much?")]}

    return StateGraph(Diary).add_sequence([begin, ask]).add_edge(START, "begin")
