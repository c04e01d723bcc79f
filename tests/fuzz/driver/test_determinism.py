import pytest

from support.runs import ASK, RACE, answer
from thawline.models.moves import Disturb, Skew


def twice(workers, app, *moves, **setup):
    """The second time on other worker processes."""
    first, _ = workers.play(app, *moves, **setup)
    workers.close()
    second, _ = workers.play(app, *moves, **setup)
    return first, second


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize(("app", "moves"), [("parallel-approvals", ()), ("approval", RACE)])
def test_a_schedule_gives_the_same_history_down_to_the_ids(workers, app, moves, use_async):
    first, second = twice(workers, app, *moves, use_async=use_async)
    assert first.history.stored
    assert first == second


def test_a_pooled_worker_forgets_a_clock_that_was_ahead(workers):
    plain, _ = workers.play("approval", ASK, answer(2))
    ahead, _ = workers.play("approval", Skew("A", 5), ASK, answer(2))
    again, _ = workers.play("approval", ASK, answer(2))
    assert ahead.history.stored[0].id > plain.history.stored[-1].id
    assert again == plain


def test_a_crash_leaves_nothing_behind_for_the_next_run(workers):
    before, _ = workers.play("approval", *RACE)
    crashed, _ = workers.play("approval", *RACE[:2], Disturb("crash", "put (step 2)"))
    after, _ = workers.play("approval", *RACE)
    assert before == after
    assert crashed.fingerprint != before.fingerprint
