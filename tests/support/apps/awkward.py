"""Apps that misbehave, or that reach for the world."""

import asyncio
import functools
import os
import secrets
import socket
import sys
import threading

import psycopg
from faulty import State, act, ask_first, line, publish
from langgraph.graph import END
from langgraph.types import Command, interrupt

not_a_graph = 42
connections = []


def needs_a_key(state):
    return {"first": state["missing"]}


def dials(state):
    try:
        socket.create_connection(("127.0.0.1", int(os.environ["PORT"]))).close()
    except OSError:
        return {"first": "offline"}
    return {"first": "online"}


async def converses(state):
    """On a connection that stays open, and silent, while the call passes gates."""
    if not connections:
        connections.append(await asyncio.open_connection("127.0.0.1", int(os.environ["PORT"])))
    reader, writer = connections[0]
    writer.write(b"hello\n")
    return {"first": (await reader.readline()).decode()}


def queries(state):
    with psycopg.connect(os.environ["DATABASE_URL"]) as connection:
        return {"first": connection.execute("SELECT 'one'").fetchone()[0]}


def tosses(state):
    # Every other run of a process goes the other way, whatever the seed.
    tosses.count = getattr(tosses, "count", secrets.randbelow(2)) + 1
    return Command(goto=END if tosses.count % 2 else "publish", update={"first": "x"})


def prints(state):
    print("chatter from a node")
    return {"first": "x"}


def exits_on_no(state):
    if interrupt("Stay?") == "no":
        os._exit(3)


def when_raced(misbehave):
    inside = []

    def alone(state):
        if inside:
            misbehave()
        inside.append(1)
        act("alone")
        inside.pop()

    return line(State, ask_first, alone)


def spin():
    while True:
        pass


def quits(state):
    sys.exit("enough")


def waits_for_ever(state):
    threading.Event().wait()


def tells_secrets(state, config, runtime):
    told = [config["configurable"]["api_key"], runtime.context["session"], os.environ["PIN"]]
    act(f"{runtime.context['role']} {told}")
    return {"first": interrupt({"told": told, "padding": "." * 200})}


def charge(amount, request_id):
    raise AssertionError


def charges_with_key(state, config):
    receipt = charge(5, request_id=config["configurable"]["thread_id"])
    return {"second": receipt["id"]}


def rate():
    raise AssertionError


@functools.cache
def cached_rate():
    raise AssertionError


TABLE = (functools.partial(rate),)


def uses_rates(state, held=rate):
    assert [held(), TABLE[0](), cached_rate()] == [7, 7, 8]
    return {"first": "x"}


def nothing_published(ledger):
    assert not ledger, "something was published"


def published_what_was_said(ledger, state):
    return [entry["arguments"] for entry in ledger] == [{"what": f"publish:{state['first']}"}]


rejecting = line(State, needs_a_key)
dialling = line(State, dials)
conversing = line(State, converses, publish)
querying = line(State, queries)
tossing = line(State, tosses).add_node(publish)
printing = line(State, prints)
exiting_on_no = line(State, exits_on_no)
exiting = when_raced(lambda: os._exit(3))
spinning = when_raced(spin)
quitting = line(State, quits)
waiting = line(State, waits_for_ever)
telling = line(State, tells_secrets)
charging = line(State, ask_first, charges_with_key)
rating = line(State, uses_rates)
