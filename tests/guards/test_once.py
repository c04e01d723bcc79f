import time
from importlib.metadata import version
from typing import Annotated, TypedDict

import pytest
from langgraph.channels import DeltaChannel
from langgraph.checkpoint.base import id as checkpoint_ids
from langgraph.func import entrypoint, task
from langgraph.graph import START, StateGraph
from langgraph.types import interrupt

from thawline.guards import AlreadyAnswered, NotAccepted, Once, OutcomeUnknown, Resume


class Receiver:
    """Honours idempotency keys."""

    def __init__(self):
        self.requests = []

    def pay(self, key, amount):
        self.requests.append((key, amount))
        return dict(reversed(self.requests))[key]

    @property
    def payments(self):
        return list(dict(reversed(self.requests)).values())


def abandoned_payment(stage, chain, *, in_next_node):
    """Worker A has paid 5 and gone silent. Gives worker B and what is needed to thaw A."""
    receiver, pause = Receiver(), stage.pause()

    def build(worker):
        def pay(amount):
            return (receiver.pay(worker.guard.key("pay"), amount), pause())[0]

        if in_next_node:
            nodes = {"ask": lambda _: interrupt("amount?"), "pay": lambda s: pay(s["log"][-1])}
        else:
            nodes = {"ask": lambda _: pay(interrupt("amount?"))}
        return chain(**nodes).compile(worker.saver)

    a, b = stage.worker(Once, build), stage.worker(Once, build)
    question = a.ask({"log": []})
    silent = stage.freeze(pause, a.answer, question, 5, durability="exit")
    stage.expire_leases()

    def thaw():
        pause.release()
        assert isinstance(silent.exception(), OutcomeUnknown)
        assert receiver.requests == [receiver.requests[0]] * 2
        assert stage.forks() == []
        assert stage.sql("SELECT * FROM thawline_answers") == []

    return b, question, thaw


def test_the_first_answer_stands_against_another(stage, chain):
    b, question, thaw = abandoned_payment(stage, chain, in_next_node=False)
    with pytest.raises(AlreadyAnswered):
        b.answer(question, 9)
    thaw()

    assert b.state().values == {"log": [5]}


@pytest.mark.parametrize("in_next_node", [False, True])
@pytest.mark.parametrize("successor", ["retry", "continue"])
def test_a_retry_or_a_continue_finishes_the_work(sync_stage, chain, in_next_node, successor):
    b, question, thaw = abandoned_payment(sync_stage, chain, in_next_node=in_next_node)
    result = b.invoke(Resume((question, 5)) if successor == "retry" else None)
    thaw()

    assert result == {"log": [5, 5] if in_next_node else [5]}


def test_a_new_input_finishes_the_work_first(stage, chain):
    b, _, thaw = abandoned_payment(stage, chain, in_next_node=True)
    result = b.invoke({"log": ["next"]})
    thaw()

    assert result["log"] == [5, 5, "next"]


def test_a_replay_does_not_answer_a_subgraphs_next_question(stage, chain):
    def fail_in_root(method, config, *_):
        if not config["configurable"]["checkpoint_ns"]:
            raise ConnectionError

    outer = chain(inner=chain(form=lambda _: [interrupt("name"), interrupt("age")]).compile())
    a, b = (stage.worker(Once, lambda w: outer.compile(w.saver)) for _ in range(2))
    name = a.ask({"log": []})
    a.before_save = fail_in_root
    with pytest.raises(ConnectionError):
        a.answer(name, "Ada")
    assert b.state().interrupts == (name,)

    assert b.answer(b.ask(Resume((name, "Ada"))), 36) == {"log": [["Ada", 36]]}


def test_recovery_does_not_pass_a_breakpoint(sync_stage, chain):
    graph = chain(ask=lambda _: interrupt("go?"), act=lambda _: "acted")
    worker = sync_stage.worker(Once, lambda w: graph.compile(w.saver, interrupt_before=["act"]))
    question = worker.ask({"log": []})
    dropped = worker.guard.stream(worker.graph, Resume((question, "yes")), worker.config)
    assert "__interrupt__" in [*next(dropped), *next(dropped)]
    dropped.close()
    with pytest.raises(NotAccepted):
        worker.answer(question, "no")

    assert worker.state().next == ("act",)


