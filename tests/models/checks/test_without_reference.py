"""The checks that need no reference, each on a history that breaks it and on one that does not."""

import pytest

from support.histories import PAID, PAY, checkpoint, history, invoke, killed, ok, said, start
from thawline.models.checks.fallbacks import check_handled_errors_stay_handled
from thawline.models.checks.progress import check_cancelled_calls_stop
from thawline.models.checks.reading_back import (
    check_checkpoints_read_back,
    check_reads_follow_results,
)
from thawline.models.checks.updates import (
    check_handoffs_apply,
    check_routes_are_taken,
    check_saved_updates_apply,
)
from thawline.models.gates import Gate
from thawline.models.history import (
    CallEnded,
    Disturbed,
    HandedUp,
    Held,
    Read,
    ReadBack,
    Saving,
    TaskEnded,
    TaskStarted,
    WritesSaved,
)
from thawline.models.reference import Task

SHIP = Task(0, "ship")
CHARGE = Gate("effect", "charge", task="pay")


def saving(name, parent=None, *changed, source="loop", call=1):
    return Saving(call, checkpoint(name, parent), changed, source)


@pytest.mark.parametrize(
    ("read", "count"), [(PAID, 0), (PAID | {"more": 1}, 0), ({"paid": False}, 1)]
)
def test_a_read_gives_what_the_last_call_returned(read, count):
    made = history(invoke(1), saving("a"), ok(1, PAID), Read("a", read, finished=True))
    assert len(said(check_reads_follow_results, made)) == count


@pytest.mark.parametrize(
    ("name", "digest", "count"), [("a", 7, 0), ("b", 7, 0), ("a", 8, 1), ("b", 8, 1)]
)
def test_a_checkpoint_reads_back_as_it_was_put(name, digest, count):
    puts = [saving("a", None, Held("paid", "1", 7)), saving("b", "a")]
    made = history(invoke(1), puts, ok(1), ReadBack("", name, (Held("paid", "1", digest),)))
    assert len(said(check_checkpoints_read_back, made)) == count


def test_two_branches_that_share_a_version_must_each_read_their_own_value():
    puts = [saving("a", None, Held("paid", "1", 7)), saving("b", None, Held("paid", "1", 8))]
    made = history(invoke(1), puts, ok(1), ReadBack("", "b", (Held("paid", "1", 7),)))
    assert said(check_checkpoints_read_back, made)


@pytest.mark.parametrize(
    ("child", "count"),
    [
        (saving("b", "a", Held("paid", "2", 1)), 0),
        (saving("b", "a", source="input"), 0),
        (saving("b", "a"), 1),
        (saving("b", "a", source="update"), 1),
    ],
)
def test_a_saved_update_is_applied(child, count):
    made = history(invoke(1), WritesSaved(1, PAY, "a", ("paid",), ()), child, ok(1))
    assert len(said(check_saved_updates_apply, made)) == count


@pytest.mark.parametrize(
    ("then", "count"),
    [
        ([start(2), TaskStarted(2, SHIP), ok(2)], 0),
        ([invoke(2, turn=1), ok(2)], 0),
        ([start(2, "update"), ok(2)], 0),  # It asks the router anew.
        ([start(2), ok(2)], 1),
    ],
)
def test_a_saved_route_is_taken(then, count):
    chosen = [invoke(1), WritesSaved(1, PAY, "a", (), ("ship",)), killed(1)]
    assert (
        len(said(check_routes_are_taken, history(chosen, then, Read("b", finished=True)))) == count
    )


@pytest.mark.parametrize(("arrived", "count"), [((("a", 1), ("b", 2)), 0), ((("a", 1),), 1)])
def test_commands_to_the_parent_all_arrive(arrived, count):
    inner = [
        HandedUp(1, Task(0, f"pay/{key}"), ((key, mark),)) for key, mark in (("a", 1), ("b", 2))
    ]
    made = history(invoke(1), TaskStarted(1, PAY), inner, HandedUp(1, PAY, arrived), ok(1))
    assert len(said(check_handoffs_apply, made)) == count


@pytest.mark.parametrize(("is_detached", "count"), [(True, 0), (False, 1)])
def test_a_cancelled_call_starts_no_task(is_detached, count):
    cancelled = [
        Disturbed(1, "disconnect", CHARGE),
        CallEnded(1, "unknown", error="CancelledError"),
    ]
    made = history(invoke(1), cancelled, TaskStarted(1, SHIP, is_detached))
    assert len(said(check_cancelled_calls_stop, made)) == count


@pytest.mark.parametrize(
    ("handler", "its_error", "count"),
    [
        ("__error_handler__pay", "", 1),
        ("__error_handler__pay", "Lost", 0),
        ("__error_handler__ship", "", 0),
    ],
)
def test_an_error_whose_handler_ran_does_not_escape(handler, its_error, count):
    failed = [Disturbed(1, "fail", CHARGE), TaskEnded(1, PAY, "Lost")]
    handled = TaskEnded(1, Task(0, handler), its_error)
    made = history(invoke(1), failed, handled, CallEnded(1, "unknown", error="Lost"))
    assert len(said(check_handled_errors_stay_handled, made)) == count
