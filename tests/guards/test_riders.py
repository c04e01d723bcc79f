import pytest

from thawline.guards import Once
from thawline.guards._answers import FORGET_WITH_LEASE
from thawline.guards._database import Session
from thawline.guards._modes import run_blocking
from thawline.guards._saver import Put

PUT = Put({"configurable": {"thread_id": "1"}}, {"id": "next"}, {}, {})
CHANGES = {
    "move": (lambda once: once._tips.move(PUT), "SELECT count(*) = 1 FROM thawline_tips"),
    "mark": (
        lambda once: once._answers.mark_delivered(["question"]),
        "SELECT delivered FROM thawline_answers",
    ),
    "forget": (lambda once: FORGET_WITH_LEASE, "SELECT count(*) = 0 FROM thawline_answers"),
}


@pytest.mark.parametrize("token", ["held", "stale"])
@pytest.mark.parametrize("change", CHANGES)
def test_a_rider_touches_nothing_unless_the_lease_is_held(sync_stage, change, token):
    connection = sync_stage.connect(single=True)
    once, (rider, has_happened) = Once(connection), CHANGES[change]
    once.setup()
    sync_stage.sql("INSERT INTO thawline_leases VALUES ('1', 'held', 'infinity')")
    sync_stage.sql("INSERT INTO thawline_answers VALUES ('1', 'question', '', '')")
    holds = run_blocking(once._leases._check(Session(connection), "1", token, rider(once)))

    assert holds == (token == "held")
    assert sync_stage.sql(has_happened) == [(holds,)]
