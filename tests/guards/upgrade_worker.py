"""Makes guarded calls with whichever thawline is installed, the released one or this one.

It reads an order on each line and serves it in a new process, which may be told to die.
"""

import json
import operator
import os
import signal
import sys
from typing import Annotated, TypedDict

import psycopg
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import Interrupt, Send, interrupt

from thawline import guards

PATIENCE_SECONDS = 20


class State(TypedDict):
    messages: Annotated[list, operator.add]


def in_a_row(**nodes):
    builder = StateGraph(State).add_sequence(list(nodes.items()))
    return builder.add_edge(START, next(iter(nodes)))


def ask(state):
    interrupt("Pay?")


def paying(pay, *orders):
    return lambda state: {"messages": [pay(order) for order in orders]}


def nodes(pay, saver):
    return in_a_row(ask=ask, first=paying(pay, "A", "B"), last=paying(pay, "C")).compile(saver)


def subgraphs(pay, saver):
    inner = [in_a_row(pay=paying(pay, order)).compile() for order in "ABC"]

    def call_each(state):
        interrupt("Pay?")
        return {"messages": [each.invoke({"messages": []})["messages"][0] for each in inner]}

    return in_a_row(each=call_each).compile(saver)


def sends(pay, saver):
    builder = in_a_row(ask=ask).add_node("pay", lambda order: {"messages": [pay(order)]})
    builder.add_conditional_edges("ask", lambda state: [Send("pay", order) for order in "ABC"])
    return builder.compile(saver)


def tasks(pay, saver):
    @entrypoint(saver)
    def main(state):
        interrupt("Pay?")
        return {"messages": [task(pay)(order).result() for order in "ABC"]}

    return main


class Model(BaseChatModel):
    _llm_type = "scripted"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, *arguments, **options):
        calls = [{"name": "refund", "args": {"order": each}, "id": each} for each in "XABC"]
        reply = AIMessage("", tool_calls=calls if messages[-1].type == "human" else [])
        return ChatResult(generations=[ChatGeneration(message=reply)])


def agent(pay, saver):
    """With X rejected, the two versions give the other calls different positions."""

    @tool
    def refund(order: str) -> str:
        """Refund an order."""
        return pay(order)

    review = HumanInTheLoopMiddleware({"refund": True})
    return create_agent(Model(), [refund], middleware=[review], checkpointer=saver)


def payer(guard, bank, order):
    def send(name, key=None):
        bank.execute("INSERT INTO payments VALUES (%s, %s) ON CONFLICT DO NOTHING", [name, key])
        if order.get("dies_in") == name:
            reply(died=True)
            os._exit(0)
        return f"paid {name}"

    def pay(name):
        if isinstance(guard, guards.Claim):
            receipt = guard.run("pay", lambda: send(name))
        else:
            receipt = send(name, guard.key("pay") if isinstance(guard, guards.Once) else None)
        if order.get("dies_after") == name:
            reply(died=True)
            os._exit(0)
        if order.get("waits_after") == name:
            reply(waiting=True)
            sys.stdin.readline()
        return receipt

    return pay


def serve(order):
    own, shared, bank = (psycopg.connect(order["dsn"], autocommit=True) for _ in range(3))
    guard = getattr(guards, order["guard"])(own)
    guard.setup()
    saver = PostgresSaver(shared)
    saver = guard.wrap(saver) if hasattr(guard, "wrap") else saver
    graph = globals()[order["app"]](payer(guard, bank, order), saver)
    given = order["input"]
    if "question" in order:
        given = guards.Resume((Interrupt(*order["question"]), given))
    config = {"configurable": {"thread_id": "1"}}
    if order["app"] in ("sends", "agent"):  # So that a death leaves the same payments in every run.
        config["max_concurrency"] = 1
    result = guard.invoke(graph, given, config)
    texts = [getattr(each, "content", each) for each in result.get("messages", ())]
    reply(
        questions=[[each.value, each.id] for each in result.get("__interrupt__", ())],
        receipts=[text for text in texts if text.startswith("paid")],
    )


def reply(**fields):
    print(json.dumps(fields), flush=True)


if __name__ == "__main__":
    reply(source=guards.__file__)
    while line := sys.stdin.readline():
        if os.fork() == 0:
            signal.alarm(PATIENCE_SECONDS)
            try:
                serve(json.loads(line))
            except Exception as error:
                reply(error=type(error).__name__, message=str(error))
            os._exit(0)
        if status := os.wait()[1]:
            reply(error="hung or crashed", message=status)
