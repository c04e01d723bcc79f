"""Apps with one fault each, about the Store, a second thread, a timeout or a cancellation."""

import asyncio
import os
from concurrent.futures import ThreadPoolExecutor

import psycopg
from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt
from psycopg_pool import ConnectionPool
from robust import State, aact, act, ask, line, side_by_side


def adder(name):
    async def add(state, *, store):
        item = await store.aget(("lists",), "all")
        await asyncio.sleep(1)
        await store.aput(
            ("lists",), "all", {"names": [*(item.value["names"] if item else ()), name]}
        )

    return add


def parallel_appends():
    return side_by_side(one=adder("one"), two=adder("two"))


def shared_list():
    return side_by_side(only=adder("only"))


def last_seat():
    def sell(state, *, store):
        if store.get(("seats",), "1A") is None:
            store.put(("seats",), "1A", {"sold": True})
            act("sell")

    return line(sell)


def shared_client():
    client = {}

    def pay(state):
        client["account"] = state["topic"]
        act("sign in")
        act("pay", [state["topic"], client["account"]])

    return line(pay)


def parallel_rows():
    def query(text):
        with psycopg.connect(os.environ["DATABASE"], autocommit=True) as connection:
            cursor = connection.execute(text)
            return cursor.fetchone()[0] if cursor.description else None

    def take(state):
        number = query("SELECT coalesce(max(n), 0) + 1 FROM tickets")
        query(f"INSERT INTO tickets VALUES ({number})")
        return {"log": [number]}

    query("CREATE TABLE IF NOT EXISTS tickets (n int)")
    return side_by_side(left=take, right=take)


def blocks_the_loop():
    async def fetch(state):
        async with asyncio.timeout(5):
            act("fetch")

    return line(fetch)


def blocks_a_timed_node():
    async def fetch(state):
        act("fetch")

    return line(fetch, fetch={"timeout": 5})


def joins_a_slow_thread():
    def fetch(state):
        try:
            with ThreadPoolExecutor() as pool:
                pool.submit(act, "fetch").result(timeout=5)
        except TimeoutError:
            return {"log": ["gave up"]}

    return line(fetch)


def step_timeout(checkpointer):
    def fetch(state):
        act("fetch")

    graph = line(fetch).compile(checkpointer)
    graph.step_timeout = 5
    return graph


def retries_a_slow_thread():
    async def charge(state):
        try:
            await asyncio.wait_for(asyncio.to_thread(act, "charge"), 5)
        except TimeoutError:
            await asyncio.sleep(1)
            await asyncio.to_thread(act, "charge")

    return line(charge)


def streams_a_subgraph():
    async def first(state):
        await aact("first")

    async def second(state):
        await aact("second")

    inner = line(first, second).compile()

    async def outer(state):
        await inner.ainvoke(state)

    return line(outer)


def two_handoffs():
    def hand_up(**update):
        return lambda state: Command(graph=Command.PARENT, update=update)

    inner = side_by_side(left=hand_up(topic="left"), right=hand_up(verdict="right"))
    return StateGraph(State).add_node("inner", inner.compile()).add_edge(START, "inner")


def goes_to_a_question():
    def route(state):
        return Command(goto="review")

    def review(state):
        act("review", interrupt("Good?"))

    return line(route).add_node(review)


def changes_state_in_place():
    def begin(state):
        return {"log": ["begun"]}

    def meddle(state):
        state["log"].append("never saved")
        return {"verdict": "done"}

    return line(begin, meddle)


def acts_at_once():
    def send(state):
        act("send")

    return line(send)


def holds_one_connection(checkpointer):
    connection = psycopg.connect(os.environ["DATABASE"], autocommit=True)

    def look_up(state):
        connection.execute("SELECT 2")

    return line(ask, look_up).compile(checkpointer)


def holds_a_pool(checkpointer):
    pool = ConnectionPool(os.environ["DATABASE"], min_size=4, open=True)
    pool.wait()

    def look_up(state):
        with pool.connection() as connection:
            connection.execute("SELECT 2")

    return line(ask, look_up).compile(checkpointer)


class Tally:
    count = 0


def counts_in_two_threads():
    tally = Tally()

    def clear(state):
        tally.count = 0

    def bump(state):
        tally.count += 1

    def report(state):
        return {"log": [tally.count]}

    graph = line(clear).add_node("left", bump).add_node("right", bump).add_node(report)
    graph.add_edge("clear", "left").add_edge("clear", "right")
    return graph.add_edge(["left", "right"], "report")
