import pytest

from support.histories import (
    AGE,
    FORM_MODEL,
    MAY_PAY,
    NAME,
    ORDER,
    PAID,
    UNPAID,
    approves,
    asks,
    history,
    invoke,
    killed,
    ok,
    resume,
    said,
    saves,
    start,
)
from thawline.models.checks.state import check_results_and_reads, where_they_differ
from thawline.models.history import Loaded, Read


def state(*rest):
    return said(check_results_and_reads, history(asks(MAY_PAY), *rest))


def yes(call):
    return resume(call, MAY_PAY, "yes")


def no(call):
    return resume(call, MAY_PAY, "no")


def finished(values):
    return Read("tip", values, finished=True)


MISMATCHES = {
    "a wrong result: `paid` differs": [yes(2), ok(2, UNPAID)],
    "a wrong result: it leaves out a question": [start(2), ok(2, ORDER)],
    "a wrong result after racing calls": [yes(2), yes(3), ok(2, UNPAID), ok(3, PAID)],
    "a wrong result after a call broke off": [yes(2), killed(2), yes(3), ok(3, UNPAID)],
    "a wrong result after an edit": [start(2, pinned=("", "c1")), ok(2, PAID)],
    "a wrong read: it lists a question that is not pending": [
        approves(2),
        Read("tip", ORDER, (MAY_PAY,), ("pay",)),
    ],
    "a question is pending and `next` is empty": [Read("tip", ORDER, (MAY_PAY,))],
    "the tip is not what its writer returned after racing calls": [
        yes(2),
        no(3),
        ok(3, UNPAID),
        saves(2, "tip"),
        ok(2, PAID),
        finished(UNPAID),
    ],
}


@pytest.mark.parametrize("cause", MISMATCHES)
def test_a_mismatch_names_its_cause(cause):
    assert state(*MISMATCHES[cause]) == [f"state-mismatch: {cause}"]


def test_a_later_call_cannot_undo_what_a_lone_call_settled():
    assert state(approves(2), no(3), ok(3, UNPAID)) == [
        "state-mismatch: a wrong result: `paid` differs"
    ]


@pytest.mark.parametrize(
    "rest",
    [
        pytest.param([Read("tip", ORDER, (MAY_PAY,), ("pay",))], id="waiting"),
        pytest.param([approves(2), finished(PAID)], id="finished"),
        pytest.param([yes(2), no(3), ok(2, PAID), ok(3, PAID), finished(PAID)], id="yes wins"),
        pytest.param([yes(2), no(3), ok(2, UNPAID), ok(3, UNPAID), finished(UNPAID)], id="no wins"),
        pytest.param([yes(2), killed(2), finished(PAID)], id="a killed call took effect"),
    ],
)
def test_a_legal_state(rest):
    assert state(*rest) == []


UNKNOWABLE = {
    "update_state met another fault": [start(2, "update"), ok(2)],
    "a run from inside a subgraph met another fault": [start(2, pinned=("sub:1", "c1")), ok(2)],
    "the thread was deleted in mid-run": [yes(2), start(3, "delete"), ok(3), ok(2)],
    "new input cut a run short": [
        yes(2),
        saves(2, "mid"),
        killed(2),
        invoke(3, 1),
        Loaded(3, "mid"),
        saves(3, "new", "mid"),
        ok(3),
    ],
}


@pytest.mark.parametrize("reason", UNKNOWABLE)
def test_a_state_that_the_model_cannot_predict_is_unknown(reason):
    assert state(*UNKNOWABLE[reason]) == [f"unknown: {reason}"]


def test_an_answer_stays_settled_although_an_earlier_one_was_the_same():
    made = history(
        asks(NAME),
        [resume(2, NAME, "same"), ok(2, ORDER, AGE), resume(3, AGE, "same"), ok(3, ORDER, AGE)],
    )
    assert said(check_results_and_reads, made, FORM_MODEL) == [
        "state-mismatch: a wrong result: it lists a question that is not pending"
    ]


def test_long_states_are_shown_fromwhere_they_differ():
    said_before = {"a mail": "x" * 500, "messages": ["y" * 500, "hi"]}
    assert where_they_differ(said_before, said_before | {"messages": ["y" * 500, "hi", "hi"]}) == (
        {"a mail": "…", "messages": ["…"]},
        {"a mail": "…", "messages": ["…", "hi"]},
    )
    assert where_they_differ(PAID, UNPAID) == (PAID, UNPAID)
