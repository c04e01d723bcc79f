import pytest

from support.histories import checkpoint, history, invoke, killed, ok, said, saves, start
from thawline.models.checks.lineage import (
    check_lineage_is_whole,
    check_no_fork,
    check_no_lost_write,
)
from thawline.models.history import Read, Saving

ROOT = [invoke(1), *saves(1, "root"), ok(1)]
LINE = [*ROOT, start(2), *saves(2, "a", "root"), ok(2), Read("a")]
RACE = [
    *ROOT,
    start(2),
    start(3),
    *saves(3, "a", "root"),
    ok(3),
    *saves(2, "b", "root"),
    ok(2),
    Read("b"),
]
STALE = [*LINE, start(3), *saves(3, "b", "root"), ok(3), Read("b")]
TIME_TRAVEL = [*LINE, start(3, pinned=("", "root")), *saves(3, "b", "root"), ok(3), Read("b")]
CHECKS = [check_no_fork, check_no_lost_write, check_lineage_is_whole]


@pytest.mark.parametrize("check", CHECKS)
@pytest.mark.parametrize("events", [LINE, TIME_TRAVEL], ids=["one line", "time travel"])
def test_a_sound_lineage(check, events):
    assert said(check, history(events)) == []


@pytest.mark.parametrize("check", CHECKS)
def test_a_run_that_broke_off_is_unknown(check):
    assert said(check, history(LINE, stored=None)) == ["unknown: the run broke off"]


@pytest.mark.parametrize(
    ("events", "fork", "loss"),
    [
        (RACE, "racing calls", "racing calls"),
        (
            STALE,
            "a call starts from a checkpoint that is not the last",
            "a later read does not see it",
        ),
    ],
)
def test_a_second_child_forks_the_thread_and_buries_the_first(events, fork, loss):
    assert said(check_no_fork, history(events)) == [f"forked-lineage: {fork}"]
    assert said(check_no_lost_write, history(events)) == [f"lost-write: {loss}"]


def test_each_namespace_has_a_root_of_its_own():
    made = history(invoke(1), saves(1, "root"), saves(1, "inner", namespace="sub:1"), ok(1))
    assert said(check_no_fork, made) == []


def test_an_acknowledged_checkpoint_must_be_stored():
    made = history(LINE, stored=(checkpoint("root"),))
    assert said(check_no_lost_write, made) == ["lost-write: it is acknowledged and not stored"]


def test_a_put_that_never_returned_may_be_lost():
    made = history(ROOT, start(2), Saving(2, checkpoint("a", "root")), killed(2), Read("root"))
    assert said(check_no_lost_write, made) == []


def test_a_put_inside_a_transaction_is_acknowledged_by_the_success_of_its_call():
    hidden = checkpoint("a", "root")
    stored = (checkpoint("root"), hidden)
    heard, unheard = (
        history(ROOT, start(2), Saving(2, hidden), ending, Read("root"), stored=stored)
        for ending in (ok(2), killed(2))
    )
    assert said(check_no_lost_write, heard) == ["lost-write: a later read does not see it"]
    assert said(check_no_lost_write, unheard) == []


def test_a_deleted_thread_loses_nothing():
    made = history(LINE, start(3, "delete"), ok(3), Read(None), stored=())
    assert said(check_no_lost_write, made) == []


@pytest.mark.parametrize("check", CHECKS)
def test_a_saver_that_keeps_only_the_tip_by_design(check):
    assert said(check, history(LINE, stored=(checkpoint("a", "root"),), keeps_lineage=False)) == []


@pytest.mark.parametrize(
    ("edit", "after"), [([], ""), ([start(3, "delete"), ok(3)], " after delete_thread")]
)
def test_a_missing_parent_or_value_breaks_the_lineage(edit, after):
    orphan = history(LINE, edit, stored=(checkpoint("a", "root"),))
    written = saves(1, "root", channels=["order"])
    hollow = history(invoke(1), written, ok(1), edit, stored=(checkpoint("root"),))
    assert said(check_lineage_is_whole, orphan) == [f"broken-lineage: a parent is missing{after}"]
    assert said(check_lineage_is_whole, hollow) == [
        f"broken-lineage: a channel value is missing{after}"
    ]


@pytest.mark.parametrize(
    ("later", "found"),
    [(1, []), (2, ["broken-lineage: a checkpoint changed after it was written"])],
)
def test_the_past_reads_the_same_every_time(later, found):
    reads = [Read("root", past={"root": {"order": order}}) for order in (1, later)]
    assert said(check_lineage_is_whole, history(ROOT, reads)) == found
