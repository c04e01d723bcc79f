import pytest

from support.histories import (
    MAY_PAY,
    ORDER,
    approves,
    asks,
    history,
    invoke,
    killed,
    ok,
    refused,
    said,
    start,
)
from thawline.models.checks.progress import check_no_unexpected_error, check_thread_can_finish
from thawline.models.history import CallEnded, Stuck
from thawline.models.reference import Outcome

RAISES = [invoke(1), CallEnded(1, "error", error="KeyError")]
STUCK = Stuck("calls change nothing")


class AlwaysRaises:
    def outcome(self, script):
        return Outcome(None, ORDER, error="KeyError")


def test_an_error_that_the_model_does_not_raise_is_unexpected():
    assert said(check_no_unexpected_error, history(RAISES)) == ["unexpected-error: KeyError"]


@pytest.mark.parametrize("ending", [ok, killed, refused])
def test_faults_and_refusals_are_no_errors(ending):
    assert said(check_no_unexpected_error, history(invoke(1), ending(1))) == []


def test_a_thread_that_cannot_finish_is_stuck():
    assert said(check_thread_can_finish, history(RAISES, STUCK)) == [
        "stuck-thread: calls change nothing"
    ]


def test_a_finished_thread_is_not_stuck():
    assert said(check_thread_can_finish, history(asks(MAY_PAY), approves(2))) == []


def test_the_apps_own_error_is_no_surprise_but_must_not_end_the_thread():
    made = history(RAISES, STUCK)
    assert said(check_no_unexpected_error, made, AlwaysRaises()) == []
    assert said(check_thread_can_finish, made, AlwaysRaises()) == [
        "stuck-thread: calls change nothing"
    ]


def test_a_thread_that_an_edit_leaves_stuck_is_stuck():
    edit = [start(2, "update"), ok(2), start(3), CallEnded(3, "error", error="KeyError")]
    made = history(asks(MAY_PAY), edit, STUCK)
    assert said(check_no_unexpected_error, made) == ["unknown: update_state met another fault"]
    assert said(check_thread_can_finish, made) == ["stuck-thread: calls change nothing"]
