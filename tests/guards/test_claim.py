import threading

import pytest
from langgraph.types import Command, RetryPolicy, interrupt

from thawline.guards import AmbiguousEffect, Claim, ResultUnavailable


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_eight_racing_resumes_delete_once_and_all_return(stage, chain, durability):
    deletions, all_answered = [], threading.Barrier(8, timeout=20)

    def ask(state):
        answer = interrupt("delete?")
        all_answered.wait()
        return answer

    def build(worker):
        def delete(state):
            worker.guard.run("delete", lambda: deletions.append(7))
            return "deleted"

        return chain(ask=ask, delete=delete).compile(worker.saver)

    worker = stage.worker(Claim, build)
    worker.invoke({"log": []})
    resume = Command(resume="yes")
    calls = [stage.start(worker.invoke, resume, durability=durability) for _ in range(8)]

    assert [call.result() for call in calls] == [{"log": ["yes", "deleted"]}] * 8
    assert deletions == [7]
    assert stage.forks()


def test_a_rerun_gets_the_first_result(stage, chain):
    tickets = iter(range(1, 9))

    def build(worker):
        def node(state):
            first, second = (worker.guard.run("open", lambda: next(tickets)) for _ in range(2))
            return [first, second, interrupt("close?")]

        return chain(node=node).compile(worker.saver)

    worker = stage.worker(Claim, build, shared_connection=True)

    assert worker.answer(worker.ask({"log": []}), "yes") == {"log": [[1, 2, "yes"]]}


def test_a_business_key_holds_outside_any_graph(sync_stage):
    claim = Claim(sync_stage.connect())
    claim.setup()
    key = "order '1'; %s \0" + "x" * 10_000

    assert claim.run("pay", lambda: "paid", key=key) == "paid"
    assert claim.run("pay", lambda: "paid again", key=key) == "paid"
    assert claim.run("ship", lambda: "shipped", key=key) == "shipped"


def test_an_effect_that_raised_stays_claimed_until_an_operator_clears_it(sync_stage):
    claim = Claim(sync_stage.connect())
    claim.setup()
    with pytest.raises(ZeroDivisionError):
        claim.run("pay", lambda: 1 / 0, key="1")

    with pytest.raises(ResultUnavailable, match="raised an error"):
        claim.run("pay", lambda: "paid", key="1")
    sync_stage.sql("UPDATE thawline_claims SET executed_at = NULL WHERE finished_at IS NULL")
    assert claim.run("pay", lambda: "paid", key="1") == "paid"


def test_a_result_that_cannot_be_stored_still_reaches_its_caller(sync_stage):
    claim, handle = Claim(sync_stage.connect()), object()
    claim.setup()

    assert claim.run("open", lambda: handle, key="1") is handle
    with pytest.raises(ResultUnavailable, match="never stored"):
        claim.run("open", lambda: handle, key="1")


def test_async_nodes_claim_too(async_stage, chain):
    sent = []

    async def send():
        sent.append("mail")
        return len(sent)

    def build(worker):
        async def node(state):
            return {"log": [await worker.guard.arun("send", send), interrupt("read?")]}

        return chain().add_node(node).set_entry_point("node").compile(worker.saver)

    worker = async_stage.worker(Claim, build)

    assert worker.answer(worker.ask({"log": []}), "yes") == {"log": [1, "yes"]}
    assert sent == ["mail"]


def test_an_effect_with_no_key_needs_a_guarded_call(sync_stage, chain):
    def build(worker):
        return chain(node=lambda _: worker.guard.run("pay", print)).compile(worker.saver)

    worker = sync_stage.worker(Claim, build)
    with pytest.raises(RuntimeError, match="run the graph through this guard"):
        worker.graph.invoke({"log": []}, worker.config)


