"""Each fault really happens, as seen from the ledger, the database or the process table."""

from contextlib import suppress

import psutil
import pytest

from support.runs import ASK, DELETION, LAST_PUT, RACE, answer, effect_calls, ending_of, events
from thawline.models.checks.facts import Facts
from thawline.models.history import Loaded, Read, Waiting
from thawline.models.moves import Continue, Delete, Disturb, Expire, Resend, Rewind, Skew, Update


def stored_by(played, call):
    writers = Facts(played.history).writers
    return [one for one in played.history.stored if writers["", one.id].number == call]


def live_workers():
    found = set()
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if "thawline.fuzz.worker.main" in process.cmdline():
                found.add(process.pid)
    return found


@pytest.mark.parametrize("worker", "AB")
@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize("durability", ["sync", "async", "exit"])
def test_overlap_in_one_process_or_two(workers, durability, use_async, worker):
    moves = (*RACE[:3], answer(3, worker))
    played, _ = workers.play("approval", *moves, durability=durability, use_async=use_async)
    assert effect_calls(played) == [3, 2]


def test_retry_sends_the_same_answer_to_the_finished_thread(workers):
    played, findings = workers.play("approval", ASK, answer(2), Resend(3, "B", of=2))
    calls = Facts(played.history).calls
    assert calls[3].started.answers == calls[2].started.answers
    assert Loaded(3, stored_by(played, 2)[-1].id) in played.history.events
    assert (played.needed, findings) == ({"retry"}, [])


def test_crash_kills_a_process_and_undoes_its_open_transaction(workers):
    workers.play("approval")
    before = live_workers()
    played, _ = workers.play(
        "approval", ASK, answer(2), Disturb("crash", f"sql COMMIT in {LAST_PUT}")
    )
    assert len(before - live_workers()) == 1
    assert ending_of(played, 2).status == "unknown"
    assert stored_by(played, 2) == []


@pytest.mark.parametrize(("how", "stored"), [("fail-before", 0), ("fail-after", 1)])
def test_saver_error_strikes_before_or_after_the_write(workers, how, stored):
    played, _ = workers.play("approval", ASK, answer(2), Disturb(how, LAST_PUT))
    assert ending_of(played, 2).error == "InjectedError"
    assert len(stored_by(played, 2)) == stored


@pytest.mark.parametrize(
    ("how", "error"), [("fail", "InjectedError"), ("cancel", "CancelledError")]
)
def test_effect_error_and_cancel_leave_the_effect_to_the_next_call(workers, how, error):
    played, findings = workers.play(
        "approval", ASK, answer(2), Disturb(how, DELETION), use_async=True
    )
    assert (ending_of(played, 2).status, ending_of(played, 2).error) == ("unknown", error)
    assert (effect_calls(played), findings) == ([3], [])


def test_partition_lets_the_effect_run_and_nothing_be_saved(workers):
    played, _ = workers.play(
        "approval", ASK, answer(2), Disturb("partition", DELETION), answer(3, "B")
    )
    assert ending_of(played, 2).status == "unknown"
    assert (effect_calls(played), stored_by(played, 2)) == ([3, 2], [])


@pytest.mark.parametrize("seconds", [-5, 5])
def test_clock_skew_moves_checkpoint_ids(workers, seconds):
    played, _ = workers.play("approval", ASK, Skew("B", seconds), answer(2, "B"))
    (skewed,) = stored_by(played, 2)
    assert (skewed.id > skewed.parent) == (seconds > 0)


def test_edit_deletes_updates_and_rewinds(workers):
    deleted, _ = workers.play("approval", ASK, Delete(2, "A"))
    assert stored_by(deleted, 1) == []
    updated, _ = workers.play("approval", ASK, Update(2, "A"))
    assert len(events(updated, Read)[1].values["messages"]) == 3
    rewound, _ = workers.play("approval", ASK, answer(2), Rewind(3, "A", "before agent"))
    assert stored_by(rewound, 3)[0].parent == stored_by(rewound, 1)[1].id


def test_lease_expiry_lets_a_successor_in(workers):
    frozen = (ASK, answer(2), Disturb("freeze", DELETION))
    held, _ = workers.play("approval", *frozen, answer(3, "B"), guard="checked-lease")
    expired, _ = workers.play("approval", *frozen, Expire(), answer(3, "B"), guard="checked-lease")
    assert (effect_calls(held), effect_calls(expired)) == ([2], [3, 2])


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize(("guard", "worker"), [("local-lock", "A"), ("advisory-lock", "B")])
def test_a_call_blocked_on_a_lock_waits_and_is_no_finding(workers, guard, worker, use_async):
    moves = (*RACE[:3], Continue(3, worker))
    played, findings = workers.play("approval", *moves, guard=guard, use_async=use_async)
    history = played.history.events
    assert history.index(Waiting(3)) < history.index(ending_of(played, 2))
    assert (effect_calls(played), findings) == ([2], [])
