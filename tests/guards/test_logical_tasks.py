"""The default key: equal wherever an effect repeats, and different everywhere else."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import Command, RetryPolicy, Send, interrupt

from thawline.guards import Claim


def loop(chain, effect):
    return chain(act=effect).add_conditional_edges("act", _again_until(5, "act")).compile()


def loop_without_checkpoints(chain, effect):
    builder = chain(act=effect).add_conditional_edges("act", _again_until(5, "act"))
    return builder.compile(checkpointer=False)


def subgraph_with_memory(chain, effect):
    inner = chain(act=effect).compile(checkpointer=True)
    builder = chain(first=lambda _: inner.invoke({"log": []}) and 1)
    return builder.add_conditional_edges("first", _again_until(5, "first")).compile()


def sends_to_a_subgraph(chain, effect):
    def fan_out(state):
        return [Send("each", {"log": []})] * 2 if len(state["log"]) < 6 else END

    builder = chain(plan=lambda _: 1).add_node("each", chain(act=effect).compile())
    return builder.add_conditional_edges("plan", fan_out).add_edge("each", "plan").compile()


def calls_in_one_node(chain, effect):
    inner, as_task = chain(act=effect).compile(), task(effect)

    def node(state):
        effect(state), effect(state)
        inner.invoke({"log": []}), inner.invoke({"log": []})
        as_task(state).result(), as_task(state).result()

    return chain(node=node).compile()


def error_handler_in_a_loop(chain, effect):
    def handler(state):
        effect(state)
        return Command(update={"log": [1]}, goto="fail" if len(state["log"]) < 3 else END)

    builder = chain().add_node("fail", lambda _: 1 / 0, error_handler=handler)
    return builder.set_entry_point("fail").compile()


def _again_until(length, node):
    return lambda state: node if len(state["log"]) < length else END


def test_each_shape_runs_its_effects_once_across_a_fork(sync_stage, chain):
    shapes = {
        loop: 4,
        loop_without_checkpoints: 4,
        subgraph_with_memory: 4,
        sends_to_a_subgraph: 4,
        calls_in_one_node: 6,
        error_handler_in_a_loop: 3,
    }
    worker, counts = sync_stage.worker(Claim, lambda _: None), {}
    for shape in shapes:
        performed, attempts, pause = [], [], sync_stage.pause()

        def effect(state, performed=performed, attempts=attempts):
            attempts.append(1)
            return worker.guard.run("act", lambda: performed.append(1))

        def ask(state, pause=pause):
            return (interrupt("go?"), pause())[0]

        worker.graph = chain(ask=ask, body=shape(chain, effect)).compile(worker.saver)
        worker.config = {"configurable": {"thread_id": shape.__name__}}
        question = worker.ask({"log": []})
        slow = sync_stage.freeze(pause, worker.answer, question, "yes")
        worker.answer(question, "yes")
        pause.release()
        slow.result()
        counts[shape] = len(performed), len(attempts)

    assert counts == {shape: (count, 2 * count) for shape, count in shapes.items()}


def test_branches_of_different_length_share_a_key(stage, chain):
    payments, pause = [], stage.pause()

    def build(worker):
        builder = chain(ask=lambda _: (interrupt("how?"), pause())[0])
        builder.add_node("review", lambda _: None).add_edge("review", "pay")
        builder.add_node("pay", lambda _: worker.guard.run("pay", lambda: payments.append(1)))
        return builder.add_conditional_edges("ask", lambda s: s["log"][-1]).compile(worker.saver)

    worker = stage.worker(Claim, build)
    question = worker.ask({"log": []})
    slow = stage.freeze(pause, worker.answer, question, "review")
    worker.answer(question, "pay")
    pause.release()

    assert slow.result() == {"log": ["review"]}
    assert payments == [1]


def test_every_turn_counts_afresh_even_on_a_deleted_thread(stage, chain):
    sent = []

    def build(worker):
        node = lambda _: worker.guard.run("send", lambda: sent.append(1))  # noqa: E731
        return chain(node=node).compile(worker.saver)

    worker = stage.worker(Claim, build)
    worker.invoke({"log": []})
    worker.invoke({"log": []}, durability="exit")
    worker.call(worker.saver, "delete_thread", worker.config["configurable"]["thread_id"])
    worker.invoke({"log": []})

    assert sent == [1, 1, 1]


def test_a_visit_that_an_earlier_call_finished_still_counts(sync_stage, chain):
    sent = []

    def build(worker):
        builder = chain(
            parallel=True,
            send=lambda _: worker.guard.run("send", lambda: sent.append(1)),
            ask=lambda _: interrupt("again?"),
        )
        return builder.add_edge("ask", "send").compile(worker.saver)

    worker = sync_stage.worker(Claim, build)
    worker.answer(worker.ask({"log": []}), "yes")

    assert sent == [1, 1]


def test_a_run_from_the_past_repeats_nothing(sync_stage, chain):
    sent = []

    def build(worker):
        def node(state):
            worker.guard.run("send", lambda: sent.append(1))
            return interrupt("done?")

        return chain(first=lambda _: 1, node=node).compile(worker.saver)

    worker = sync_stage.worker(Claim, build)
    question = worker.ask({"log": []})
    past = worker.history()[1].config

    assert worker.answer(question, "yes") == {"log": [1, "yes"]}
    assert "__interrupt__" in worker.invoke(None, past)
    assert sent == [1]


def test_a_retried_node_and_its_subgraph_repeat_nothing(sync_stage, chain):
    sent, failures = [], [ConnectionError()]

    def build(worker):
        def send(state):
            return worker.guard.run("send", lambda: sent.append(1))

        inner = chain(send=send).compile()

        def node(state):
            send(state), inner.invoke({"log": []})
            if failures:
                raise failures.pop()

        policy = RetryPolicy(initial_interval=0, jitter=False)
        builder = chain().add_node(node, retry_policy=policy).set_entry_point("node")
        return builder.compile(worker.saver)

    sync_stage.worker(Claim, build).invoke({"log": []})

    assert (sent, failures) == ([1, 1], [])


def test_parallel_tools_may_trade_places(stage):
    deleted, first_done, first = [], threading.Event(), [1]

    def build(worker):
        @tool
        def delete(record: int) -> str:
            """Delete a record."""
            if record != first[0]:
                assert first_done.wait(20)
            receipt = worker.guard.run("delete", lambda: deleted.append(record) or f"{record}")
            first_done.set()
            return receipt

        builder = StateGraph(MessagesState).add_node("tools", ToolNode([delete]))
        return builder.add_edge(START, "tools").compile(worker.saver)

    calls = [{"name": "delete", "args": {"record": n}, "id": f"call-{n}"} for n in (1, 2)]
    worker = stage.worker(Claim, build)
    worker.invoke({"messages": [AIMessage("", tool_calls=calls)]})
    first[0] = 2
    first_done.clear()
    again = worker.invoke(None, worker.history()[1].config)

    assert deleted == [1, 2]
    assert [message.content for message in again["messages"][1:]] == ["1", "2"]


def test_effects_in_a_full_pool_of_tasks_do_not_deadlock(sync_stage):
    def build(worker):
        @task
        def send(number):
            return worker.guard.run("send", lambda: number)

        @entrypoint(worker.saver)
        def main(count):
            return [future.result() for future in [send(number) for number in range(count)]]

        return main

    worker = sync_stage.worker(Claim, build)

    assert worker.invoke(12, {**worker.config, "max_concurrency": 4}) == list(range(12))


def test_sync_nodes_do_not_starve_an_async_saver_of_threads(async_stage, chain):
    def build(worker):
        node = lambda _: worker.guard.run("send", lambda: 1)  # noqa: E731
        return chain(parallel=True, a=node, b=node, c=node).compile(worker.saver)

    async_stage.loop.set_default_executor(ThreadPoolExecutor(2))

    assert async_stage.worker(Claim, build).invoke({"log": []}) == {"log": [1, 1, 1]}


def test_an_effect_does_not_run_if_its_checkpoint_cannot_be_saved(stage, chain):
    sent = []

    def build(worker):
        node = lambda _: worker.guard.run("send", lambda: sent.append(1))  # noqa: E731
        return chain(node=node).compile(worker.saver)

    def fail(method, *_):
        if method == "put":
            raise ConnectionError

    worker = stage.worker(Claim, build)
    worker.before_save = fail
    with pytest.raises(ConnectionError):
        worker.invoke({"log": []})

    assert sent == []


def test_a_thread_from_before_the_guard_gets_keys(sync_stage, chain):
    sent = []

    def build(worker):
        node = lambda _: worker.guard.run("send", lambda: sent.append(1))  # noqa: E731
        return chain(ask=lambda _: interrupt("go?"), node=node).compile(worker.saver)

    worker = sync_stage.worker(Claim, build)
    worker.graph.builder.compile(worker.saver.inner).invoke({"log": []}, worker.config)
    asking = worker.state().config
    worker.invoke(Command(resume="yes"))
    worker.invoke(Command(resume="yes"), asking)

    assert sent == [1]


def test_the_spelling_of_stored_keys_does_not_change(sync_stage, chain):
    def build(worker):
        send = task(lambda: worker.guard.run("mail", lambda: 1), name="send")
        builder = chain().add_node("each", chain(act=lambda _: send().result()).compile())
        return builder.add_conditional_edges(START, lambda s: Send("each", s)).compile(worker.saver)

    worker = sync_stage.worker(Claim, build)
    worker.invoke({"log": []})
    turn = worker.history()[-1].config["configurable"]
    path = ["each[0]#1", "act#1", "send(0)"]

    assert sync_stage.sql("SELECT effect FROM thawline_claims") == [
        (json.dumps([turn["thread_id"], turn["checkpoint_id"], path, None, "mail", 0]),)
    ]
