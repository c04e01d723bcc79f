"""Each clause of the store model, on a history that keeps it and on one that breaks it."""

from dataclasses import replace

import pytest

from thawline.models.store import known
from thawline.models.store.history import Delta, Item, Outcome, SaverCall
from thawline.models.store.linearize import check
from thawline.models.store.ops import (
    Claim,
    CopyThread,
    DeleteForRuns,
    DeleteThread,
    DeltaHistory,
    Get,
    Leftovers,
    List,
    Prune,
    Put,
    PutWrites,
    RunGraph,
    metadata_of,
)
from thawline.models.store.scenario import SaverTraits

ONE, TWO = (("messages", "list#1"),), (("messages", "list#2"),)
ROOT, CHILD = Put(10), Put(20, 10, ONE)
DIED, RAISED = Outcome("unknown"), Outcome("error", error="OSError")


def item(id, parent=None, values=(), writes=(), thread="t", ns="", **more):
    return Item(thread, ns, id, parent, dict(values), metadata_of(id) | more, tuple(writes))


def gives(*items):
    return Outcome(items=items)


def serial(*steps):
    pairs = [step if isinstance(step, tuple) else (step, Outcome()) for step in steps]
    return [SaverCall(op, 10 * n, 10 * n + 1, outcome) for n, (op, outcome) in enumerate(pairs)]


def causes(calls, **traits):
    return [breach.finding.cause for breach in check(calls, SaverTraits(**traits))]


def signatures(calls, **traits):
    return [breach.finding.signature for breach in check(calls, SaverTraits(**traits))]


C10, C20 = item(10), item(20, 10, ONE)
FIRST, SECOND = (0, *ONE[0]), (1, *TWO[0])
TWO_TASKS = [ROOT, PutWrites(10, 0, ONE), PutWrites(10, 1, TWO)]
ANSWERS = [ROOT, *(PutWrites(10, 0, (("__resume__", f"list#{n}"),)) for n in (1, 2))]
DELTA = DeltaHistory(30, ("messages",))
DELTAS = [Put(10, None, ONE), PutWrites(10, 1, TWO), Put(20, 10), Put(30, 10)]


def has(*writes):
    return gives(item(10, writes=writes))


def delta(seed, *writes):
    return Outcome(deltas=(Delta("messages", seed, writes),))


@pytest.mark.parametrize(
    ("before", "read", "right", "wrong", "cause"),
    [
        ([ROOT], Get(), gives(C10), gives(), "is not found"),
        ([ROOT, CHILD, Put(11, 10)], Get(), gives(C20), gives(item(11, 10)), "older"),
        ([ROOT, CHILD], Get(10), gives(C10), gives(C20), "another checkpoint"),
        ([ROOT, DeleteThread()], Get(), gives(), gives(C10), "should not be stored"),
        ([ROOT, CHILD], Get(), gives(C20), gives(item(20, None, ONE)), "wrong parent"),
        ([ROOT, CHILD], Get(), gives(C20), gives(item(20, 10)), "value is missing"),
        ([ROOT, CHILD], Get(), gives(C20), gives(item(20, 10, TWO)), "comes back changed"),
        ([ROOT], Get(), gives(C10), gives(item(10, None, ONE)), "value appears"),
        ([ROOT], Get(), gives(item(10, extra=1)), gives(item(10, step="-1")), "metadata"),
        ([ROOT], Get(), gives(C10), gives(replace(C10, altered=("ts",))), "`ts`"),
        (TWO_TASKS, Get(), has(SECOND, FIRST), has(FIRST, SECOND), "writes_sort_key"),
        (TWO_TASKS, Get(), has(SECOND, FIRST), has(FIRST), "pending write is missing"),
        ([ROOT], Get(), has(), has(FIRST), "write appears"),
        ([PutWrites(10, 0, ONE), ROOT], Get(), has(FIRST), has(), "pending write is missing"),
        (
            [ROOT, PutWrites(10, 0, ONE), PutWrites(10, 0, TWO)],
            Get(),
            has(FIRST),
            has((0, *TWO[0])),
            "wrong value",
        ),
        (
            [ROOT, PutWrites(10, 0, ONE + TWO)],
            Get(),
            has(FIRST, (0, *TWO[0])),
            has((0, *TWO[0]), FIRST),
            "one task's writes",
        ),
        (
            ANSWERS,
            Get(),
            has((0, "__resume__", "list#2")),
            has((0, "__resume__", "list#1")),
            "special write",
        ),
        ([ROOT, CHILD], List(), gives(C20, C10), gives(C10, C20), "newest first"),
        ([ROOT, CHILD], List(), gives(C20, C10), gives(C20, C10, C10), "twice"),
        ([ROOT, CHILD], List(limit=1), gives(C20), gives(C20, C10), "more than"),
        ([ROOT, CHILD], List(limit=1), gives(C20), gives(C10), "not listed under `limit`"),
        ([ROOT, CHILD], List(take=1), gives(C20), gives(), "not listed"),
        ([ROOT, CHILD], List(before=20), gives(C10), gives(C20, C10), "`before` rules out"),
        ([ROOT, CHILD], List(filter=(("step", 0),)), gives(C20), gives(C20, C10), "filter rules"),
        ([Put(10, ns="a")], List(ns=""), gives(), gives(item(10, ns="a")), "namespace rules"),
        ([ROOT, CHILD, Prune()], List(), gives(C20), gives(C20, C10), "should not be stored"),
        ([ROOT, CopyThread("T")], List("T"), gives(item(10, thread="T")), gives(), "not listed"),
        ([ROOT, DeleteForRuns("run-0")], List(), gives(), gives(C10), "should not be stored"),
        (DELTAS, DELTA, delta("list#1", SECOND), delta(None, SECOND), "wrong value"),
        (DELTAS, DELTA, delta("list#1", SECOND), delta("list#1"), "is missing"),
        ([ROOT, DeleteThread()], Leftovers(), Outcome(), Outcome(remarks=("blobs",)), "stays"),
        ([], RunGraph("paused", "finish"), Outcome(), Outcome(remarks=("a", "b")), "paused"),
        ([], ROOT, Outcome(), RAISED, "raises OSError"),
        ([ROOT, (CHILD, DIED)], Get(), gives(C10), gives(item(20, 10)), "value is missing"),
        ([ROOT, (CHILD, DIED), (Get(), gives(C20))], Get(), gives(C20), gives(C10), "older"),
        ([Claim(1), Claim(2)], Put(10, owner=1), Outcome("refused"), Outcome(), "not refused"),
        ([Claim(1)], Put(10, owner=1), Outcome(), Outcome("refused"), "owner is refused"),
        (
            [Claim(1), Claim(2), (Put(10, owner=1), Outcome("doubted"))],
            Get(),
            gives(),
            gives(C10),
            "should not be stored",
        ),
    ],
)
def test_clause(before, read, right, wrong, cause):
    assert causes(serial(*before, (read, right))) == []
    (found,) = causes(serial(*before, (read, wrong)))
    assert cause in found


