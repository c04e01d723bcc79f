"""Approved work finishes as the caller who approved it, or stands in everyone else's way."""

import threading
from dataclasses import dataclass

import pytest
from langgraph.errors import GraphDrained
from langgraph.runtime import RunControl, get_runtime
from langgraph.types import Interrupt, interrupt
from pydantic import SecretStr

from thawline.guards import NotAccepted, Once, Resume, UnfinishedWork

ALICE, BOB = {"token": "secret of alice"}, {"token": "secret of bob"}


class Session:
    """Has no repr and no equality."""

    def __init__(self, user):
        self._user, self._lock = user, threading.Lock()


@dataclass
class Context:
    token: object


class Shop:
    def __init__(self, stage, chain, **breakpoints):
        self.paid, self.control = [], RunControl()

        def build(worker):
            def ask(state):
                return (interrupt("pay?"), self.control.request_drain())[0]

            def pay(state):
                self.paid.append(get_runtime().context)
                return worker.guard.key("pay") and "paid"

            return chain(ask=ask, pay=pay).compile(worker.saver, **breakpoints)

        self.worker = stage.worker(Once, build)
        self.question = self.worker.ask({"log": []})

    def approve_and_drain(self, config=None, **options):
        with pytest.raises(GraphDrained):
            self.worker.answer(self.question, "yes", config=config, control=self.control, **options)
        assert self.paid == []


def test_nobody_else_may_finish_it_or_get_past_it(stage, chain):
    shop = Shop(stage, chain)
    shop.approve_and_drain(context=ALICE)
    answers = [Resume((shop.question, answer)) for answer in ("yes", "no")]
    for given in ({"log": ["bob"]}, None, *answers):
        with pytest.raises(UnfinishedWork, match=r"invoke\(graph, None, config\)"):
            shop.worker.invoke(given, context=BOB)
    for _ in range(2):
        with pytest.raises(UnfinishedWork):
            shop.worker.edit({"log": ["edit"]})
    assert shop.paid == []
    assert "secret" not in stage.dump()

    assert shop.worker.invoke({"log": ["next"]}, context=ALICE)["log"] == ["yes", "paid", "next"]
    assert shop.paid == [ALICE]


@pytest.mark.parametrize("wrap", [SecretStr, Session, lambda user: lambda: user])
def test_callers_are_told_apart_by_what_their_context_hides(sync_stage, chain, wrap):
    shop = Shop(sync_stage, chain)
    shop.approve_and_drain(context=Context(wrap("alice")))
    with pytest.raises(UnfinishedWork):
        shop.worker.invoke(None, context=Context(wrap("bob")))

    assert shop.worker.invoke(None, context=Context(wrap("alice"))) == {"log": ["yes", "paid"]}


def test_a_caller_may_be_in_the_config(sync_stage, chain):
    shop = Shop(sync_stage, chain)
    alice, bob = (
        {"configurable": {**shop.worker.config["configurable"], "user": user}} for user in "ab"
    )
    shop.approve_and_drain(alice)
    with pytest.raises(UnfinishedWork):
        shop.worker.invoke(None, bob)

    assert shop.worker.invoke(None, alice) == {"log": ["yes", "paid"]}


@pytest.mark.parametrize(
    ("first", "second"), [({"caller": "alice"}, {"caller": "alice"}), ({}, {"as_approver": True})]
)
def test_an_approver_whose_token_has_changed(sync_stage, chain, first, second):
    shop = Shop(sync_stage, chain)
    shop.approve_and_drain(context=ALICE, **first)
    with pytest.raises(UnfinishedWork):
        shop.worker.invoke(None, context=ALICE, caller="bob")
    shop.worker.invoke(None, context={"token": "new"}, **second)

    assert shop.paid == [{"token": "new"}]


def test_without_any_context_an_edit_finishes_the_work_first(sync_stage, chain):
    shop = Shop(sync_stage, chain)
    shop.approve_and_drain()
    shop.worker.edit({"log": ["edit"]})

    assert shop.worker.state().values == {"log": ["yes", "paid", "edit"]}


def test_a_breakpoint_further_on_does_not_drop_the_work_before_it(sync_stage, chain):
    shop = Shop(sync_stage, chain, interrupt_after=["pay"])
    shop.approve_and_drain()

    assert shop.worker.invoke({"log": ["next"]})["log"] == ["yes", "paid", "next"]


def test_a_breakpoint_after_the_question_is_not_passed(sync_stage, chain):
    shop = Shop(sync_stage, chain, interrupt_after=["ask"])
    worker = shop.worker
    chunks = worker.guard.stream(worker.graph, Resume((shop.question, "yes")), worker.config)
    assert "__interrupt__" in [*next(chunks), *next(chunks)]
    chunks.close()
    worker.edit({"log": ["edit"]})

    assert (shop.paid, worker.state().next) == ([], ("pay",))


def test_a_stream_that_was_closed_at_its_last_chunk_stands_in_nobodys_way(sync_stage, chain):
    shop = Shop(sync_stage, chain)
    worker, answer = shop.worker, Resume((shop.question, "yes"))
    chunks = worker.guard.stream(worker.graph, answer, worker.config, context=ALICE)
    assert [*next(chunks), *next(chunks)] == ["ask", "pay"]
    chunks.close()

    assert worker.invoke({"log": ["bob"]}, context=BOB)["log"] == ["yes", "paid", "bob"]
    assert shop.paid == [ALICE]


def test_a_stream_that_was_closed_before_the_payment_does(sync_stage, chain):
    shop = Shop(sync_stage, chain)
    worker, answer = shop.worker, Resume((shop.question, "yes"))
    chunks = worker.guard.stream(worker.graph, answer, worker.config, context=ALICE)
    next(chunks)
    chunks.close()
    for _ in range(2):
        with pytest.raises(UnfinishedWork):
            worker.invoke({"log": ["bob"]}, context=BOB)

    assert worker.invoke(answer, context=ALICE) == {"log": ["yes", "paid"]}
    assert shop.paid == [ALICE]


def test_the_next_question_is_anybodys_to_answer(sync_stage, chain):
    builder = chain(first=lambda _: interrupt("alice?"), second=lambda _: interrupt("bob?"))
    worker = sync_stage.worker(Once, lambda w: builder.compile(w.saver))
    answer = Resume((worker.ask({"log": []}), "yes"))
    chunks = worker.guard.stream(worker.graph, answer, worker.config, context=ALICE)
    (question,) = next(chunk for chunk in chunks if "__interrupt__" in chunk)["__interrupt__"]
    chunks.close()

    assert worker.answer(question, "no", context=BOB) == {"log": ["yes", "no"]}


def test_a_stale_answer_is_refused_before_anything_is_finished(sync_stage, chain):
    shop = Shop(sync_stage, chain)
    shop.approve_and_drain()
    with pytest.raises(NotAccepted):
        shop.worker.answer(Interrupt("old?", "0" * 32), "yes")

    assert shop.paid == []


def test_an_event_stream_shows_only_its_own_run(async_stage, chain):
    shop = Shop(async_stage, chain)
    shop.approve_and_drain()
    worker = shop.worker
    events = worker.collect(worker.guard, "stream_events", worker.graph, {"log": []}, worker.config)

    assert shop.paid == [None]
    assert {event["name"] for event in events} == {"LangGraph", "ask"}
