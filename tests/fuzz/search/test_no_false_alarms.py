import pytest

from support.runs import APPS
from support.sound_apps import SOUND
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.models.checks.store import contents
from thawline.models.moves import Disturb, Invoke, Reply, Resume, Schedule, Setup

SHAPES = [
    "builder",
    "compiled",
    "async_factory",
    "managed",
    "fan_out",
    "nested",
    "revising",
    "with_breakpoint",
    "functional",
    "volatile",
    "remembering",
    "typed",
    "endless",
]


@pytest.mark.parametrize(
    "world", [{"faults": "none", "runs": 6}, {"guard": "advisory-lock", "runs": 16}], ids=str
)
@pytest.mark.parametrize("shape", SHAPES)
def test_a_well_formed_app_passes(check, shape, world):
    effects = ["sound.py:aact" if shape == "async_factory" else "sound.py:act"]
    world = world | {"answers": []} if shape == "with_breakpoint" else world
    context = {"user": "kim"} if shape == "remembering" else None
    report = check(f"sound.py:{shape}", effects=effects, context=context, **world)
    report.assert_passed()
    assert report.runs > 1


@pytest.mark.parametrize("shape", ["volatile", "functional", "async_factory"])
def test_the_same_app_fails_without_the_lock(check, shape):
    effects = ["sound.py:act", "sound.py:aact"]
    report = check(
        f"sound.py:{shape}", effects=effects, contract="at-most-once", runs=100, max_findings=1
    )
    assert [finding.anomaly for finding in report.findings] == ["duplicate-effect"]


def test_an_endless_app_is_left_after_a_few_rounds(workers):
    app = f"{APPS}/sound.py"
    target = Target(f"{app}:endless", inputs=({},), answers=("yes",), effects=(f"{app}:act",))
    played, findings = workers.evaluator(Plan(target)).run(Schedule(Setup()))
    assert [move.do for move in played.ending] == ["invoke", *["resume"] * 3]
    assert findings == []


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_app_withstands_its_faults(check, name):
    """The short form of `bench/false_alarms.py`."""
    report = check(**SOUND[name], runs=30)
    assert not report.findings, report
    assert report.runs >= 10


def test_a_caller_who_is_refused_stands_by_the_answer_that_was_taken(workers):
    app = f"{APPS}/robust.py"
    target = Target(
        f"{app}:hands_off",
        "advisory-lock",
        inputs=({"topic": "tea"},),
        answers=("yes", "no"),
        effects=(f"{app}:act",),
    )
    moves = (
        Invoke(1, "A"),
        Resume(2, "A", (Reply("specialist", "Advise?", "no"),)),
        Disturb("fail", "effect act in specialist (step 2)"),
    )
    evaluator = workers.evaluator(Plan(target, faults=("effect-error",)))
    played, findings = evaluator.run(Schedule(Setup(), moves))
    answers = [move.replies[0].answer for move in played.ending if move.do == "resume"]
    assert (answers, findings) == (["yes", "yes", "no"], [])


def test_tasks_may_take_a_lock_in_any_order(workers):
    target = Target(f"{APPS}/robust.py:appends_under_a_lock", inputs=({}, {}))
    moves = (Invoke(1, "A"), Disturb("delay", "node one (step 1)"), Invoke(2, "A", 1))
    played, findings = workers.evaluator(Plan(target)).run(Schedule(Setup(), moves))
    (item,) = contents(played.history.events)["lists/all"]
    assert item == {"names": ["three", "two", "one", "one", "three", "two"]}
    assert findings == []
