"""A retry gets the keys of the attempt before it, and what follows gets new ones."""

import asyncio
from contextlib import suppress

import pytest
from langchain_core.runnables import RunnableLambda
from langchain_core.runnables.config import ContextThreadPoolExecutor
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.types import RetryPolicy, interrupt

from thawline.guards import AmbiguousEffect, Once

POLICY = RetryPolicy(initial_interval=0, jitter=False)


def failing(times):
    failures = [ConnectionError() for _ in range(times)]

    def fail():
        if failures:
            raise failures.pop()

    return fail


def retried(runnable):
    return runnable.with_retry(wait_exponential_jitter=False)


def a_task(pay, fail, chain):
    return lambda order: task(lambda: (pay(order), fail()), retry_policy=POLICY)().result()


def a_task_in_a_task(pay, fail, chain):
    outer = task(lambda order: (task(pay)(order).result(), fail()), retry_policy=POLICY)
    return lambda order: outer(order).result()


def a_runnable(pay, fail, chain):
    return retried(RunnableLambda(lambda order: (pay(order), fail()))).invoke


def a_runnable_in_a_runnable(pay, fail, chain):
    inner = RunnableLambda(lambda order: (pay(order), fail())).with_retry(
        wait_exponential_jitter=False, stop_after_attempt=1
    )
    return retried(RunnableLambda(lambda order: order) | inner).invoke


def a_task_in_a_runnable(pay, fail, chain):
    return retried(RunnableLambda(lambda order: (task(pay)(order).result(), fail()))).invoke


def a_tool(pay, fail, chain):
    @tool
    def refund(order: str) -> object:
        """Refund an order."""
        return pay(order), fail()

    return retried(refund).invoke


def a_subgraph(pay, fail, chain):
    inner = chain(act=lambda state: (pay(state["log"][0]), fail())[0]).compile()
    return lambda order: retried(inner).invoke({"log": [order]})


@pytest.mark.parametrize(
    "shape",
    [
        *(a_task, a_task_in_a_task, a_runnable, a_runnable_in_a_runnable),
        *(a_task_in_a_runnable, a_tool, a_subgraph),
    ],
)
def test_keys_are_as_if_nothing_had_failed(sync_stage, chain, bank, shape):
    def build(worker):
        act = shape(lambda order: bank.pay(worker, order), failing(2), chain)
        return chain(node=lambda _: act("A") and act("B") and 1).compile(worker.saver)

    worker = sync_stage.worker(bank.guard_class, build)
    worker.invoke({"log": []})
    worker.invoke(None, worker.before("node"))

    assert bank.paid == ["A", "B"]


def test_a_retry_after_a_resume_counts_the_tasks_that_did_not_run_again(sync_stage, bank):
    fail = failing(1)

    def build(worker):
        pay = task(lambda order: bank.pay(worker, order), name="pay")
        asked = []

        @entrypoint(worker.saver, retry_policy=POLICY)
        def main(_):
            first = pay("A").result()
            asked.append(asked or interrupt("go on?"))
            fail()
            return [first, pay("B").result()]

        return main

    worker = sync_stage.worker(bank.guard_class, build)

    assert worker.answer(worker.ask(1), "yes") == ["paid A", "paid B"]
    assert bank.paid == ["A", "B"]


def test_an_async_retry_of_a_node_and_of_a_runnable(async_stage, chain):
    keys, fail = [], failing(1)
    fail_node = failing(1)

    def build(worker):
        async def take(_):
            keys.append(await worker.guard.akey("pay"))
            fail()

        async def node(state):
            await retried(RunnableLambda(take)).ainvoke(1)
            await task(take)(1)
            fail_node()

        builder = chain().add_node(node, retry_policy=POLICY).set_entry_point("node")
        return builder.compile(worker.saver)

    worker = async_stage.worker(Once, build)
    worker.collect(worker.guard, "stream_events", worker.graph, {"log": []}, worker.config)

    assert [keys.index(key) for key in keys] == [0, 0, 2, 0, 2]


@pytest.mark.parametrize("wrap", [RunnableLambda, task], ids=["runnable", "task"])
def test_the_apps_own_retry_loop_is_told_from_its_next_item(sync_stage, chain, bank, wrap):
    def build(worker):
        wrapped = wrap(lambda order: (bank.pay(worker, order), 1 / 0))

        def node(state):
            for order in "ABB":
                with suppress(ZeroDivisionError):
                    wrapped(order).result() if wrap is task else wrapped.invoke(order)

        return chain(node=node).compile(worker.saver)

    with pytest.raises(AmbiguousEffect, match="same input"):
        sync_stage.worker(bank.guard_class, build).invoke({"log": []})
    assert bank.paid == ["A", "B"]


def test_effects_on_a_nodes_own_threads_need_business_keys(sync_stage, chain, bank):
    def build(worker):
        def node(state):
            with ContextThreadPoolExecutor(1) as one, ContextThreadPoolExecutor(1) as other:
                for pool, order in ((one, "A"), (other, "B")):
                    options = {"key": order} if state["log"] else {}
                    pool.submit(bank.pay, worker, order, **options).result()

        return chain(node=node).compile(worker.saver)

    worker = sync_stage.worker(bank.guard_class, build)
    with pytest.raises(AmbiguousEffect, match="no fixed order"):
        worker.invoke({"log": []})
    worker.invoke({"log": ["with keys"]})

    assert bank.paid == ["A", "A", "B"]


def test_gathered_effects_have_an_order_until_they_await(async_stage, chain):
    def build(worker):
        async def take(rounds):
            for _ in range(rounds):
                await asyncio.sleep(0)
            return await worker.guard.akey("pay")

        async def node(state):
            one_by_one = [await asyncio.create_task(take(rounds)) for rounds in (3, 0)]
            return {"log": [*one_by_one, *await asyncio.gather(take(state["log"][-1]), take(0))]}

        return chain().add_node(node).set_entry_point("node").compile(worker.saver)

    worker = async_stage.worker(Once, build)
    assert len(set(worker.invoke({"log": [0]})["log"][1:])) == 4
    with pytest.raises(AmbiguousEffect, match="no fixed order"):
        worker.invoke({"log": [3]})
