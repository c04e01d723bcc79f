"""An answer is taken if and only if its question is still open."""

import datetime
import enum
import itertools
import json
import uuid
from dataclasses import dataclass
from decimal import Decimal

import pytest
from fastapi.encoders import jsonable_encoder
from langgraph.types import Interrupt, Send, interrupt
from pydantic import BaseModel, Field
from pydantic_core import to_jsonable_python

from thawline.guards import AdvisoryLock, Fence, NotAccepted, Once, Resume
from thawline.guards._internals import QUESTION_IDS_DIFFER
from thawline.guards._wire import same_value

refusing_guards = pytest.mark.parametrize("guard", [AdvisoryLock, Fence, Once])


class Colour(enum.Enum):
    RED = 1
    BLUE = 2


class Order(BaseModel):
    total: Decimal = Field(serialization_alias="Total")


@dataclass
class Line:
    day: datetime.date


PAIRS = [
    [datetime.datetime(2030, 1, day, tzinfo=datetime.UTC) for day in (1, 2)],
    [datetime.timedelta(days=days) for days in (1, 2)],
    [Decimal("19.99"), Decimal("20")],
    [b"abc", b"abd"],
    [uuid.UUID(int=1), uuid.UUID(int=2)],
    [Colour.RED, Colour.BLUE],
    [{1, 2}, {1, 3}],
    [{1: (None,)}, {2: (None,)}],
    [Order(total="1.50"), Order(total="2")],
    [Line(datetime.date(2030, 1, day)) for day in (1, 2)],
    ["1", 1],
]


@pytest.mark.parametrize("encode", [jsonable_encoder, to_jsonable_python])
@pytest.mark.parametrize("pair", PAIRS, ids=lambda pair: type(pair[0]).__name__)
def test_a_value_is_the_same_after_json_and_no_other_is(encode, pair):
    for original, sent in itertools.product(pair, pair):
        echo = json.loads(json.dumps(encode({"v": sent})))
        assert same_value({"v": original}, echo) == (original is sent)


@refusing_guards
def test_each_question_of_a_node_survives_json(sync_stage, chain, guard):
    payloads = [{"due": pair[0]} for pair in PAIRS[:4]]
    builder = chain(form=lambda _: list(map(interrupt, payloads)))
    worker = sync_stage.worker(guard, lambda w: builder.compile(w.saver))
    result = worker.invoke({"log": []})
    for answer in range(4):
        (question,) = result["__interrupt__"]
        result = worker.answer(Interrupt(jsonable_encoder(question.value), question.id), answer)

    assert result == {"log": [[0, 1, 2, 3]]}


@refusing_guards
def test_a_payload_may_change_as_its_node_reruns(sync_stage, chain, guard):
    ticks = itertools.count()
    nodes = {name: lambda _, name=name: interrupt([name, next(ticks)]) for name in "ab"}
    worker = sync_stage.worker(guard, lambda w: chain(parallel=True, **nodes).compile(w.saver))
    a, b = sorted(worker.invoke({"log": []})["__interrupt__"], key=lambda asked: asked.value)
    (b_again,) = worker.answer(a, "yes")["__interrupt__"]

    assert b_again.value != b.value
    assert worker.answer(b, "no") == {"log": ["yes", "no"]}


@pytest.mark.skipif(not QUESTION_IDS_DIFFER, reason="a task's questions share an id")
@refusing_guards
@pytest.mark.parametrize("place", ["node", "send", "subgraph"])
def test_an_answer_sent_again_after_an_error_misses_the_next_question(
    sync_stage, chain, guard, place
):
    divisors = iter([0, 1, 1])

    def form(state):
        return {"log": [interrupt("name"), 1 // next(divisors), interrupt("age")]}

    builder = chain().add_node(form)
    if place == "send":
        builder.set_conditional_entry_point(lambda state: Send("form", state))
    else:
        builder.set_entry_point("form")
    builder = chain(inner=builder.compile()) if place == "subgraph" else builder
    worker = sync_stage.worker(guard, lambda w: builder.compile(w.saver))
    name = worker.ask({"log": []})
    with pytest.raises(ZeroDivisionError):
        worker.answer(name, "Ada")

    assert worker.answer(worker.ask(Resume((name, "Ada"))), 36) == {"log": ["Ada", 1, 36]}


@refusing_guards
def test_a_late_answer_does_not_pass_a_subgraphs_breakpoint(sync_stage, chain, guard):
    inner = chain(ask=lambda _: interrupt("go?"), act=lambda _: "acted")
    outer = chain(inner=inner.compile(interrupt_before=["act"]))
    worker = sync_stage.worker(guard, lambda w: outer.compile(w.saver))
    question = worker.ask({"log": []})
    worker.answer(question, "yes")
    with pytest.raises(NotAccepted):
        worker.answer(question, "yes")

    assert worker.invoke(None) == {"log": ["yes", "acted"]}
