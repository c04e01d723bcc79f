"""Where another action may stand in the place of one that has a key, the guard raises."""

import pytest
from langgraph.func import entrypoint, task
from langgraph.graph import START
from langgraph.types import Command, Send, interrupt

from thawline.guards import AmbiguousEffect, Once


def drafting(stage, chain, bank, by_business_key=False):
    def build(worker):
        def send(state):
            order = state["log"][-1]
            return bank.pay(worker, order, key=order if by_business_key else None)

        builder = chain(draft=lambda _: "A", send=send, ask=lambda _: interrupt("done?"))
        return builder.compile(worker.saver)

    worker = stage.worker(bank.guard_class, build)
    worker.invoke({"log": []})
    return worker


@pytest.mark.parametrize("how", ["update_state", "command"])
def test_an_edit_before_a_keyed_effect(stage, chain, bank, how):
    worker = drafting(stage, chain, bank)
    with pytest.raises(AmbiguousEffect, match=r"edited.*business key"):
        if how == "command":
            worker.invoke(Command(update={"log": ["B"]}), worker.before("send"))
        else:
            worker.invoke(None, worker.edit({"log": ["B"]}, config=worker.before("send")))

    assert bank.paid == ["A"]


def test_a_business_key_settles_it(sync_stage, chain, bank):
    worker = drafting(sync_stage, chain, bank, by_business_key=True)
    for order in "BA":
        edited = worker.edit({"log": [order]}, config=worker.before("send"))
        assert worker.invoke(None, edited)["log"][-1] == f"paid {order}"

    assert bank.paid == ["A", "B"]


def test_an_edit_before_a_new_effect_or_without_values_is_no_trouble(sync_stage, chain, bank):
    worker = drafting(sync_stage, chain, bank)
    worker.invoke(None, worker.edit(None, "draft", worker.before("send")))
    edited = worker.edit({"log": ["B"]}, "draft")
    for _ in range(2):
        assert worker.invoke(None, edited)["log"][-1] == "paid B"

    assert bank.paid == ["A", "B"]


def in_the_asking_node(pay, chain):
    return chain(ask=lambda _: [pay(order) for order in interrupt("which?")])


def in_a_later_node(pay, chain):
    return chain(ask=lambda _: interrupt("which?"), pay=lambda s: list(map(pay, s["log"][-1])))


def in_tasks(pay, chain):
    return chain(ask=lambda _: [task(pay)(order).result() for order in interrupt("which?")])


def in_sends(pay, chain):
    builder = chain(ask=lambda _: interrupt("which?"))
    builder.add_node("pay", lambda order: {"log": [pay(order)]})
    return builder.add_conditional_edges("ask", lambda s: [Send("pay", o) for o in s["log"][-1]])


def after_a_subgraph(pay, chain):
    inner = chain(which=lambda _: interrupt("which?"), sure=lambda _: interrupt("sure?")).compile()
    return chain(ask=inner, pay=lambda state: list(map(pay, state["log"][-2])))


@pytest.mark.parametrize(
    "shape", [in_the_asking_node, in_a_later_node, in_tasks, in_sends, after_a_subgraph]
)
def test_another_answer_before_a_keyed_effect(sync_stage, chain, bank, shape):
    def build(worker):
        return shape(lambda order: bank.pay(worker, order), chain).compile(worker.saver)

    def choose(orders, config=None):
        result = worker.invoke(None if config else {"log": []}, config)
        while questions := result.get("__interrupt__"):
            result = worker.answer(
                questions[0], orders if questions[0].value == "which?" else "yes"
            )
        return result

    worker = sync_stage.worker(bank.guard_class, build)
    assert choose("B") == choose("B", worker.before("ask"))
    with pytest.raises(AmbiguousEffect):
        choose("AB", worker.before("ask"))

    assert bank.paid == ["B"]


def test_a_list_of_sends_that_changes_by_itself(sync_stage, chain, bank):
    def build(worker):
        def unpaid(state):
            return [Send("pay", order) for order in "AB" if order not in bank.paid][:1]

        builder = chain(plan=lambda _: 1).add_conditional_edges("plan", unpaid)
        builder.add_node("pay", lambda order: {"log": [bank.pay(worker, order)]})
        return builder.compile(worker.saver)

    worker = sync_stage.worker(bank.guard_class, build)
    worker.invoke({"log": []})
    with pytest.raises(AmbiguousEffect, match="another list"):
        worker.invoke(None, worker.before("plan"))


def test_an_effect_between_two_questions_is_the_same_in_each_rerun(sync_stage, chain, bank):
    def build(worker):
        node = lambda _: [bank.pay(worker, interrupt("which?")), interrupt("sure?")]  # noqa: E731
        return chain(node=node).compile(worker.saver)

    worker = sync_stage.worker(bank.guard_class, build)
    (sure,) = worker.answer(worker.ask({"log": []}), "A")["__interrupt__"]

    assert worker.answer(sure, "yes") == {"log": [["paid A", "yes"]]}
    assert bank.paid == ["A"]


def test_a_siblings_answer_is_no_part_of_an_effect(sync_stage, chain, bank):
    def build(worker):
        builder = chain(pay=lambda _: bank.pay(worker, interrupt("which?")))
        builder.add_node("other", lambda _: {"log": [interrupt("note?")]}).add_edge(START, "other")
        return builder.compile(worker.saver)

    worker = sync_stage.worker(bank.guard_class, build)
    for note in "xy":
        asked = (
            worker.invoke(None, worker.before("pay")) if bank.paid else worker.invoke({"log": []})
        )
        for question in sorted(asked["__interrupt__"], key=lambda each: each.value):
            result = worker.answer(question, note if question.value == "note?" else "A")
        assert result == {"log": [note, "paid A"]}

    assert bank.paid == ["A"]


def test_a_tasks_arguments_are_no_part_of_its_key(sync_stage, bank):
    nonces = iter(range(9))

    def build(worker):
        pay = task(lambda nonce: bank.pay(worker, "A"), name="pay")
        return entrypoint(worker.saver)(lambda _: pay(next(nonces)).result())

    worker = sync_stage.worker(bank.guard_class, build)
    worker.invoke(1)

    assert worker.invoke(None, worker.history()[-1].config) == "paid A"
    assert bank.paid == ["A"]


def test_onces_business_key_needs_no_graph(sync_stage):
    once = sync_stage.worker(Once, lambda _: None).guard

    assert once.key("pay", key="1") == once.key("pay", key="1") != once.key("ship", key="1")
    with pytest.raises(ValueError, match="empty"):
        once.key("pay", key="")