def test_a_repeat_waits_for_the_first_run_or_raises(sync_stage):
    pause = sync_stage.pause()
    patient = sync_stage.worker(Claim, lambda _: None, wait_seconds=60)
    hasty = Claim(sync_stage.connect(), wait_seconds=0)
    first = sync_stage.freeze(pause, hasty.run, "pay", lambda: pause() or "paid", key="1")
    with pytest.raises(ResultUnavailable, match="still running, or died"):
        hasty.run("pay", lambda: "paid again", key="1")
    repeat = sync_stage.start_waiting(patient, patient.guard.run, "pay", list, key="1")
    pause.release()

    assert (first.result(), repeat.result()) == ("paid", "paid")


def test_a_result_of_none_is_a_result(sync_stage):
    claim = sync_stage.worker(Claim, lambda _: None).guard
    claim.run("pay", lambda: None, key="1")

    assert claim.run("pay", lambda: "paid again", key="1") is None


def test_a_retry_of_an_effect_that_raised_does_not_report_success(stage, chain):
    def build(worker):
        def pay(state):
            return {"log": [worker.guard.run("pay", fail), "paid"]}

        policy = RetryPolicy(initial_interval=0, jitter=False)
        return (
            chain().add_node(pay, retry_policy=policy).set_entry_point("pay").compile(worker.saver)
        )

    def fail():
        raise ConnectionError

    worker = stage.worker(Claim, build)
    with pytest.raises(ResultUnavailable):
        worker.invoke({"log": []})

    assert worker.state().values == {"log": []}


def test_the_apps_own_retry_loop_does_not_get_a_second_claim(sync_stage, chain):
    tries = []

    def build(worker):
        def pay(state):
            try:
                worker.guard.run("pay", lambda: tries.append(1) or 1 / 0)
            except ZeroDivisionError:
                worker.guard.run("pay", lambda: tries.append(2))

        return chain(pay=pay).compile(worker.saver)

    with pytest.raises(AmbiguousEffect, match="business key"):
        sync_stage.worker(Claim, build).invoke({"log": []})
    assert tries == [1]


def test_an_effect_that_asks_first_runs_on_the_resume_and_keeps_its_answer(stage, chain):
    paid = []

    def build(worker):
        def pay():
            paid.append(interrupt("how much?"))
            return "paid"

        def node(state):
            return [worker.guard.run("pay", pay, asks_first=True), interrupt("receipt?")]

        return chain(node=node).compile(worker.saver)

    worker = stage.worker(Claim, build)
    (second,) = worker.answer(worker.ask({"log": []}), 5)["__interrupt__"]

    assert worker.answer(second, "by mail") == {"log": [["paid", "by mail"]]}
    assert paid == [5]


@pytest.mark.parametrize("by_id", [True, False])
def test_an_answer_sent_again_after_a_failure_does_not_reach_the_next_question(stage, chain, by_id):
    paid = []

    def build(worker):
        def node(state):
            worker.guard.run("pay", lambda: paid.append(interrupt("how much?")), asks_first=True)
            return interrupt("receipt?")

        return chain(node=node).compile(worker.saver)

    worker = stage.worker(Claim, build)
    first = worker.ask({"log": []})
    resume = Command(resume={first.id: 5} if by_id else 5)
    worker.before_save = lambda *_: 1 / 0
    with pytest.raises(ZeroDivisionError):
        worker.invoke(resume)
    worker.before_save = lambda *_: None
    second = worker.ask(resume)

    assert (second.value, paid) == ("receipt?", [5])
    assert worker.answer(second, "by mail") == {"log": ["by mail"]}


def test_an_effect_that_may_have_acted_before_asking_is_an_error_and_stays_claimed(stage, chain):
    paid = []

    def build(worker):
        def node(state):
            return worker.guard.run("pay", lambda: paid.append(1) or interrupt("receipt?"))

        return chain(node=node).compile(worker.saver)

    worker = stage.worker(Claim, build)
    with pytest.raises(RuntimeError, match="asks_first=True"):
        worker.invoke({"log": []})
    with pytest.raises(ResultUnavailable):
        worker.invoke(None)
    assert paid == [1]