def test_a_new_input_escapes_an_answer_on_which_the_app_fails(sync_stage, chain):
    graph = chain(node=lambda _: 6 // interrupt("divisor?"))
    worker = sync_stage.worker(Once, lambda w: graph.compile(w.saver))
    question = worker.ask({"log": []})
    with pytest.raises(ZeroDivisionError):
        worker.answer(question, 0)

    assert worker.answer(worker.ask({"log": []}), 2) == {"log": [3]}


def test_an_answer_that_never_reached_its_question_can_be_replaced(sync_stage, chain):
    divisors = iter([1, 0, 1])
    graph = chain(node=lambda _: 1 // next(divisors) and interrupt("name?"))
    worker = sync_stage.worker(Once, lambda w: graph.compile(w.saver))
    question = worker.ask({"log": []})
    with pytest.raises(ZeroDivisionError):
        worker.answer(question, "Ada")

    assert worker.answer(question, "Grace") == {"log": ["Grace"]}


def test_an_effect_waits_for_the_task_result_that_it_uses(sync_stage):
    receiver, prices = Receiver(), iter([5, 9])

    def lose_the_price(method, config, *put):
        if method == "put_writes" and ("__return__", 5) in put[0]:
            raise ConnectionError

    def build(worker):
        quote = task(lambda: next(prices), name="quote")
        pay = task(lambda price: receiver.pay(worker.guard.key("pay"), price), name="pay")
        return entrypoint(worker.saver)(lambda _: pay(quote().result()).result())

    worker = sync_stage.worker(Once, build)
    worker.before_save = lose_the_price
    with pytest.raises(ConnectionError):
        worker.invoke("order", durability="sync")
    assert receiver.requests == []
    worker.before_save = lambda *_: None

    assert worker.invoke(None if worker.history() else "order") == 9
    assert receiver.payments == [9]


def test_async_nodes_get_keys(async_stage, chain):
    def build(worker):
        async def node(state):
            with pytest.raises(TypeError, match="call its async methods"):
                worker.guard.key("other")
            return {"log": [await worker.guard.akey("pay") for _ in range(2)]}

        return chain().add_node(node).set_entry_point("node").compile(worker.saver)

    worker = async_stage.worker(Once, build)
    worker.invoke({"log": []})

    assert len(set(worker.invoke({"log": []})["log"])) == 4


def _extend(log, batches):
    return [*log, *(entry for batch in batches for entry in batch)]


class DeltaState(TypedDict):
    log: Annotated[list, DeltaChannel(_extend)]


def test_a_writer_whose_clock_is_behind_is_not_hidden(stage, monkeypatch):
    builder = StateGraph(DeltaState).add_node("first", lambda _: {"log": ["first"]})
    builder.add_node("ask", lambda _: {"log": [interrupt("go?")]})
    builder.add_edge(START, "first").add_edge("first", "ask")
    worker = stage.worker(Once, lambda w: builder.compile(w.saver))
    question = worker.ask({"log": ["input"]})
    true_time_ns = time.time_ns
    monkeypatch.setattr(time, "time_ns", lambda: true_time_ns() - 60 * 10**9)
    monkeypatch.setattr(checkpoint_ids, "_last_v6_timestamp", None)
    worker.answer(question, "yes")

    alone = worker.call(worker.saver.inner, "get_tuple", worker.config)
    assert alone.metadata["step"] == 1, "the saver alone takes the question for the tip"
    assert [each.metadata["step"] for each in worker.history()] == [2, 1, 0, -1]
    (latest,) = worker.collect(worker.graph, "get_state_history", worker.config, limit=1)
    older = worker.collect(worker.graph, "get_state_history", worker.config, before=latest.config)
    assert [each.metadata["step"] for each in (latest, *older)] == [2, 1, 0, -1]
    with pytest.raises(NotAccepted, match="slow clock"):
        worker.call(worker.saver, "prune", [worker.config["configurable"]["thread_id"]])
    assert (worker.state().values, worker.state().next) == ({"log": ["input", "first", "yes"]}, ())
    with pytest.raises(NotAccepted):
        worker.answer(question, "no")
    worker.call(worker.saver, "delete_thread", worker.config["configurable"]["thread_id"])
    assert stage.sql("SELECT * FROM thawline_tips") == []


@pytest.mark.parametrize("seconds_behind", [0, 60])
def test_a_turn_that_was_written_without_the_guard_is_kept(
    stage, chain, monkeypatch, seconds_behind
):
    builder = chain(node=lambda _: "reply")
    worker = stage.worker(Once, lambda w: builder.compile(w.saver))
    worker.invoke({"log": [1]})
    with monkeypatch.context() as patch:
        true_time_ns = time.time_ns
        patch.setattr(time, "time_ns", lambda: true_time_ns() - seconds_behind * 10**9)
        patch.setattr(checkpoint_ids, "_last_v6_timestamp", None)
        worker.call(builder.compile(worker.saver.inner), "invoke", {"log": [2]}, worker.config)

    assert worker.state().values == {"log": [1, "reply", 2, "reply"]}
    assert worker.invoke({"log": [3]}) == {"log": [1, "reply", 2, "reply", 3, "reply"]}


def test_a_branch_that_was_started_without_the_guard_becomes_the_tip(sync_stage, chain):
    builder = chain(node=lambda _: "reply")
    worker = sync_stage.worker(Once, lambda w: builder.compile(w.saver))
    worker.invoke({"log": [1]})
    builder.compile(worker.saver.inner).update_state(worker.before("node"), {"log": ["edit"]})

    assert worker.invoke(None) == {"log": [1, "edit", "reply"]}


@pytest.mark.skipif(version("langgraph").startswith("1.2."), reason="it needs a third thread")
def test_a_result_that_is_queued_behind_an_effect_is_stored_before_it(sync_stage):
    def build(worker):
        quote = task(lambda: 5, name="quote")

        @task
        def pay():
            worker.guard.key("pay")
            return sync_stage.sql("SELECT count(*) FROM checkpoint_writes")[0][0]

        @entrypoint(worker.saver)
        def main(_):
            # `main` has one of two threads, so the quote's save would wait for `pay` to end.
            return [future.result() for future in (quote(), pay())]

        return main

    worker = sync_stage.worker(Once, build)

    assert worker.invoke("order", {**worker.config, "max_concurrency": 2}) == [5, 1]
