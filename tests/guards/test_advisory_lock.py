import psycopg
import pytest
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.types import interrupt

from thawline.guards import AdvisoryLock, NotAccepted, OutcomeUnknown

LOCKS = """
    FROM pg_locks WHERE locktype = 'advisory'
    AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
"""


@pytest.fixture
def approval(chain):
    def make(pause):
        builder = chain(ask=lambda _: (interrupt("go?"), pause())[0])
        return lambda worker: builder.compile(worker.saver)

    return make


def test_a_second_resume_waits_and_is_then_refused(stage, approval):
    pause = stage.pause()
    first, second = (stage.worker(AdvisoryLock, approval(pause)) for _ in range(2))
    question = first.ask({"log": []})
    holder = stage.freeze(pause, first.answer, question, "yes")
    waiter = stage.start_waiting(second, second.answer, question, "no")
    assert "__interrupt__" in second.invoke({"log": []}, {"configurable": {"thread_id": "other"}})
    pause.release()

    assert holder.result() == {"log": ["yes"]}
    assert isinstance(waiter.exception(), NotAccepted)
    assert stage.sql(f"SELECT count(*) {LOCKS}") == [(0,)]


def test_a_lost_lock_is_reported(stage, approval):
    pause = stage.pause()
    worker = stage.worker(AdvisoryLock, approval(pause))
    holder = stage.freeze(pause, worker.answer, worker.ask({"log": []}), "yes")
    stage.sql(f"SELECT pg_terminate_backend(pid) {LOCKS}")
    stage.until(f"SELECT count(*) = 0 {LOCKS}")
    pause.release()

    assert isinstance(holder.exception(), OutcomeUnknown)


def test_lock_timeout_turns_the_wait_into_a_refusal(sync_stage, approval):
    pause = sync_stage.pause()
    worker = sync_stage.worker(AdvisoryLock, approval(pause))
    sync_stage.freeze(pause, worker.answer, worker.ask({"log": []}), "yes")

    with (
        psycopg.connect(sync_stage.dsn, autocommit=True, options="-c lock_timeout=1") as impatient,
        pytest.raises(NotAccepted, match="lock_timeout"),
    ):
        AdvisoryLock(impatient).invoke(worker.graph, None, worker.config)


def test_a_stream_that_is_dropped_frees_its_thread(sync_stage, chain):
    graph = chain(a=lambda _: "a", b=lambda _: "b")
    worker = sync_stage.worker(AdvisoryLock, lambda w: graph.compile(w.saver))
    chunks = worker.guard.stream(worker.graph, {"log": []}, worker.config)
    next(chunks)
    assert sync_stage.sql(f"SELECT count(*) {LOCKS}") == [(1,)]
    chunks.close()

    assert sync_stage.sql(f"SELECT count(*) {LOCKS}") == [(0,)]


def test_it_will_not_share_the_savers_pool(sync_stage, chain):
    pool = sync_stage.connect()
    graph = chain(a=lambda _: "a").compile(PostgresSaver(pool))

    with pytest.raises(ValueError, match="a pool of its own"):
        AdvisoryLock(pool).invoke(graph, {"log": []}, {"configurable": {"thread_id": "1"}})


def test_calls_that_wait_leave_the_pool_to_other_threads(stage, approval):
    pause = stage.pause()
    stage.pool_options = {"max_size": 2}
    worker = stage.worker(AdvisoryLock, approval(pause))
    question = worker.ask({"log": []})
    holder = stage.freeze(pause, worker.answer, question, "yes")
    waiters = [stage.start_waiting(worker, worker.answer, question, "no") for _ in range(4)]

    assert "__interrupt__" in worker.invoke({"log": []}, {"configurable": {"thread_id": "other"}})
    pause.release()
    assert holder.result() == {"log": ["yes"]}
    assert [type(waiter.exception()) for waiter in waiters] == [NotAccepted] * 4


def test_a_pool_with_no_connection_to_spare_refuses(sync_stage, approval):
    pause, sync_stage.pool_options = sync_stage.pause(), {"max_size": 1}
    worker = sync_stage.worker(AdvisoryLock, approval(pause))
    sync_stage.freeze(pause, worker.answer, worker.ask({"log": []}), "yes")
    worker.source.timeout = 0.01

    with pytest.raises(NotAccepted, match="could not lock"):
        worker.invoke({"log": []}, {"configurable": {"thread_id": "other"}})
