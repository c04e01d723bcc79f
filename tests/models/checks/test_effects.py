import pytest

from support.histories import (
    MAY_PAY,
    PAID,
    PAY,
    UNPAID,
    approves,
    asks,
    charges,
    history,
    killed,
    ok,
    refused,
    resume,
    said,
    start,
)
from thawline.models.checks.effects import (
    RERUN_AFTER_QUESTION,
    check_no_duplicate_effect,
    check_no_lost_effect,
    check_no_unapproved_effect,
)
from thawline.models.graph.interpreter import GraphModel
from thawline.models.graph.spec import GOTO, START, Channel, Function, Graph, Send
from thawline.models.history import Answered, Asked, EffectRan, Read, TaskStarted
from thawline.models.reference import Effect, Question, Task

ASKED = asks(MAY_PAY)
PINNED = {"pinned": ("", "c1")}


def yes(call):
    return resume(call, MAY_PAY, "yes")


DUPLICATES = {
    "racing calls": [yes(2), yes(3), charges(2), charges(3), ok(2, PAID), ok(3, PAID)],
    "a retry within one call": [yes(2), charges(2), charges(2), ok(2, PAID)],
    "a call that broke off is run again": [yes(2), charges(2), killed(2), approves(3)],
    "a later call runs a finished task again": [approves(2), approves(3)],
    RERUN_AFTER_QUESTION: [yes(2), charges(2), Asked(2, MAY_PAY), ok(2), approves(3)],
    "a run from an earlier checkpoint repeats a task that came before it": [
        approves(2),
        start(3, kept=frozenset({PAY}), **PINNED),
        charges(3),
        ok(3, PAID),
    ],
}


@pytest.mark.parametrize("cause", DUPLICATES)
def test_a_duplicate_names_its_cause(cause):
    made = history(ASKED, *DUPLICATES[cause])
    assert said(check_no_duplicate_effect, made) == [f"duplicate-effect: {cause}"]


def test_a_question_asked_again_after_its_answer_is_not_put_down_to_design():
    asked_again = [Answered(2, MAY_PAY, "yes"), charges(2), Asked(2, MAY_PAY), ok(2)]
    assert said(check_no_duplicate_effect, history(ASKED, yes(2), *asked_again, approves(3))) == [
        "duplicate-effect: a later call runs a finished task again"
    ]


def test_other_arguments_do_not_hide_a_duplicate():
    made = history(ASKED, approves(2), yes(3), charges(3, amount=6), ok(3, PAID))
    assert len(said(check_no_duplicate_effect, made)) == 1


def test_keys_that_differ_do_not_hide_a_duplicate():
    made = history(ASKED, approves(2, key="a"), approves(3, key="b"))
    assert len(said(check_no_duplicate_effect, made)) == 1


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([approves(2)], id="once"),
        pytest.param(
            [approves(2, key="a"), approves(3, key="a")], id="the receiver drops a repeat"
        ),
        pytest.param([approves(2), start(3, **PINNED), charges(3), ok(3, PAID)], id="time travel"),
    ],
)
def test_no_duplicate(rest):
    assert said(check_no_duplicate_effect, history(ASKED, *rest)) == []


@pytest.mark.parametrize(
    ("rest", "cause"),
    [
        ([yes(2), ok(2, PAID)], "skipped"),
        ([yes(2), killed(2), yes(3), ok(3, PAID)], "skipped after a call broke off"),
        ([yes(2), killed(2), Read("c1", PAID, finished=True)], "skipped after a call broke off"),
    ],
)
def test_success_without_the_effect_is_a_lost_effect(rest, cause):
    assert said(check_no_lost_effect, history(ASKED, *rest)) == [f"lost-effect: {cause}"]


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([approves(2)], id="it ran"),
        pytest.param([resume(2, MAY_PAY, "no"), ok(2, UNPAID)], id="it was declined"),
        pytest.param([yes(2), killed(2)], id="nobody heard success"),
    ],
)
def test_no_lost_effect(rest):
    assert said(check_no_lost_effect, history(ASKED, *rest)) == []


def test_a_run_that_broke_off_cannot_show_a_lost_effect():
    made = history(ASKED, yes(2), ok(2, PAID), stored=None)
    assert said(check_no_lost_effect, made) == ["unknown: the run broke off"]


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([resume(2, MAY_PAY, "no"), charges(2), ok(2)], id="declined"),
        pytest.param([yes(2), refused(2), start(3), charges(3), ok(3)], id="approval refused"),
        pytest.param([start(2), charges(2), ok(2), yes(3), ok(3)], id="approved too late"),
        pytest.param([yes(2), charges(2, amount=500), ok(2)], id="other arguments"),
    ],
)
def test_an_effect_that_no_answer_allows_is_unapproved(rest):
    found = said(check_no_unapproved_effect, history(ASKED, *rest))
    assert found == ["unapproved-effect: no answer leads to it in pay"]


def test_what_an_answer_to_a_stray_question_sets_off_is_not_called_unapproved():
    made = history(ASKED, resume(2, Question(PAY, 0, "Pay twice?"), "yes"), charges(2))
    assert said(check_no_unapproved_effect, made) == [
        "unknown: a caller answered a question that no serial order asks"
    ]


def test_an_approval_that_races_a_refusal_allows_the_effect():
    made = history(ASKED, yes(2), resume(3, MAY_PAY, "no"), charges(2), ok(2, PAID), ok(3, UNPAID))
    assert said(check_no_unapproved_effect, made) == []


@pytest.mark.parametrize("check", [check_no_lost_effect, check_no_unapproved_effect])
def test_after_update_state_the_model_says_that_it_cannot_tell(check):
    made = history(ASKED, start(2, "update"), ok(2), start(3), charges(3), ok(3, PAID))
    assert said(check, made) == ["unknown: update_state met another fault"]


async def _choose(context, state):
    return {GOTO: [Send("refund", order) for order in await context.ask("Which?")]}


async def _refund(context, order):
    await context.perform("refund", order)
    return {}


WHICH = Question(Task(0, "choose"), 0, "Which?")
FAN_OUT = GraphModel(
    Graph(
        {"order": Channel.LAST_VALUE},
        (Function("choose", _choose), Function("refund", _refund)),
        ((START, "choose"),),
    )
)


@pytest.mark.parametrize(
    ("first", "second", "run_by_second", "is_duplicate"),
    [
        ("B", "AB", {1: "B"}, True),
        ("B", "AB", {0: "A"}, False),
        ("B", "BB", {1: "B"}, False),
        ("B", "B", {0: "B"}, True),
    ],
)
def test_a_send_is_not_known_by_its_index(first, second, run_by_second, is_duplicate):
    def refunds(call, orders):
        for index, order in orders.items():
            task = Task(0, f"refund[{index}]")
            yield from (
                TaskStarted(call, task),
                EffectRan(call, Effect(task, "refund", order), None),
            )

    racing = [resume(2, WHICH, first), resume(3, WHICH, second)]
    ran = [*refunds(2, {0: first}), *refunds(3, run_by_second)]
    made = history(asks(WHICH), racing, ran, ok(2), ok(3))

    expected = ["duplicate-effect: racing calls"] * is_duplicate
    assert said(check_no_duplicate_effect, made, FAN_OUT) == expected
