"""Stages each finding in the async SQLite saver and the published savers by hand.

Usage: scripts/gate-other-savers.sh SAVER --by-hand

That starts the saver's server. This prints `BUG` or `ok` for each finding, and uses no thawline.
"""

import asyncio
import inspect
import json
import operator
import os
import sys
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, TypedDict
from unittest.mock import patch

import other_savers
from langgraph.channels.delta import DeltaChannel
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.graph import START, StateGraph
from langgraph.types import Send

NAME = sys.argv[1]
LOOP = asyncio.new_event_loop()
threading.Thread(target=LOOP.run_forever, daemon=True).start()


def wait(coroutine):
    return asyncio.run_coroutine_threadsafe(coroutine, LOOP).result()


class Blocking:
    """Lets the same stagings call an async saver."""

    def __init__(self, saver):
        self.saver = saver

    def __getattr__(self, name):
        if method := getattr(self.saver, f"a{name}", None):
            return lambda *args, **kwargs: wait(method(*args, **kwargs))
        return getattr(self.saver, name)

    def list(self, *args, **kwargs):
        async def collect():
            return [item async for item in self.saver.alist(*args, **kwargs)]

        return wait(collect())


def new_saver(name=NAME):
    factory = getattr(other_savers, name)
    if inspect.iscoroutinefunction(factory):
        return Blocking(wait(factory()))
    return factory(os.environ["DSN"]) if name == "pg8000" else factory()


def new_thread(name=None, ns=""):
    return {"configurable": {"thread_id": name or f"t{uuid.uuid4()}", "checkpoint_ns": ns}}


def id_of(thread):
    return thread["configurable"]["thread_id"]


def ids(listing):
    return [item.checkpoint["id"] for item in listing]


def put(saver, parent, name, value="value"):
    versions = {"log": name}
    checkpoint = empty_checkpoint() | {"id": name, "channel_versions": versions}
    checkpoint["channel_values"] = {"log": [value]}
    return saver.put(parent, checkpoint, {"step": int(name[1:])}, versions)


def raises(error_type, function, *args):
    try:
        function(*args)
    except error_type:
        return True
    return False


def compiled(builder, saver):
    """The graph's `invoke`, `get_state` and `update_state`."""
    if isinstance(saver, Blocking):
        return Blocking(builder.compile(saver.saver))
    return builder.compile(saver)


def writes_out_of_order(saver):
    config = put(saver, new_thread(), "c1")
    saver.put_writes(config, [("log", "first")], "task-2", "path-1")
    saver.put_writes(config, [("log", "second")], "task-1", "path-2")
    return [value for _, _, value in saver.get_tuple(config).pending_writes] != ["first", "second"]


def delta_out_of_order(saver):
    class State(TypedDict):
        log: Annotated[list, DeltaChannel(lambda log, writes: sum(writes, log))]

    builder = StateGraph(State).add_node("add", lambda number: {"log": [number]})
    builder.add_conditional_edges(START, lambda _: [Send("add", number) for number in range(9)])
    graph, thread = compiled(builder, saver), new_thread()
    return graph.invoke({"log": []}, thread) != graph.get_state(thread).values


def list_ignores_id(saver):
    put(saver, first := put(saver, new_thread(), "c1"), "c2")
    return ids(saver.list(first)) != ["c1"]


def list_ignores_limit_0(saver):
    put(saver, thread := new_thread(), "c1")
    return ids(saver.list(thread, limit=0)) != []


def thread_ids_ignore_case(saver):
    put(saver, thread := new_thread(), "c1")
    other = new_thread(id_of(thread).upper())
    is_read = saver.get_tuple(other) is not None
    saver.delete_thread(id_of(other))
    return is_read and saver.get_tuple(thread) is None


def large_value_unreadable(saver):
    config = put(saver, new_thread(), "c1", "x" * 1_200_000)
    return raises(json.JSONDecodeError, saver.get_tuple, config)


def delete_deadlocks_with_put(saver):
    """The `put` starts between the first two statements of the deletion."""
    writer, thread, puts = new_saver("mysql"), new_thread(), []
    query = saver.conn.query

    def query_after_put(statement, *args):
        if "DELETE FROM checkpoint_blobs" in statement:
            puts.append(background.submit(put, writer, thread, "c1"))
            time.sleep(1)
        return query(statement, *args)

    with ThreadPoolExecutor() as background, patch.object(saver.conn, "query", query_after_put):
        try:
            saver.delete_thread(id_of(thread))
            puts[0].result()
        except Exception as error:
            return "Deadlock" in str(error)
    return False


def open_list_holds_lock(saver):
    put(saver, thread := new_thread(), "c1")
    if not isinstance(saver, Blocking):
        return [saver.lock.locked() for _ in saver.list(thread)] == [True]

    async def look():
        return [saver.lock.locked() async for _ in saver.saver.alist(thread)]

    return wait(look()) == [True]


def put_during_delete(saver, table):
    """What a thread holds after a `put` just before the deletion from `table`, and in the end."""
    from pg8000 import Cursor

    first, execute, seen = put(saver, thread := new_thread(), "c1"), Cursor.execute, []

    def execute_after_put(cursor, statement, *args):
        if f"DELETE FROM {table}" in statement:
            put(saver, first, "c2")
            seen.extend(saver.list(thread))
        return execute(cursor, statement, *args)

    with patch.object(Cursor, "execute", execute_after_put):
        saver.delete_thread(id_of(thread))
    return seen, list(saver.list(thread))


def put_loses_values_to_delete(saver):
    _, left = put_during_delete(saver, "checkpoint_blobs")
    return [item.checkpoint["channel_values"] for item in left] == [{}]


