"""One approval and one charge, with a racy fix and a right one behind each door."""

import asyncio
import os
import queue
import sqlite3
import threading
import time
from contextlib import closing
from functools import cache
from typing import TypedDict

from langgraph.graph import START, StateGraph
from langgraph.types import Command, interrupt

import thawline

TABLE = "CREATE TABLE IF NOT EXISTS decided (thread text PRIMARY KEY)"
SELECT = "SELECT 1 FROM decided WHERE thread = '{}'"
INSERT = "INSERT INTO decided VALUES ('{}') ON CONFLICT DO NOTHING RETURNING 1"


class State(TypedDict):
    topic: str


class Taken(Exception):
    pass


def charge(topic):
    raise AssertionError("a replaced function ran")


def review(state):
    if interrupt("Charge?") == "yes":
        charge(state["topic"])


graph = StateGraph(State).add_node(review).add_edge(START, "review").compile()


def start(input, config):
    graph.invoke(input, config)


async def astart(input, config):
    await graph.ainvoke(input, config)


def behind(decide, setup=None):
    """`decide` says whether this caller may resume."""

    def resume(answer, thread_id, config, dsn):
        if not decide(dsn, thread_id):
            raise Taken
        graph.invoke(Command(resume=answer), config)

    async def aresume(answer, thread_id, config, dsn):
        if not await decide(dsn, thread_id):
            raise Taken
        await graph.ainvoke(Command(resume=answer), config)

    invoke, resume = (astart, aresume) if asyncio.iscoroutinefunction(decide) else (start, resume)
    return thawline.Handlers(invoke=invoke, resume=resume, setup=setup, refusals=(Taken,))


def sql_fixes(transaction):
    """`transaction` is given a function of `ask`, which sends one statement and gives its rows."""

    def racy(dsn, thread):
        return transaction(
            dsn, lambda ask: not ask(SELECT.format(thread)) and (ask(INSERT.format(thread)) or True)
        )

    def right(dsn, thread):
        return transaction(dsn, lambda ask: ask(INSERT.format(thread)))

    def setup(dsn):
        transaction(dsn, lambda ask: ask(TABLE))

    return behind(racy, setup), behind(right, setup)


def async_sql_fixes(transaction):
    async def racy(dsn, thread):
        async def check_then_insert(ask):
            return not await ask(SELECT.format(thread)) and (
                await ask(INSERT.format(thread)) or True
            )

        return await transaction(dsn, check_then_insert)

    async def right(dsn, thread):
        return await transaction(dsn, lambda ask: ask(INSERT.format(thread)))

    async def setup(dsn):
        await transaction(dsn, lambda ask: ask(TABLE))

    return behind(racy, setup), behind(right, setup)


def rows(cursor):
    return cursor.fetchall() if cursor.description else []


def on_psycopg2(dsn, work):
    import psycopg2

    with closing(psycopg2.connect(dsn)) as connection, connection, connection.cursor() as cursor:
        return work(lambda text: cursor.execute(text) or rows(cursor))


def on_pg8000(dsn, work):
    from urllib.parse import urlsplit

    import pg8000.native

    url = urlsplit(dsn)
    with pg8000.native.Connection(url.username, url.hostname, url.path[1:], url.port) as connection:
        return work(connection.run)


async def on_asyncpg(dsn, work):
    import asyncpg

    connection = await asyncpg.connect(dsn)
    try:
        async with connection.transaction():
            return await work(connection.fetch)
    finally:
        await connection.close()


@cache
def engine(dsn, driver):
    import sqlalchemy.ext.asyncio

    url = dsn.replace("postgresql:", f"postgresql+{driver}:")
    is_async = driver == "asyncpg"
    return (sqlalchemy.ext.asyncio.create_async_engine if is_async else sqlalchemy.create_engine)(
        url
    )


def fetched(result):
    return result.all() if result.returns_rows else []


def under_sqlalchemy(driver):
    def transaction(dsn, work):
        with engine(dsn, driver).begin() as connection:
            return work(lambda text: fetched(connection.exec_driver_sql(text)))

    return transaction


async def on_sqlalchemy_asyncpg(dsn, work):
    async with engine(dsn, "asyncpg").begin() as connection:

        async def ask(text):
            return fetched(await connection.exec_driver_sql(text))

        return await work(ask)


def sqlite_file():
    import tempfile

    return os.path.join(tempfile.gettempdir(), "thawline-doors.sqlite")


def on_sqlite(dsn, work):
    with closing(sqlite3.connect(sqlite_file())) as connection, connection:
        return work(lambda text: rows(connection.execute(text)))


