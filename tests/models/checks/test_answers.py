import pytest

from support.histories import (
    AGE,
    FORM_MODEL,
    MAY_PAY,
    NAME,
    ORDER,
    asks,
    history,
    killed,
    ok,
    receives,
    refused,
    resume,
    said,
    start,
)
from thawline.models.checks.answers import (
    check_answers_are_kept,
    check_answers_reach_their_questions,
)
from thawline.models.history import Answered


def ada(call, **details):
    return resume(call, NAME, "Ada", **details)


def named(call, **details):
    return [ada(call, **details), *receives(call, NAME, "Ada"), ok(call, ORDER, AGE)]


def routing(*rest):
    return said(check_answers_reach_their_questions, history(asks(NAME), *rest), FORM_MODEL)


MISROUTES = {
    "nobody gave it": [start(2), receives(2, NAME, "Ada"), ok(2)],
    "the node's questions shift between its runs": [ada(2), receives(2, AGE, "Ada"), ok(2)],
    "it goes to another task's question": [ada(2), receives(2, MAY_PAY, "Ada"), ok(2)],
    "a repeated resume lands on another question": [
        named(2),
        ada(3),
        receives(3, AGE, "Ada"),
        ok(3),
    ],
    "a stored bare answer is used again": [
        named(2, by_id=False),
        start(3),
        receives(3, AGE, "Ada"),
        ok(3),
    ],
    "a racing resume lands on another question": [ada(2), named(3), receives(2, AGE, "Ada"), ok(2)],
    "an earlier answer wins at an old checkpoint": [
        named(2),
        resume(3, NAME, "Grace", pinned=("", "c1")),
        receives(3, NAME, "Ada"),
        ok(3),
    ],
}


@pytest.mark.parametrize("cause", MISROUTES)
def test_a_misrouted_answer_names_its_cause(cause):
    assert routing(*MISROUTES[cause]) == [f"misrouted-answer: {cause}"]


def test_the_answer_of_a_refused_call_must_not_arrive():
    found = routing(ada(2), refused(2), start(3), receives(3, NAME, "Ada"), ok(3))
    assert found == ["misrouted-answer: nobody gave it"]


def test_one_answer_must_not_serve_two_askings_of_one_question():
    assert len(routing(ada(2), receives(2, NAME, "Ada"), Answered(2, NAME, "Ada"), ok(2))) == 1


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param(
            [named(2), resume(3, AGE, 36), receives(3, NAME, "Ada"), Answered(3, AGE, 36), ok(3)],
            id="a rerun gets its earlier answers again",
        ),
        pytest.param(
            [ada(2), killed(2), start(3), receives(3, NAME, "Ada"), ok(3)],
            id="a successor delivers a stored answer",
        ),
        pytest.param(
            [resume(2, NAME, {"a": 1}), receives(2, NAME, {"a": 1, "b": None}), ok(2)],
            id="a response schema fills in defaults",
        ),
    ],
)
def test_answers_that_arrive(rest):
    assert routing(*rest) == []


@pytest.mark.parametrize(
    ("kept", "found"),
    [("Ada", []), ("Grace", ["lost-write: a racing answer overwrites an accepted one"])],
)
def test_an_accepted_answer_is_kept_through_a_race(kept, found):
    race = [resume(2, NAME, "Grace"), *named(3), killed(2)]
    made = history(asks(NAME), race, resume(4, AGE, 36), receives(4, NAME, kept), ok(4))
    assert said(check_answers_are_kept, made, FORM_MODEL) == found


@pytest.mark.parametrize(
    ("answer", "ending", "is_lost"),
    [("Grace", ok, True), ("Ada", ok, False), ("Grace", refused, False)],
)
def test_two_racing_answers_cannot_both_succeed(answer, ending, is_lost):
    first = [resume(2, NAME, "Ada"), *receives(2, NAME, "Ada")]
    second = [resume(3, NAME, answer), *receives(3, NAME, answer), ending(3)]
    made = history(asks(NAME), first, second, ok(2))
    assert bool(said(check_answers_are_kept, made, FORM_MODEL)) == is_lost
