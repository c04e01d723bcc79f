import asyncio

import pytest
from langgraph.types import interrupt

from thawline.guards import Fence, NotAccepted, OutcomeUnknown

IDLE = """
    FROM pg_stat_activity WHERE datname = current_database() AND state = 'idle in transaction'
"""


def two_workers(stage, chain, pause, **options):
    def build(name):
        builder = chain(first=lambda _: "first", second=lambda _: pause() or name)
        return lambda worker: builder.compile(worker.saver)

    return stage.worker(Fence, build("A"), **options), stage.worker(Fence, build("B"))


def test_a_stale_worker_cannot_write_after_a_takeover(stage, chain):
    pause = stage.pause()
    a, b = two_workers(stage, chain, pause)
    stale = stage.freeze(pause, a.invoke, {"log": []}, durability="sync")
    stage.until("SELECT count(*) = 2 FROM checkpoint_writes WHERE channel = 'log'")
    with pytest.raises(NotAccepted, match="busy"):
        b.invoke(None)
    stage.expire_leases()
    assert b.invoke(None) == {"log": ["first", "B"]}
    pause.release()

    assert isinstance(stale.exception(), OutcomeUnknown)
    assert a.state().values == {"log": ["first", "B"]}
    assert stage.forks() == []


def test_a_writer_frozen_after_its_check_is_timed_out(stage, chain):
    pause = stage.pause()
    a, b = two_workers(stage, chain, lambda: None, lease_seconds=0.5)
    a.before_save = lambda method, *put: method == "put" and put[2]["step"] == 2 and pause()
    stale = stage.freeze(pause, a.invoke, {"log": []})
    stage.until(f"SELECT count(*) = 0 {IDLE}")
    stage.expire_leases()
    taken_over = b.invoke(None)
    pause.release()

    assert isinstance(stale.exception(), OutcomeUnknown)
    assert b.state().values == taken_over
    assert stage.forks() == []


def test_no_takeover_comes_between_a_check_and_its_write(sync_stage, chain):
    in_node, in_write = sync_stage.pause(), sync_stage.pause()
    a, b = two_workers(sync_stage, chain, in_node)
    a.before_save = lambda method, *put: method == "put" and in_write()
    slow = sync_stage.freeze(in_node, a.invoke, {"log": []}, durability="sync")
    sync_stage.until("SELECT count(*) = 2 FROM checkpoint_writes WHERE channel = 'log'")
    # Keeps the lease expired through every renewal, so that only the row lock can refuse B.
    sync_stage.sql(
        "CREATE FUNCTION expire() RETURNS trigger LANGUAGE plpgsql "
        "AS $$ BEGIN new.expires_at = '-infinity'; RETURN new; END $$;"
        "CREATE TRIGGER expire BEFORE UPDATE ON thawline_leases "
        "FOR EACH ROW EXECUTE FUNCTION expire()"
    )
    sync_stage.expire_leases()
    in_write.arm()
    in_node.release()
    in_write.wait()
    with pytest.raises(NotAccepted, match="busy"):
        b.invoke(None)
    in_write.release()

    assert slow.result() == {"log": ["first", "A"]}


def test_nothing_is_saved_after_a_failed_save(stage, chain):
    def fail(method, *put):
        if method == "put" and put[2]["step"] == 1:
            raise ConnectionError

    a, b = two_workers(stage, chain, lambda: None)
    a.before_save = fail
    with pytest.raises(ConnectionError):
        a.invoke({"log": []})

    assert [state.metadata["step"] for state in a.history()] == [0, -1]
    assert b.invoke(None) == {"log": ["first", "B"]}


def test_a_failed_save_in_a_subgraph_is_not_hidden_by_its_question(sync_stage, chain):
    def fail(method, config, *_):
        if method == "put" and config["configurable"]["checkpoint_ns"]:
            raise ConnectionError

    outer = chain(inner=chain(ask=lambda _: interrupt("go?")).compile())
    worker = sync_stage.worker(Fence, lambda w: outer.compile(w.saver))
    worker.before_save = fail

    with pytest.raises(ConnectionError):
        worker.invoke({"log": []})


def test_writes_that_bypass_the_guard_are_refused(stage, chain):
    pause = stage.pause()
    a, b = two_workers(stage, chain, pause)
    thread_id = a.config["configurable"]["thread_id"]
    running = stage.freeze(pause, a.invoke, {"log": []})
    with pytest.raises(NotAccepted, match="busy"):
        b.call(b.saver, "delete_thread", thread_id)
    pause.release()
    running.result()
    with pytest.raises(NotAccepted, match="use the guard's"):
        b.call(b.graph, "update_state", b.config, {"log": ["edit"]})

    assert b.state().values == {"log": ["first", "A"]}
    b.call(b.saver, "delete_thread", thread_id)
    assert b.history() == []


def test_a_cancelled_call_frees_its_thread(async_stage, chain):
    async def scenario():
        reached = asyncio.Event()

        async def node(state):
            if not reached.is_set():
                reached.set()
                await asyncio.Future()
            return {"log": ["done"]}

        graph = chain().add_node(node).set_entry_point("node").compile(worker.saver)
        call = asyncio.create_task(worker.guard.ainvoke(graph, {"log": []}, worker.config))
        await reached.wait()
        call.cancel()
        await asyncio.wait([call])
        return call.cancelled(), await worker.guard.ainvoke(graph, None, worker.config)

    worker = async_stage.worker(Fence, lambda _: None)

    assert async_stage.run(scenario()) == (True, {"log": ["done"]})
