"""Sound apps with fallbacks, timeouts or a Store. No finding on any of them is true."""

import asyncio
import operator
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated, TypedDict

import anyio
import httpx
from langgraph.errors import NodeError
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, RetryPolicy, interrupt


def act(what, detail=None):
    raise AssertionError("an effect's body must never run")


async def aact(what):
    raise AssertionError("an effect's body must never run")


class State(TypedDict, total=False):
    topic: str
    verdict: str
    log: Annotated[list, operator.add]


def line(*nodes, **options):
    graph = StateGraph(State)
    for node in nodes:
        graph.add_node(node, **options.get(node.__name__, {}))
    for first, second in zip((START, *(node.__name__ for node in nodes)), nodes, strict=False):
        graph.add_edge(first, second.__name__)
    return graph


def side_by_side(**nodes):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node).add_edge(START, name)
    return graph


def ask(state):
    return {"verdict": interrupt("Go ahead?")}


def catches():
    def notify(state):
        try:
            act("mail")
        except ConnectionError:
            act("text")
            return {"log": ["texted"]}
        return {"log": ["mailed"]}

    return line(ask, notify)


def asks_for_help():
    def book(state):
        try:
            act("book")
        except ConnectionError:
            return Command(goto="escalate")
        return Command(goto=END, update={"log": ["booked"]})

    def escalate(state):
        return {"log": [interrupt("Book it by hand?")]}

    return line(book).add_node(escalate)


def has_error_handler():
    def ship(state):
        act("ship")
        return {"log": ["shipped"]}

    def apologise(state: State, error: NodeError):
        return {"log": ["sorry"]}

    return line(ask, ship, ship={"error_handler": apologise})


def retries():
    def charge(state):
        act("charge")
        return {"log": ["charged"]}

    return line(ask, charge, charge={"retry_policy": RetryPolicy()})


@task
def quote(source):
    act("quote", source)
    return source


@entrypoint()
def tries_each_source(request):
    for source in ("first", "second"):
        with suppress(ConnectionError):
            return quote(source).result()
    return "none"


def times_out():
    async def fetch(state):
        try:
            async with asyncio.timeout(5):
                await aact("fetch")
        except TimeoutError:
            return {"log": ["cached"]}
        return {"log": ["fresh"]}

    return line(ask, fetch)


def has_node_timeout():
    async def render(state):
        await aact("render")
        return {"log": ["rendered"]}

    retry = RetryPolicy(retry_on=Exception)
    return line(render, ask, render={"timeout": 20, "retry_policy": retry})


def beats():
    async def export(state):
        done = asyncio.Event()

        async def beat():
            while not done.is_set():
                with suppress(TimeoutError):
                    await asyncio.wait_for(done.wait(), 30)

        async with asyncio.TaskGroup() as group:
            group.create_task(beat())
            try:
                await asyncio.to_thread(act, "export")
            finally:
                done.set()

    return line(export, ask)


def waits_for_a_pool():
    def convert(state):
        with ThreadPoolExecutor() as pool:
            pool.submit(act, "convert").result()
        time.sleep(1)

    return line(ask, convert)


def reads_with_a_timeout():
    def look_up(state):
        try:
            httpx.get("https://rates.example/today", timeout=2)
        except httpx.TransportError:
            return {"log": ["yesterday"]}
        return {"log": ["today"]}

    return line(look_up, ask)


def shields():
    async def step(state):
        await aact("step")

    async def last(state):
        await aact("last")

    inner = line(step, last).compile(checkpointer=False)

    async def protect(state):
        await asyncio.shield(inner.ainvoke({}))

    return line(protect)


def cleans_up():
    async def work(state):
        try:
            await aact("work")
        finally:
            with anyio.CancelScope(shield=True):
                await asyncio.sleep(1)

    return line(ask, work)


def keeps_notes():
    def note(state, config, *, store):
        store.put(("notes", config["configurable"]["thread_id"]), "topic", {"is": state["topic"]})

    def recall(state, config, *, store):
        item = store.get(("notes", config["configurable"]["thread_id"]), "topic")
        act("recall", item.value)

    return line(note, ask, recall)


def last_writer_wins():
    def writer(name):
        def write(state, *, store):
            store.get(("profile",), "mood")
            store.put(("profile",), "mood", {"by": name})

        return write

    return side_by_side(left=writer("left"), right=writer("right"))


def appends_under_a_lock():
    lock = threading.Lock()

    def appender(name):
        def append(state, *, store):
            with lock:
                item = store.get(("lists",), "all")
                store.put(
                    ("lists",), "all", {"names": [*(item.value["names"] if item else ()), name]}
                )

        return append

    return side_by_side(one=appender("one"), two=appender("two"), three=appender("three"))


def peeks_at_a_sibling():
    def publish(state, *, store):
        store.put(("board",), "news", {"text": "out"})

    def peek(state, *, store):
        return {"log": [store.get(("board",), "news") is not None]}

    return side_by_side(publish=publish, peek=peek)


def sees_the_other_thread():
    def sign(state, config, *, store):
        for page in ("front", "back"):
            store.put(("guests",), config["configurable"]["thread_id"] + page, {"page": page})

    def count(state, *, store):
        act("greet", guests := len(store.search(("guests",))))
        return {"log": [guests]}

    return line(sign, ask, count)


def fills_a_cache():
    async def warm(state, *, store):
        if await store.aget(("cache",), "rates") is None:
            await asyncio.sleep(1)
            await store.aput(("cache",), "rates", {"euro": 1})

    return line(warm, ask)


def hands_off():
    def triage(state):
        return Command(graph=Command.PARENT, goto="specialist", update={"log": ["triaged"]})

    def specialist(state):
        act("advise", interrupt("Advise?"))

    graph = StateGraph(State).add_node("desk", line(triage).compile()).add_node(specialist)
    return graph.add_edge(START, "desk")
