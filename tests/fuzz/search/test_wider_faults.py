"""The Store, a second thread, timeouts, cancellation and dropped connections: each check fires.

`test_no_false_alarms.py` has the apps on which they stay quiet.
"""

import sys

import pytest

from support.commands import load
from thawline import Schedule, UsageError
from thawline.models.history import CallEnded
from thawline.models.moves import Disturb, Invoke

TWO = {"inputs": [{"topic": "tea"}, {"topic": "cake"}]}
DATABASE = {"env": {"DATABASE": "{dsn}"}}
HAS_MONITORING = sys.version_info >= (3, 12)


def fuzz(check, app, faults, **options):
    effects = ["robust.py:act", "robust.py:aact"]
    options = {"runs": 40, "max_findings": 1, "skip": ["act", "aact", "yes", "no"]} | options
    return check(f"fragile.py:{app}", effects=effects, faults=faults, **options)


def causes(report):
    return [f"{one.anomaly}: {load(one.case)['finding']['cause']}" for one in report.findings]


@pytest.mark.parametrize(
    ("app", "faults", "found", "options"),
    [
        ("parallel_appends", "none", "lost-write: parallel tasks read it", {}),
        ("parallel_rows", "none", "state-mismatch: a wrong result", DATABASE),
        ("shared_list", "other-thread", "lost-write: one thread overwrites", {}),
        ("shared_list", "crash", "duplicate-effect: a task that writes it runs again", {}),
        ("last_seat", "other-thread", "unapproved-effect: two threads each act as if", {}),
        (
            "shared_client",
            "other-thread",
            "unapproved-effect",
            TWO | {"guard": "advisory-lock", "contract": "at-most-once"},
        ),
        ("blocks_the_loop", "slow", "stuck-thread: it outlasts a timeout: it blocks", {}),
        (
            "blocks_a_timed_node",
            "slow",
            "stuck-thread: it outlasts a timeout: it blocks",
            {"contract": "linear"},
        ),
        ("joins_a_slow_thread", "slow", "stuck-thread: it outlasts a timeout: an executor", {}),
        (
            "step_timeout",
            "slow",
            "stuck-thread: it outlasts a timeout",
            {"contract": "at-least-once"},
        ),
        ("retries_a_slow_thread", "slow", "duplicate-effect: a retry within one call", {}),
        (
            "streams_a_subgraph",
            "cancel",
            "unapproved-effect: a cancelled call goes on",
            {"stream": True, "runs": 120, "contract": "at-least-once"},
        ),
        ("two_handoffs", "none", "state-mismatch: of two commands to the parent graph", {}),
        (
            "goes_to_a_question",
            "edit",
            "lost-effect: the route that a task chose is dropped",
            {"max_findings": 4},
        ),
        ("changes_state_in_place", "none", "state-mismatch: a read differs", {}),
        ("acts_at_once", "retry", "duplicate-effect: an input that is sent again", {}),
        ("holds_one_connection", "partition", "stuck-thread", DATABASE | {"max_findings": 2}),
    ],
)
def test_a_fault_is_found(check, app, faults, found, options):
    report = fuzz(check, app, faults, **options)
    assert any(cause.startswith(found) for cause in causes(report)), str(report)


def test_a_guard_gets_the_request_id_of_an_input_that_is_sent_again(check):
    resent = Schedule().invoke().resend("B", 1)
    options = {"effects": ["robust.py:act"], "schedule": resent}
    check("fragile.py:acts_at_once", guard="advisory-lock", **options).assert_passed()


def test_a_pool_comes_back_after_its_connections_drop(check):
    dropped = Schedule().invoke().disturb("drop", "reply")
    check("fragile.py:holds_a_pool", schedule=dropped, **DATABASE).assert_passed()


def test_a_drained_call_stops_after_its_step_and_is_taken_up(workers):
    played, findings = workers.play("chat", Invoke(1, "A"), Disturb("drain", "node draft (step 1)"))
    ends = [(one.status, one.error) for one in played.history.events if isinstance(one, CallEnded)]
    assert (ends, findings) == ([("unknown", "GraphDrained"), ("ok", "")], [])


def test_nearly_every_run_under_edit_is_judged(shared_command):
    _, printed = shared_command("fuzz chat --faults edit --runs 40 --seed 1")
    assert "Not fully judged" not in printed


def test_an_invariant_may_take_the_store(project):
    top = """
        def is_noted(store):
            return store.get(("notes",), "topic").value == {"is": "coffee"}
        """
    body = (
        "from langgraph.config import get_store; get_store().put(('notes',), 'topic', {'is': %r})"
    )
    options = {"invariants": ["app.py:is_noted"], "faults": "none", "runs": 2}
    project.fuzz(body % "coffee", top, **options).assert_passed()
    assert project.fuzz(body % "tea", top, **options).verdict == "fail"


@pytest.mark.skipif(not HAS_MONITORING, reason="it needs Python 3.12")
def test_a_race_between_two_statements_needs_preempt(check):
    fuzz(check, "counts_in_two_threads", "none").assert_passed()
    report = fuzz(check, "counts_in_two_threads", "preempt", runs=150)
    assert "PREEMPTED before `assignment to count in" in " ".join(report.findings[0].story.split())


@pytest.mark.skipif(HAS_MONITORING, reason="this Python can preempt")
def test_preempt_is_refused_by_name_where_it_cannot_run(check):
    with pytest.raises(UsageError, match="`preempt` needs Python"):
        fuzz(check, "counts_in_two_threads", "preempt")