async def on_aiosqlite(dsn, work):
    import aiosqlite

    async with aiosqlite.connect(sqlite_file()) as connection:
        result = await work(connection.execute_fetchall)
        await connection.commit()
        return result


racy_psycopg2, right_psycopg2 = sql_fixes(on_psycopg2)
racy_pg8000, right_pg8000 = sql_fixes(on_pg8000)
racy_asyncpg, right_asyncpg = async_sql_fixes(on_asyncpg)
racy_sqlalchemy_psycopg2, right_sqlalchemy_psycopg2 = sql_fixes(under_sqlalchemy("psycopg2"))
racy_sqlalchemy_pg8000, right_sqlalchemy_pg8000 = sql_fixes(under_sqlalchemy("pg8000"))
racy_sqlalchemy_asyncpg, right_sqlalchemy_asyncpg = async_sql_fixes(on_sqlalchemy_asyncpg)
racy_sqlite, right_sqlite = sql_fixes(on_sqlite)
racy_aiosqlite, right_aiosqlite = async_sql_fixes(on_aiosqlite)


@cache
def redis_client(is_async=False):
    import redis.asyncio

    return (redis.asyncio if is_async else redis).Redis.from_url(os.environ["REDIS_URL"])


def exists_then_set(dsn, thread):
    return not redis_client().exists(f"decided:{thread}") and redis_client().set(
        f"decided:{thread}", 1
    )


async def aexists_then_set(dsn, thread):
    client = redis_client(True)
    return not await client.exists(f"decided:{thread}") and await client.set(f"decided:{thread}", 1)


async def aset_if_absent(dsn, thread):
    return await redis_client(True).set(f"decided:{thread}", 1, nx=True)


racy_redis = behind(exists_then_set)
right_redis = behind(lambda dsn, thread: redis_client().set(f"decided:{thread}", 1, nx=True))
racy_async_redis, right_async_redis = behind(aexists_then_set), behind(aset_if_absent)


def resume_if_open(answer, config):
    if graph.get_state(config).interrupts:
        graph.invoke(Command(resume=answer), config)


def resume_under_a_lock(answer, thread_id, config):
    lock = redis_client().lock(f"lock:{thread_id}", timeout=30)
    lock.acquire()
    try:
        resume_if_open(answer, config)
    finally:
        if lock.owned():
            lock.release()


redis_lock = thawline.Handlers(invoke=start, resume=resume_under_a_lock)


def consumed_by(take, put, carry_out, setup=lambda dsn: None):
    """A resume only queues its job, and a thread that the app has started does it."""

    def consume(dsn):
        while True:
            if job := take(dsn):
                thread_id, answer = job.split()
                carry_out(dsn, answer, {"configurable": {"thread_id": thread_id}})

    def begin(dsn):
        setup(dsn)
        threading.Thread(target=consume, args=(dsn,), daemon=True).start()

    return thawline.Handlers(
        invoke=start,
        resume=lambda dsn, thread_id, answer: put(dsn, f"{thread_id} {answer}"),
        setup=begin,
    )


def unchecked(dsn, answer, config):
    resume_if_open(answer, config)


def claimed(dsn, answer, config):
    if on_psycopg2(dsn, lambda ask: ask(INSERT.format(config["configurable"]["thread_id"]))):
        resume_if_open(answer, config)


def make_tables(dsn):
    on_psycopg2(dsn, lambda ask: ask(f"{TABLE}; CREATE TABLE IF NOT EXISTS jobs (job text)"))


def poll_table(dsn):
    time.sleep(5)
    first = "SELECT ctid FROM jobs LIMIT 1 FOR UPDATE SKIP LOCKED"
    taken = f"DELETE FROM jobs WHERE ctid = ({first}) RETURNING job"
    return next((job for (job,) in on_psycopg2(dsn, lambda ask: ask(taken))), None)


jobs = queue.Queue()
QUEUES = {
    "queue": (lambda dsn: jobs.get(), lambda dsn, job: jobs.put(job)),
    "table": (
        poll_table,
        lambda dsn, job: on_psycopg2(dsn, lambda ask: ask(f"INSERT INTO jobs VALUES ('{job}')")),
    ),
    "list": (
        lambda dsn: (redis_client().blpop("jobs", 2) or (0, b""))[1].decode(),
        lambda dsn, job: redis_client().rpush("jobs", job),
    ),
}
for name, ends in QUEUES.items():
    globals()[f"racy_{name}"] = consumed_by(*ends, unchecked, make_tables)
    globals()[f"right_{name}"] = consumed_by(*ends, claimed, make_tables)
