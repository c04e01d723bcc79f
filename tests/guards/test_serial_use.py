"""What the three guards that refuse calls must allow, and what they must refuse."""

import json
from datetime import date

import pytest
from langgraph.func import entrypoint, task
from langgraph.types import Command, Interrupt, interrupt

from thawline.guards import AdvisoryLock, Fence, NotAccepted, Once, Resume

pytestmark = pytest.mark.parametrize("guard", [AdvisoryLock, Fence, Once])


def test_a_form_takes_each_answer_once(stage, chain, guard):
    form = chain(form=lambda _: [interrupt("name"), interrupt("age")])
    worker = stage.worker(guard, lambda w: form.compile(w.saver), shared_connection=True)
    name = worker.ask({"log": []})
    with pytest.raises(NotAccepted, match="waits for an answer"):
        worker.invoke(None)
    age = worker.ask(Resume((name, "Ada")))
    with pytest.raises(NotAccepted, match="not waiting on"):
        worker.answer(name, "Ada")
    chunks = worker.collect(worker.guard, "stream", worker.graph, Resume((age, 36)), worker.config)
    with pytest.raises(NotAccepted, match="not waiting on"):
        worker.answer(age, 37)

    assert chunks == [{"form": {"log": [["Ada", 36]]}}]
    assert worker.history()[0].values == worker.state().values == {"log": [["Ada", 36]]}


def test_parallel_questions_can_be_answered_one_at_a_time(sync_stage, chain, guard):
    both = chain(parallel=True, a=lambda _: interrupt("a"), b=lambda _: interrupt("b"))
    worker = sync_stage.worker(guard, lambda w: both.compile(w.saver))
    a, b = sorted(worker.invoke({"log": []})["__interrupt__"], key=lambda asked: asked.value)
    worker.answer(a, "yes")
    with pytest.raises(NotAccepted):
        worker.invoke(Resume((a, "no"), (b, "maybe")))

    assert worker.answer(b, "no") == {"log": ["yes", "no"]}


@pytest.mark.parametrize("durability", ["async", "exit"])
def test_breakpoints_after_a_subgraphs_question_can_be_passed(sync_stage, chain, guard, durability):
    inner = chain(ask=lambda _: interrupt("go?"), act=lambda _: "acted")
    outer = chain(inner=inner.compile(interrupt_before=["act"]), last=lambda _: "last")
    worker = sync_stage.worker(guard, lambda w: outer.compile(w.saver, interrupt_before=["last"]))
    question = worker.ask({"log": []})
    with pytest.raises(NotAccepted):
        worker.invoke(None)
    worker.answer(question, "yes", durability=durability)

    assert worker.invoke(None, durability=durability) == {"log": ["yes", "acted"]}
    assert worker.invoke(None, durability=durability) == {"log": ["yes", "acted", "last"]}


def test_a_node_that_raised_after_its_answer_can_be_continued(sync_stage, chain, guard):
    divisors = iter([0, 1])
    flaky = chain(node=lambda _: interrupt("how many?") // next(divisors))
    worker = sync_stage.worker(guard, lambda w: flaky.compile(w.saver))
    question = worker.ask({"log": []})
    with pytest.raises(ZeroDivisionError):
        worker.answer(question, 5)

    assert worker.invoke(None) == {"log": [5]}


def test_a_tasks_question_survives_a_trip_through_json(sync_stage, guard):
    @task
    def ask(day):
        return interrupt({"day": day, "options": ("yes", "no")})

    def build(worker):
        return entrypoint(worker.saver)(lambda count: ask(date(2030, 1, count)).result())

    worker = sync_stage.worker(guard, build)
    question = worker.ask(2)
    with pytest.raises(TypeError, match="pass Resume"):
        worker.invoke(Command(resume="yes"))
    echoed = Interrupt(json.loads(json.dumps(question.value, default=str)), question.id)

    assert worker.answer(echoed, "yes") == "yes"


def test_edits_and_time_travel_go_through_the_guard(stage, chain, guard):
    graph = chain(first=lambda _: "first", ask=lambda _: interrupt("go?"))
    worker = stage.worker(guard, lambda w: graph.compile(w.saver))
    before_edit = worker.ask({"log": []})
    past = worker.history()[1].config
    worker.call(worker.guard, "update_state", worker.graph, worker.config, {"log": [1]}, "first")
    with pytest.raises(NotAccepted):
        worker.answer(before_edit, "yes")

    assert worker.answer(worker.ask(None), "yes") == {"log": ["first", 1, "yes"]}
    (asked_again,) = worker.invoke(None, past)["__interrupt__"]
    assert worker.answer(asked_again, "no") == {"log": ["first", "no"]}
