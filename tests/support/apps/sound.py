"""Well-formed apps of different shapes. No finding on any of them is true."""

import asyncio
import datetime
import operator
import random
import time
import uuid
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import Annotated, TypedDict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.runtime import Runtime
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel


def act(what, detail=None):
    raise AssertionError("an effect's body must never run")


async def aact(what):
    raise AssertionError("an effect's body must never run")


class State(TypedDict, total=False):
    topic: str
    verdict: str
    log: Annotated[list, operator.add]


def line(*nodes, state=State, **options):
    return StateGraph(state, **options).add_sequence(nodes).add_edge(START, nodes[0].__name__)


def ask(state):
    return {"verdict": interrupt("Go ahead?")}


def finish(state):
    if state["verdict"] == "yes":
        act("finish")
    return {"log": ["finished"]}


builder = line(ask, finish)
compiled = line(ask, finish).compile(InMemorySaver())


async def ask_later(state):
    await asyncio.sleep(0.5)
    return ask(state)


async def finish_later(state):
    await asyncio.gather(aact("mail"), aact("text"))
    return {"log": ["finished"]}


async def async_factory(checkpointer):
    return line(ask_later, finish_later).compile(checkpointer)


@asynccontextmanager
async def managed(config):
    yield line(ask_later, finish).compile()


def fan_out():
    def sign(item):
        answer = interrupt(f"Sign {item}?")
        act("sign", [item, answer])
        return {"log": [f"{item}:{answer}"]}

    graph = StateGraph(State).add_node(sign)
    return graph.add_conditional_edges(START, lambda _: [Send("sign", n) for n in ("a", "b")])


def nested():
    def before(state):
        act("before")

    return (
        StateGraph(State)
        .add_sequence([before, ("inner", line(ask, finish).compile())])
        .add_edge(START, "before")
    )


def revising():
    def draft(state):
        act("draft")
        return {"log": ["draft"]}

    def review(state):
        accepted = interrupt("Good?") == "yes" or len(state["log"]) == 3
        return Command(goto=END if accepted else "draft")

    return line(draft, review)


def with_breakpoint(checkpointer):
    def prepare(state):
        return {"verdict": "yes"}

    return line(prepare, finish).compile(checkpointer, interrupt_before=["finish"])


@task
def reserve(topic):
    act("reserve", topic)
    return f"reserved {topic}"


@entrypoint()
def functional(request):
    reserved = reserve(request["topic"]).result()
    if interrupt("Confirm?") == "yes":
        act("confirm")
    return reserved


def volatile():
    def stamp(state):
        began = time.time()
        marks = [str(uuid.uuid4()), uuid.uuid4().hex[:8], datetime.datetime.now(), began]
        return {"log": [*marks, random.random(), random.randint(1, 3), random.random() < 0.5]}

    def confirm(state):
        return {"verdict": interrupt({"code": random.randint(1000, 9999), "at": time.time()})}

    def send(state):
        act("send", {"ticket": state["log"][1], "nonce": random.random()})
        return {"log": [time.time() - state["log"][3]]}

    return line(stamp, confirm, send)


@dataclass
class Context:
    user: str


def remembering():
    def remember(state, runtime: Runtime[Context]):
        visits = runtime.store.get(("users",), runtime.context.user).value["visits"]
        runtime.store.put(("users",), runtime.context.user, {"visits": visits + 1})
        return {"log": [visits]}

    store = InMemoryStore()
    store.put(("users",), "kim", {"visits": 41})
    return line(ask, remember, finish, context_schema=Context).compile(store=store)


class Model(BaseModel):
    topic: str
    verdict: str = ""


def typed():
    def decide(state: Model):
        return {"verdict": interrupt({"question": "Which?", "options": ["yes", "no"]})}

    def carry_out(state: Model, runtime):
        time.sleep(30)
        if runtime.execution_info.node_attempt == 1:
            raise ConnectionError
        act("carry out", state.verdict)

    graph = StateGraph(Model).add_node(decide).add_node(carry_out, retry_policy=RetryPolicy())
    return graph.add_edge(START, "decide").add_edge("decide", "carry_out")


def endless():
    def listen(state):
        return {"verdict": interrupt(f"Turn {len(state.get('log', []))}?")}

    return line(listen, finish).add_edge("finish", "listen")
