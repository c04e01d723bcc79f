from dataclasses import replace
from typing import get_args

import pytest
from hypothesis import given
from hypothesis import strategies as st

from thawline.models.faults import FAULTS
from thawline.models.gates import Gate, GateKind
from thawline.models.moves import Continue, Disturb, Reply, Resume, Thaw
from thawline.models.reference import Question, Task
from thawline.models.view import Landmark, View, needs
from thawline.strategies.moves import Menu

A, B = (Question(Task(0, name), 0, f"{name}?") for name in "ab")
AT_REST = View(
    upcoming=tuple(Gate(kind, kind, writes=True) for kind in get_args(GateKind)),
    next_call=3,
    busy_workers=(),
    thawable=(),
    sendable_input=None,
    open_questions=(A,),
    owes_bare_answer=False,
    unfinished=True,
    resendable=(2,),
    landmarks=(Landmark("before a", (A,)),),
    cut_workers=(),
    takes_one_answer=False,
    may_continue=True,
    waits_on_row=False,
    is_busy=False,
)
BUSY = AT_REST._replace(busy_workers=("A",), thawable=(2,), is_busy=True)


def options(view, *faults, last=None, use_async=True):
    return Menu(frozenset(faults), lambda _: ("yes", "no"), use_async).options(view, last)


@pytest.mark.parametrize(
    ("fault", "rules"),
    [
        ("overlap", {"freeze"}),
        ("retry", {"resend", "continue"}),
        ("crash", {"crash"}),
        ("saver-error", {"fail-before", "fail-after"}),
        ("lease-expiry", {"freeze"}),
        ("clock-skew", {"skew"}),
        ("partition", {"partition", "drop"}),
        ("effect-error", {"fail"}),
        ("cancel", {"cancel", "disconnect"}),
        ("slow", {"stall"}),
        ("drain", {"drain"}),
        ("other-thread", {"freeze"}),
        ("edit", {"rewind", "update", "delete"}),
    ],
)
def test_each_fault_opens_its_own_rules(fault, rules):
    assert set(options(AT_REST)) == {"resume"}
    assert set(options(AT_REST, fault)) == {"resume"} | rules


def test_a_second_call_needs_overlap_and_prefers_the_idle_worker():
    assert set(options(BUSY)) == {"thaw"}
    assert options(BUSY, "overlap")["continue"] == [Continue(3, "B"), Continue(3, "A")]


def test_parallel_questions_are_answered_together_or_singly_and_only_singly_without_an_id():
    resumes = options(AT_REST._replace(open_questions=(A, B)))["resume"]
    assert {(len(move.replies), move.by_id) for move in resumes} == {
        (2, True),
        (1, True),
        (1, False),
    }


def test_switching_from_bare_answers_to_ids_is_a_retry():
    view = AT_REST._replace(owes_bare_answer=True)
    by_id = Resume(3, "A", (Reply("a", "a?", "yes"),))
    assert needs(by_id, view) == {"retry"}
    assert needs(replace(by_id, by_id=False), view) == frozenset()


def test_a_sync_call_cannot_be_cancelled():
    assert "cancel" not in options(AT_REST, "cancel", use_async=False)


def test_a_freeze_is_not_undone_at_once():
    assert "thaw" not in options(BUSY, "overlap", last=Disturb("freeze", "node"))
    assert options(BUSY, "overlap")["thaw"] == [Thaw(2)]


def test_no_call_starts_on_a_cut_worker_or_while_one_waits_on_a_row():
    cut = options(BUSY._replace(cut_workers=("B",)), *FAULTS)
    assert {move.worker for move in cut["resume"]} == {"A"}
    assert "resume" not in options(BUSY._replace(waits_on_row=True), *FAULTS)


@given(st.data(), st.frozensets(st.sampled_from(FAULTS)), st.sampled_from([AT_REST, BUSY]))
def test_a_drawn_move_needs_only_the_allowed_faults(data, faults, view):
    for offered in options(view, *faults).values():
        assert needs(data.draw(st.sampled_from(offered)), view) <= faults
