"""A request that is sent twice is one request."""

import pytest
from langgraph.func import entrypoint
from langgraph.types import interrupt

from thawline.guards import AdvisoryLock, Claim, Fence, NotAccepted, Once, ResultUnavailable, Resume

every_guard = pytest.mark.parametrize("guard", [AdvisoryLock, Claim, Fence, Once])


@every_guard
def test_a_repeat_gets_the_first_reply_and_runs_nothing(stage, chain, guard):
    runs = []
    worker = stage.worker(guard, lambda w: chain(node=runs.append).compile(w.saver))
    first = worker.invoke({"log": [1]}, request_id="a")
    assert worker.invoke({"log": [1]}, request_id="a") == first
    assert worker.invoke({"log": [1]}, request_id="b") == {"log": [1, None, 1, None]}
    assert worker.invoke({"log": [1]}, request_id="a") == first
    arguments = worker.graph, {"log": [1]}, worker.config
    chunks = worker.collect(
        worker.guard, "stream", *arguments, request_id="a", stream_mode="values"
    )
    with pytest.raises(NotAccepted, match="another input"):
        worker.invoke({"log": [2]}, request_id="a")

    assert (chunks, len(runs)) == ([first], 2)


@every_guard
@pytest.mark.parametrize("durability", ["async", "exit"])
def test_a_repeat_finishes_what_broke_off(sync_stage, chain, guard, durability):
    divisors = iter([0, 1])
    builder = chain(first=lambda _: "first", flaky=lambda _: 1 // next(divisors))
    worker = sync_stage.worker(guard, lambda w: builder.compile(w.saver))
    with pytest.raises(ZeroDivisionError):
        worker.invoke({"log": [0]}, request_id="a", durability=durability)

    for _ in range(2):
        assert worker.invoke({"log": [0]}, request_id="a") == {"log": [0, "first", 1]}


@every_guard
def test_a_repeat_neither_asks_again_nor_passes_a_breakpoint(sync_stage, chain, guard):
    builder = chain(ask=lambda _: interrupt("go?"), act=lambda _: "acted")
    worker = sync_stage.worker(guard, lambda w: builder.compile(w.saver, interrupt_before=["act"]))
    asked = worker.invoke({"log": []}, request_id="a")
    assert worker.invoke({"log": []}, request_id="a") == asked
    answer = Resume((asked["__interrupt__"][0], "yes"))
    for _ in range(2):
        assert worker.invoke(answer, request_id="b") == {"log": ["yes"]}

    assert worker.invoke({"log": []}, request_id="a") == {"log": ["yes"]}
    assert worker.state().next == ("act",)


def test_an_entrypoints_reply_is_replayed(sync_stage):
    replies = iter(["first", None, "third"])
    worker = sync_stage.worker(Once, lambda w: entrypoint(w.saver)(lambda _: next(replies)))

    assert [worker.invoke(1, request_id=id) for id in "aabba"] == [
        *("first", "first", None, None, "first")
    ]


def test_a_request_keeps_its_keys_when_its_thread_is_deleted(sync_stage, chain):
    def build(worker):
        return chain(node=lambda _: worker.guard.key("pay")).compile(worker.saver)

    worker = sync_stage.worker(Once, build)
    first = worker.invoke({"log": []}, request_id="a")
    worker.saver.delete_thread(worker.config["configurable"]["thread_id"])

    assert worker.invoke({"log": []}, request_id="a") == first


def test_racing_copies_of_a_request_share_their_claims(sync_stage, chain):
    paid, pause = [], sync_stage.pause()

    def build(worker):
        return chain(node=lambda _: worker.guard.run("pay", lambda: paid.append(1))).compile(
            worker.saver
        )

    slow, quick = sync_stage.worker(Claim, build), sync_stage.worker(Claim, build)
    slow.before_save = lambda *_: pause()
    racing = sync_stage.freeze(pause, slow.invoke, {"log": []}, request_id="a")
    result = quick.invoke({"log": []}, request_id="a")
    pause.release()

    assert (racing.result(), paid) == (result, [1])


@pytest.mark.parametrize(("resent", "payments"), [("A", ["A"]), ("B", ["A", "B"])])
def test_without_an_id_an_input_repeats_only_if_it_broke_off(stage, chain, bank, resent, payments):
    divisors = iter([0, 1, 1])

    def build(worker):
        node = lambda state: (bank.pay(worker, state["log"][-1]), 1 / next(divisors))[0]  # noqa: E731
        return chain(node=node).compile(worker.saver)

    worker = stage.worker(bank.guard_class, build)
    with pytest.raises(ZeroDivisionError):
        worker.invoke({"log": ["A"]})
    worker.invoke({"log": [resent]})
    assert bank.paid == payments
    worker.invoke({"log": [resent]})

    assert bank.paid == [*payments, resent]


@every_guard
def test_a_repeat_does_not_pass_off_a_half_done_state_as_its_result(sync_stage, chain, guard):
    divisors = iter([1, 0, 1])
    builder = chain(flaky=lambda _: 1 // next(divisors), ask=lambda _: interrupt("go?"))
    worker = sync_stage.worker(guard, lambda w: builder.compile(w.saver))
    worker.invoke({"log": []}, request_id="a")
    with pytest.raises(ZeroDivisionError):
        worker.invoke({"log": []}, request_id="b")
    with pytest.raises(ResultUnavailable, match="half done"):
        worker.invoke({"log": []}, request_id="a")

    asked = worker.invoke(None)
    assert worker.invoke({"log": []}, request_id="a") == asked
