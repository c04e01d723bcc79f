"""The guards on databases that are not set up the default way."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import psycopg
import pytest
import trio
from langgraph.types import interrupt
from psycopg.conninfo import make_conninfo

from thawline.fuzz.postgres.server import Scratch, find_pgbouncer, pgbouncer
from thawline.guards import AdvisoryLock, Claim, Fence, NotAccepted, Once

every_guard = pytest.mark.parametrize("guard", [AdvisoryLock, Claim, Fence, Once])


@contextmanager
def pooler(dsn):
    with ThreadPoolExecutor(1) as thread:
        started, ended, found = threading.Event(), threading.Event(), []

        async def serve():
            async with pgbouncer(Scratch(dsn, "test")) as through:
                found.append(through)
                started.set()
                await trio.to_thread.run_sync(ended.wait)

        thread.submit(trio.run, serve).add_done_callback(lambda _: started.set())
        started.wait()
        try:
            yield found[0]
        finally:
            ended.set()


def approve_on_many_threads(stage, chain, guard):
    """Four callers race to answer on each of four threads. Gives the payments of each."""
    paid = []

    def build(worker):
        def pay(state):
            order = state["log"][0]
            if guard is Claim:
                return worker.guard.run("pay", lambda: paid.append(order))
            return (worker.guard.key("pay") if guard is Once else None, paid.append(order))[0]

        return chain(ask=lambda _: interrupt("go?"), pay=pay).compile(worker.saver)

    worker, calls = stage.worker(guard, build), []
    for order in range(4):
        config = {"configurable": {"thread_id": str(order)}}
        (question,) = worker.invoke({"log": [order]}, config)["__interrupt__"]
        calls += [stage.start(worker.answer, question, "yes", config=config) for _ in range(4)]
    assert {type(call.exception()) for call in calls} <= {type(None), NotAccepted}
    return worker, sorted(paid)


@every_guard
def test_under_a_serializable_default(stage, chain, guard):
    stage.dsn = make_conninfo(stage.dsn, options="-c default_transaction_isolation=serializable")

    assert approve_on_many_threads(stage, chain, guard)[1] == [0, 1, 2, 3]


@pytest.mark.skipif(find_pgbouncer() is None, reason="PgBouncer is not installed")
@every_guard
def test_behind_pgbouncer(stage, chain, guard):
    if guard is AdvisoryLock:  # It does not wrap the saver, which is then the app's to set up.
        stage.pool_options = {"kwargs": {"autocommit": True, "prepare_threshold": None}}
    with pooler(stage.dsn) as stage.dsn:
        worker, paid = approve_on_many_threads(stage, chain, guard)
        worker.config = {"configurable": {"thread_id": 0}}
        assert all(worker.history() for _ in range(8))

        assert paid == [0, 1, 2, 3]
        assert stage.sql("SELECT * FROM pg_locks WHERE locktype = 'advisory'") == []


def test_a_direct_connection_keeps_its_settings(sync_stage, chain):
    builder = chain(a=lambda _: 1)
    worker = sync_stage.worker(Once, lambda w: builder.compile(w.saver), shared_connection=True)
    for _ in range(6):
        worker.invoke({"log": []})

    assert (worker.source.prepare_threshold, worker.source.isolation_level) == (5, None)
    assert worker.source.execute("SELECT count(*) FROM pg_prepared_statements").fetchone()[0]


def test_setup_by_a_role_that_cannot_create_tables(sync_stage, chain):
    role = f"app_{sync_stage.sql('SELECT current_database()')[0][0]}"
    sync_stage.sql(f"CREATE ROLE {role} LOGIN; REVOKE CREATE ON SCHEMA public FROM PUBLIC")
    owner = Once(sync_stage.connect())
    sync_stage.dsn = make_conninfo(sync_stage.dsn, user=role)
    with pytest.raises(psycopg.errors.InsufficientPrivilege, match="once as a role that may"):
        Once(sync_stage.connect()).setup()
    owner.setup()
    sync_stage.sql(f"GRANT SELECT, INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA public TO {role}")
    worker = sync_stage.worker(Once, lambda w: chain(a=lambda _: 1).compile(w.saver))

    assert worker.invoke({"log": []}) == {"log": [1]}


def test_each_schema_gets_its_own_tables(sync_stage):
    Once(sync_stage.connect()).setup()
    sync_stage.sql("CREATE SCHEMA tenant")
    sync_stage.dsn = make_conninfo(sync_stage.dsn, options="-c search_path=tenant,public")
    Once(sync_stage.connect()).setup()

    assert sync_stage.sql("SELECT v, revision FROM tenant.thawline_migrations") == [(1, 1)]
