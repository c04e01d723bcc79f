"""What the driver may rely on, whichever language a worker is in."""

import pytest

from support.node import needs_node
from support.runs import APPS, ASK, effect_calls, ending_of, events
from thawline.fuzz.config.javascript import faults_for
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.models.gates import Gate
from thawline.models.history import Passed, Read, Saved, TaskStarted, Waiting
from thawline.models.moves import Disturb, Reply, Resend, Resume, Schedule, Setup

EFFECT = "effect act in ship/send (step 1)"
LOG = ["yes", "packed a", "packed b", "sent"]


def yes(call, worker="A"):
    return Resume(call, worker, (Reply("ask", "Go?", "yes"),))


@pytest.fixture(scope="module", params=["twin.py", pytest.param("twin.mjs", marks=needs_node)])
def evaluator(request, workers):
    file = APPS / request.param
    given = {"inputs": ({"log": []},), "answers": ("yes",), "env": {"DATABASE": "{dsn}"}}
    plan = Plan(
        Target(f"{file}:graph", effects=(f"{file}:act",), **given),
        faults=faults_for(f"{file}:graph"),
    )
    return lambda: workers.evaluator(plan)


@pytest.fixture
def play(evaluator):
    def play(*moves, **setup):
        played, findings = evaluator().run(Schedule(Setup(**setup), moves))
        assert played.moves == moves
        return played, {one.anomaly for one in findings}

    return play


def labels(played, call):
    gates = (one for number, one in played.trace if number == call and isinstance(one, Gate))
    return [gate.label for gate in gates if not gate.within]


@pytest.mark.parametrize("durability", ["async", "sync", "exit"])
def test_an_undisturbed_run(play, durability):
    played, anomalies = play(ASK, yes(2), durability=durability)
    tasks = [one.task.path for one in events(played, TaskStarted)]
    assert tasks == ["ask", "ask", "pack[0]", "pack[1]", "ship", "ship/send"]
    assert [one.payload for one in ending_of(played, 1).pending] == ["Go?"]
    assert ending_of(played, 2).value == events(played, Read)[-1].values == {"log": LOG}
    assert (effect_calls(played), anomalies) == ([2], set())
    assert {one.checkpoint.id for one in events(played, Saved)} == {
        one.id for one in played.history.stored
    }


def test_gates_have_the_same_labels(play):
    played, _ = play(ASK, yes(2), durability="sync")
    wanted = ["get_tuple", "node ask (step 1)", "put_writes of ask (step 1)", "put (step 1)"]
    wanted += ["node pack[1] (step 2)", "put ship (step 0)", "node ship/send (step 1)"]
    wanted += ["sql SELECT pg_advisory_lock", EFFECT, "put (step 3)", "reply"]
    assert [label for label in labels(played, 2) if label in wanted] == wanted
    assert any(
        one.within and one.within.label == "put (step 3)" and one.writes for _, one in played.trace
    )
    assert [one.branch for one in events(played, Passed)] == ["ship/send"] * 2


def test_a_run_repeats_exactly(play):
    moves = ASK, yes(2), Disturb("freeze", "node pack[1] (step 2)"), yes(3, "B")
    (first, _), (second, _) = play(*moves), play(*moves)
    assert (first.history, first.trace) == (second.history, second.trace)
    assert play(*moves, variation=1)[0].history.stored != first.history.stored


@pytest.mark.parametrize("worker", "AB")
def test_a_call_waits_for_a_lock_and_goes_on_once_it_is_free(play, worker):
    played, anomalies = play(ASK, yes(2), Disturb("freeze", EFFECT), yes(3, worker))
    assert events(played, Waiting) == [Waiting(3)]
    assert effect_calls(played) == [2, 3] and "duplicate-effect" in anomalies


def test_a_delay_lets_the_rest_of_the_call_go_first(play):
    played, anomalies = play(ASK, yes(2), Disturb("delay", "node pack[0] (step 2)"))
    order = [label for label in labels(played, 2) if label.startswith("node pack")]
    assert (order, anomalies) == (["node pack[1] (step 2)", "node pack[0] (step 2)"], set())


@pytest.mark.parametrize(
    ("how", "at", "calls"),
    [
        ("crash", EFFECT, [3]),
        ("crash", "put_writes of ship/send (step 1)", [2, 3]),
        ("fail", EFFECT, [3]),
        ("fail-before", "get_tuple", [3]),
        ("fail-after", "put (step 3)", [2]),
    ],
)
def test_a_fault_ends_the_call_and_the_thread_is_finished(play, how, at, calls):
    played, anomalies = play(ASK, yes(2), Disturb(how, at))
    assert (ending_of(played, 2).status, effect_calls(played)) == ("unknown", calls)
    assert anomalies == ({"duplicate-effect"} if calls[1:] else set())
    assert events(played, Read)[-1].values == {"log": LOG}


def test_a_resume_that_comes_again_does_nothing(play):
    played, anomalies = play(ASK, yes(2), Resend(3, "B", 2))
    assert (effect_calls(played), anomalies) == ([2], set())


def test_a_disturbance_that_does_not_fit_its_gate_does_not_apply(evaluator):
    played, _ = evaluator().run(Schedule(Setup(), (ASK, Disturb("fail-after", "get_tuple"))))
    assert played.moves == (ASK,)
