"""A thread is busy for as long as something runs on it, and no longer."""

import asyncio

import anyio
import psycopg
import pytest
from psycopg_pool import AsyncConnectionPool

from thawline.guards import AdvisoryLock, Fence, NotAccepted, Once, OutcomeUnknown

CUT = """
    SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
    WHERE datname = current_database() AND pid <> pg_backend_pid()
"""
IS_FREE = "SELECT count(*) = 0 FROM thawline_leases"


@pytest.mark.parametrize("guard", [AdvisoryLock, Fence, Once])
@pytest.mark.parametrize("method", ["ainvoke", "astream", "astream_events"])
def test_a_cancel_scope_frees_the_thread(async_stage, chain, guard, method):
    async def scenario():
        async def node(state):
            if not scope.cancel_called:
                scope.cancel()
                await asyncio.Future()
            return {"log": ["done"]}

        graph = chain().add_node(node).set_entry_point("node").compile(worker.saver)
        with anyio.CancelScope() as scope:
            call = getattr(worker.guard, method)(graph, {"log": []}, worker.config)
            await call if method == "ainvoke" else [chunk async for chunk in call]
        return scope.cancelled_caught, await worker.guard.ainvoke(graph, None, worker.config)

    async_stage.pool_options = {"check": AsyncConnectionPool.check_connection}
    worker = async_stage.worker(guard, lambda _: None, wait_seconds=0)

    assert async_stage.run(scenario()) == (True, {"log": ["done"]})
    stats = worker.source.get_stats()
    assert stats.get("returns_bad", 0) == 0


def test_an_async_stream_that_is_dropped_frees_its_thread(async_stage, chain):
    async def read_one_chunk():
        return await anext(worker.guard.astream(worker.graph, {"log": []}, worker.config))

    worker = async_stage.worker(Once, lambda w: chain(a=str, b=str).compile(w.saver))

    assert "a" in async_stage.run(read_one_chunk())
    async_stage.until(IS_FREE)


@pytest.mark.parametrize("shared_connection", [False, True])
def test_dead_connections_do_not_keep_a_thread_busy(stage, chain, shared_connection):
    def build(worker):
        return chain(node=lambda _: len(stage.sql(CUT))).compile(worker.saver)

    stage.pool_options = {"min_size": 4}
    worker = stage.worker(Fence, build, shared_connection=shared_connection)
    with pytest.raises((OutcomeUnknown, psycopg.OperationalError)):
        worker.invoke({"log": []}, durability="sync")

    assert stage.sql(IS_FREE) == [(True,)]


def test_a_release_that_fails_is_logged_and_tried_again(stage, chain, caplog):
    worker = stage.worker(Fence, lambda w: chain(a=lambda _: 1).compile(w.saver))
    stage.sql(
        "CREATE FUNCTION fail() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN RAISE 'down'; END $$;"
        "CREATE TRIGGER fail BEFORE DELETE ON thawline_leases EXECUTE FUNCTION fail()"
    )
    assert worker.invoke({"log": []}) == {"log": [1]}
    assert "could not release thread" in caplog.text
    assert stage.sql(IS_FREE) == [(False,)]
    stage.sql("DROP TRIGGER fail ON thawline_leases")

    stage.until(IS_FREE)


def test_a_long_step_keeps_its_lease(stage, chain):
    pause = stage.pause()
    builder = chain(slow=lambda _: pause())
    worker = stage.worker(Fence, lambda w: builder.compile(w.saver), lease_seconds=0.3)
    running = stage.freeze(pause, worker.invoke, {"log": []})
    stage.until("SELECT count(*) = 2 FROM checkpoints")
    [(expiry,)] = stage.sql("SELECT expires_at + '0.3 s' FROM thawline_leases")
    stage.until(f"SELECT expires_at > '{expiry}' FROM thawline_leases")
    pause.release()

    assert running.result() == {"log": [None]}


def test_a_stream_that_nobody_reads_loses_its_lease(stage, chain):
    builder = chain(a=lambda _: "a", b=lambda _: "b")
    idle = stage.worker(Fence, lambda w: builder.compile(w.saver), lease_seconds=0.3)
    other = stage.worker(Fence, lambda w: builder.compile(w.saver), wait_seconds=15)
    method = idle.guard.astream if stage.is_async else idle.guard.stream
    chunks = method(idle.graph, {"log": []}, idle.config)

    async def anext_chunk():
        return await anext(chunks)

    def next_chunk():
        return stage.run(anext_chunk()) if stage.is_async else next(chunks)

    next_chunk()
    assert other.invoke(None) == {"log": ["a", "b"]}
    with pytest.raises(OutcomeUnknown):
        next_chunk(), next_chunk()


@pytest.mark.parametrize("guard", [AdvisoryLock, Fence, Once])
def test_a_second_call_waits_for_as_long_as_it_is_told_to(stage, chain, guard):
    pause = stage.pause()
    builder = chain(node=lambda _: pause() or "done")
    first, hasty, patient = (
        stage.worker(guard, lambda w: builder.compile(w.saver), wait_seconds=seconds)
        for seconds in (0, 0.02, 60)
    )
    running = stage.freeze(pause, first.invoke, {"log": [1]})
    for worker in (first, hasty):
        with pytest.raises(NotAccepted, match="busy"):
            worker.invoke({"log": ["refused"]})
    waiting = stage.start_waiting(patient, patient.invoke, {"log": [2]})
    pause.release()

    assert running.result() == {"log": [1, "done"]}
    assert waiting.result() == {"log": [1, "done", 2, "done"]}
