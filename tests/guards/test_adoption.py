"""Setting a guard up, wrapping a saver, and the mistakes that are easy to make."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Interrupt

from thawline.guards import Claim, Fence, Once, Resume

THREAD = {"configurable": {"thread_id": 1}}


@pytest.fixture
def connection(dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        yield connection


def test_setup_can_race_with_itself(dsn, connection):
    def setup(_):
        with psycopg.connect(dsn, autocommit=True) as own:
            Once(own).setup()

    with ThreadPoolExecutor(8) as threads:
        list(threads.map(setup, range(8)))

    assert connection.execute("SELECT v FROM thawline_migrations").fetchall() == [(1,)]


def test_setup_refuses_tables_of_a_later_version(connection):
    Claim(connection).setup()
    connection.execute("INSERT INTO thawline_migrations VALUES (99)")

    with pytest.raises(RuntimeError, match=r"version 99.*upgrade thawline"):
        Claim(connection).setup()


def test_a_wrapped_saver_keeps_its_other_methods_and_its_allowlist(connection, chain):
    class Newer(PostgresSaver):
        def compact(self):
            return "compacted"

        def copy_thread(self, source_thread_id, target_thread_id):
            return "copied"

    once = Once(connection)
    once.setup()
    wrapped = once.wrap(Newer(connection, serde=JsonPlusSerializer(allowed_msgpack_modules=None)))
    wrapped.setup()
    widened = wrapped.with_allowlist([("app", "Order")])

    assert (widened.compact(), widened.copy_thread("a", "b")) == ("compacted", "copied")
    assert widened.serde is not wrapped.serde
    assert once.invoke(chain(a=lambda _: 1).compile(widened), {"log": []}, THREAD) == {"log": [1]}
    assert wrapped.get({"configurable": {"thread_id": "1"}})["channel_values"]["log"] == [1]


def test_mistakes_say_what_to_do(dsn, connection, chain):
    unwrapped, fence = chain(a=lambda _: 1).compile(InMemorySaver()), Fence(connection)
    with pytest.raises(ValueError, match=r"guard\.wrap"):
        fence.invoke(unwrapped, {"log": []}, THREAD)
    with pytest.raises(ValueError, match="thread_id"):
        fence.invoke(unwrapped, {"log": []}, {})
    with pytest.raises(TypeError, match="needs a PostgresSaver"):
        fence.wrap(InMemorySaver())
    with pytest.raises(TypeError, match="connection or pool, not a str"):
        Fence(dsn)
    with pytest.raises(ValueError, match="lease_seconds"):
        Once(connection, lease_seconds=0)
    with pytest.raises(TypeError, match="pairs"):
        Resume(Interrupt("go?", "1"), "yes")
    with connection.transaction(), pytest.raises(ValueError, match="inside your transaction"):
        fence.setup()
    with psycopg.connect(dsn) as manual, pytest.raises(ValueError, match="autocommit=True"):
        Fence(manual).setup()
