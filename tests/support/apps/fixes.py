"""Handlers round `faulty.approval`."""

import psycopg
from langgraph.types import Command

from thawline import Handlers

resets = []


class Busy(Exception):
    pass


def invoke(graph, input, config):
    graph.invoke(input, config)


def create_orders(dsn):
    with psycopg.connect(dsn) as database:
        database.execute("CREATE TABLE IF NOT EXISTS orders (id text PRIMARY KEY, decided bool)")
        database.execute("INSERT INTO orders VALUES ('the-order', false) ON CONFLICT DO NOTHING")


def resume_once_per_order(graph, answer, config, dsn):
    """Keyed on a constant, so it passes only if the table is reset before each run."""
    with psycopg.connect(dsn) as database:
        if not database.execute("UPDATE orders SET decided = true WHERE NOT decided").rowcount:
            raise Busy
    graph.invoke(Command(resume=answer), config)


def resume_once_per_process(graph, answer, config):
    if not resets:
        return "busy"
    resets.clear()
    return graph.invoke(Command(resume=answer), config)


async def stream_input(graph, input, config):
    async for chunk in graph.astream(input, config):
        yield chunk


async def stream_answer(graph, answer, question, config):
    async for chunk in graph.astream(Command(resume={question.id: answer}), config):
        yield chunk


by_order = Handlers(
    invoke=invoke, resume=resume_once_per_order, setup=create_orders, refusals=(Busy,)
)
by_process = Handlers(
    invoke=invoke,
    resume=resume_once_per_process,
    reset=lambda: resets.append(True),
    is_refusal=lambda result: result == "busy",
)
refusing = Handlers(invoke=invoke, resume=lambda: "busy", is_refusal=lambda said: said == "busy")
misnamed = Handlers(invoke=invoke, resume=lambda reply: None)


def streaming():
    return Handlers(invoke=stream_input, resume=stream_answer)