def test_order_across_tasks_is_free_on_older_releases():
    assert not causes(serial(*TWO_TASKS, (Get(), has(FIRST, SECOND))), sorts_writes=False)


def test_a_held_write_takes_effect_once_at_any_instant():
    def reads(first, second):
        held = [*serial(ROOT), SaverCall(CHILD, 2, 9)]
        return causes(
            [*held, SaverCall(Get(), 3, 4, gives(first)), SaverCall(Get(), 5, 6, gives(second))]
        )

    assert reads(C10, C10) == reads(C10, C20) == reads(C20, C20) == []
    assert reads(C20, C10)


def test_a_list_may_end_early_under_a_deletion_but_not_tear():
    def listing(*items):
        return causes(
            [
                *serial(ROOT, CHILD),
                SaverCall(List(), 20, 29, gives(*items)),
                SaverCall(DeleteThread(), 21, 22),
            ]
        )

    assert listing(C20) == []
    assert listing(item(20, 10)) == ["a channel value is missing"]


def test_a_write_may_be_turned_away_from_a_thread_that_is_being_deleted():
    race = [*serial(ROOT), SaverCall(DeleteThread(), 2, 9)]
    assert not causes([*race, SaverCall(CHILD, 3, 4, RAISED)])
    assert causes([*race, SaverCall(CHILD, 3, 4, Outcome("error", error="DeadlockDetected"))])


RACE = [*serial(ROOT), SaverCall(DeleteThread(), 2, 9), SaverCall(CHILD, 3, 4)]


def test_the_known_findings_are_told_apart():
    assert signatures([*RACE, SaverCall(List(), 10, 11, gives(C20))]) == []
    assert signatures([*RACE, SaverCall(List(), 10, 11, gives(item(20, 10)))]) == [
        known.PUT_LOSES_VALUES
    ]
    seen = SaverCall(List(), 5, 6, gives(C20, C10))
    assert signatures([*RACE, seen, SaverCall(List(), 10, 11, gives(C20))]) == [
        known.WRITE_SURVIVES
    ]
    late = serial(Put(20), ROOT, (Get(), gives(C10)))
    assert signatures(late, shallow=True) == [known.LATE_PUT_WINS]
    assert known.LATE_PUT_WINS not in signatures(late) != []


def test_a_known_finding_hides_no_other_in_the_same_race():
    assert causes([*RACE, SaverCall(List(), 10, 11, gives(item(20, 10), C10))]) == [
        "it lists a checkpoint that should not be stored"
    ]
    assert causes([*RACE, SaverCall(Get(), 10, 11, gives(item(20, 10, TWO)))]) == [
        "a channel value comes back changed"
    ]


def test_one_breach_hides_no_later_one():
    calls = serial(*TWO_TASKS, (Get(), has(FIRST, SECOND)), (List(), gives()))
    assert len(causes(calls)) == 2


@pytest.mark.parametrize("outcome", [Outcome(), DIED])
def test_unsorted_writes_are_not_blamed_on_a_call_in_flight(outcome):
    *before, last = TWO_TASKS
    read = SaverCall(Get(), 21, 22, has(FIRST, SECOND))
    (cause,) = causes([*serial(*before), SaverCall(last, 20, 29, outcome), read])
    assert "writes_sort_key" in cause
