"""Stages each finding in LangGraph's own savers by hand, and prints `BUG` or `ok` for it.

Usage: python saver_findings.py DSN DSN

Give two empty databases: the shallow saver's tables have the same names as the usual ones.
"""

import sqlite3
import sys
import tempfile
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import psycopg
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.postgres.shallow import ShallowPostgresSaver
from langgraph.checkpoint.sqlite import SqliteSaver

DSN, SHALLOW_DSN = sys.argv[1:]


def new_thread():
    return {"configurable": {"thread_id": str(uuid.uuid4()), "checkpoint_ns": ""}}


def id_of(thread):
    return thread["configurable"]["thread_id"]


def put(saver, parent, name):
    """A checkpoint with one value and one pending write."""
    versions = {"log": name}
    checkpoint = empty_checkpoint() | {"id": name, "channel_versions": versions}
    config = saver.put(parent, checkpoint | {"channel_values": {"log": [name]}}, {}, versions)
    saver.put_writes(config, [("log", ["more"])], "task")
    return config


@contextmanager
def deletion_held_at(table, thread):
    """A row lock holds `delete_thread` in its statement on `table`."""
    with (
        PostgresSaver.from_conn_string(DSN) as deleter,
        ThreadPoolExecutor() as background,
        psycopg.connect(DSN) as holder,
    ):
        holder.execute(f"SELECT FROM {table} WHERE thread_id = %s FOR UPDATE", [id_of(thread)])
        pid = deleter.conn.info.backend_pid
        background.submit(deleter.delete_thread, id_of(thread))
        while not holder.execute("SELECT pg_blocking_pids(%s)", [pid]).fetchone()[0]:
            time.sleep(0.01)
        yield


def put_loses_values_to_delete(saver):
    first = put(saver, thread := new_thread(), "c1")
    with deletion_held_at("checkpoints", thread):
        put(saver, first, "c2")
    left = saver.get_tuple(thread)
    return left is not None and not left.checkpoint["channel_values"]


def write_survives_delete(saver):
    first = put(saver, thread := new_thread(), "c1")
    with deletion_held_at("checkpoint_writes", thread):
        put(saver, first, "c2")
        seen = len(list(saver.list(thread)))
    return (seen, len(list(saver.list(thread)))) == (2, 1)


def open_list_holds_lock(saver):
    put(saver, thread := new_thread(), "c1")
    with closing(saver.list(thread)) as listing:
        next(listing)
        return saver.lock.locked()


def shallow_late_put_wins():
    with ShallowPostgresSaver.from_conn_string(SHALLOW_DSN) as saver:
        saver.setup()
        put(saver, thread := new_thread(), "c2")
        put(saver, thread, "c1")
        return saver.get_tuple(thread).checkpoint["id"] == "c1"


def sqlite_reads_two_snapshots():
    with (
        tempfile.TemporaryDirectory() as folder,
        closing(sqlite3.connect(f"{folder}/db")) as one,
        closing(sqlite3.connect(f"{folder}/db")) as other,
    ):
        reader, deleter = SqliteSaver(one), SqliteSaver(other)
        put(reader, thread := new_thread(), "c1")
        one.set_trace_callback(
            lambda statement: "FROM writes" in statement and deleter.delete_thread(id_of(thread))
        )
        read = reader.get_tuple(thread)
        return read is not None and not read.pending_writes


def memory_list_tears():
    saver, thread = InMemorySaver(), new_thread()
    put(saver, put(saver, thread, "c1"), "c2")
    next(listing := saver.list(thread))
    saver.delete_thread(id_of(thread))
    return any(not item.checkpoint["channel_values"] for item in listing)


def memory_list_raises():
    saver, thread = InMemorySaver(), new_thread()
    put(saver, thread, "c1")
    next(listing := saver.list(thread))
    put(saver, {"configurable": thread["configurable"] | {"checkpoint_ns": "child"}}, "c2")
    try:
        list(listing)
    except RuntimeError:
        return True
    return False


with PostgresSaver.from_conn_string(DSN) as stock:
    stock.setup()
    for stage in (put_loses_values_to_delete, write_survives_delete, open_list_holds_lock):
        print(stage.__name__, "BUG" if stage(stock) else "ok")
for stage in (
    shallow_late_put_wins,
    sqlite_reads_two_snapshots,
    memory_list_tears,
    memory_list_raises,
):
    print(stage.__name__, "BUG" if stage() else "ok")