def write_survives_delete(saver):
    seen, left = put_during_delete(saver, "checkpoint_writes")
    return (ids(seen), ids(left)) == (["c2", "c1"], ["c2"])


def read_during_delete(saver, owner, method, is_moment=lambda *args: True):
    """Both reads, with another client's `delete_thread` just before they call `owner.method`."""
    deleter, original = new_saver(NAME.removesuffix("_async")), getattr(owner, method)
    items = []
    for read in (saver.get_tuple, lambda thread: next(iter(saver.list(thread)))):
        config = put(deleter, thread := new_thread(), "c1")
        deleter.put_writes(config, [("log", ["more"])], "task")

        def after_delete(*args, thread=thread):
            if is_moment(*args):
                deleter.delete_thread(id_of(thread))
            return original(*args)

        with patch.object(owner, method, after_delete):
            items.append(read(thread))
    return items


def read_loses_writes(saver):
    if NAME == "sqlite_async":
        import aiosqlite

        moment = aiosqlite.Cursor, "execute", lambda _, sql, *more: "FROM writes" in sql
    elif NAME == "mongodb":
        moment = saver.writes_collection, "find"
    else:
        moment = saver.client, "hgetall"
    return all(not item.pending_writes for item in read_during_delete(saver, *moment))


def read_loses_values(saver):
    items = read_during_delete(saver, saver.client, "mget")
    return all(not item.checkpoint["channel_values"] for item in items)


def late_put_wins(saver):
    put(saver, thread := new_thread(), "c2")
    older = put(saver, thread, "c1")
    latest = saver.get_tuple(thread).checkpoint["id"]
    return (latest, ids(saver.list(thread, before=older))) == ("c1", ["c2"])


def fork_overwrites_values(saver):
    class State(TypedDict):
        log: Annotated[list, operator.add]

    builder = StateGraph(State).add_node("add", lambda _: {"log": ["run"]}).add_edge(START, "add")
    graph, thread = compiled(builder, saver), new_thread()
    graph.invoke({"log": []}, thread)
    end = graph.get_state(thread)
    graph.update_state(end.parent_config, {"log": ["fork"]}, as_node="add")
    return graph.get_state(end.config).values != end.values


def list_skips_subgraphs(saver):
    put(saver, thread := new_thread(ns="child:1"), "c1")
    return ids(saver.list({"configurable": {"thread_id": id_of(thread)}})) != ["c1"]


def list_ignores_filter(saver):
    put(saver, thread := new_thread(), "c1")
    return all(ids(saver.list(scope, filter={"step": 99})) for scope in (thread, None))


def list_of_all_raises(saver):
    return raises(TypeError, lambda: ids(saver.list(None)))


def open_list_raises(saver):
    put(saver, put(saver, thread := new_thread(), "c1"), "c2")

    async def list_across_delete():
        async for _ in saver.alist(thread):
            await saver.adelete_thread(id_of(thread))

    return raises(FileNotFoundError, wait, list_across_delete())


def nested_subgraph_raises(saver):
    class State(TypedDict):
        log: list

    def around(node):
        return StateGraph(State).add_node("inner", node).add_edge(START, "inner")

    graph = around(around(around(lambda _: {"log": []}).compile()).compile()).compile(saver)
    return raises(ValueError, graph.invoke, {"log": []}, new_thread())


def no_delete_thread(saver):
    return raises(NotImplementedError, saver.delete_thread, "t")


def config_metadata_lost(saver):
    config = put(saver, new_thread() | {"metadata": {"tenant": "a"}}, "c1")
    return "tenant" not in saver.get_tuple(config).metadata


def repeated_write_overwrites(saver):
    config = put(saver, new_thread(), "c1")
    for value in ("first", "again"):
        saver.put_writes(config, [("log", value)], "task")
    return saver.get_tuple(config).pending_writes != [("task", "log", "first")]


def eleventh_write_moves(saver):
    config = put(saver, new_thread(), "c1")
    saver.put_writes(config, [("log", number) for number in range(11)], "task")
    return [value for _, _, value in saver.get_tuple(config).pending_writes] != list(range(11))


ORDER = [writes_out_of_order, delta_out_of_order]
LISTS = [list_ignores_id, list_ignores_limit_0]
STAGES = {
    "sqlite": [read_loses_writes, open_list_holds_lock],
    "mongodb": [*ORDER, *LISTS, read_loses_writes],
    "mysql": [
        *(*ORDER, thread_ids_ignore_case, large_value_unreadable),
        *(delete_deadlocks_with_put, open_list_holds_lock),
    ],
    "pg8000": [*ORDER, list_ignores_limit_0, put_loses_values_to_delete, write_survives_delete],
    "plainredis": [
        *(*ORDER, late_put_wins, fork_overwrites_values),
        *(read_loses_writes, read_loses_values),
    ],
    "objectstorage": [
        *(*ORDER, *LISTS, list_skips_subgraphs),
        *(list_of_all_raises, open_list_raises, nested_subgraph_raises),
    ],
    "lmdb": [
        *(*ORDER, *LISTS, list_skips_subgraphs, list_ignores_filter, no_delete_thread),
        *(config_metadata_lost, repeated_write_overwrites, eleventh_write_moves),
    ],
}

under_test = new_saver()
if hasattr(under_test, "setup") and inspect.isawaitable(pending := under_test.setup()):
    wait(pending)
for stage in STAGES[NAME.removesuffix("_async")]:
    print(stage.__name__, "BUG" if stage(under_test) else "ok", flush=True)
if NAME == "sqlite_async":  # Its thread would keep the process alive.
    wait(under_test.conn.close())
