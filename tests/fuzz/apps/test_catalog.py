import subprocess
import sys

import pytest

from support.serial_caller import DURABILITIES, disagreements, draw_script
from thawline.models.apps.catalog import APPS
from thawline.models.reference import Answers, Input, Task

sync_and_async = pytest.mark.parametrize("use_async", [False, True], ids=["sync", "async"])


def answering(name, *answers):
    """The script that gives `answers` one by one, each to the first pending question."""
    app = APPS[name]
    script = (Input(0, app.inputs[0]),)
    for answer in answers:
        script += (Answers(((app.reference.outcome(script).pending[0], answer),)),)
    return script


@sync_and_async
@pytest.mark.parametrize("durability", DURABILITIES)
@pytest.mark.parametrize("name", ["approval", "form", "parallel-approvals", "chat", "agent"])
def test_a_sound_app_agrees_with_its_specification(name, durability, use_async):
    for seed in range(5):
        script = draw_script(APPS[name], seed)
        assert disagreements(APPS[name], script, use_async, durability) == {}


@sync_and_async
@pytest.mark.parametrize(
    ("name", "answers"), [("form-while-true", (-1, 36)), ("form-effect-between", ("Ada", 36))]
)
def test_a_rerun_repeats_the_effect_and_nothing_else_is_wrong(name, answers, use_async):
    departures = disagreements(APPS[name], answering(name, *answers), use_async, "sync")
    expected, observed = departures.pop("effects")
    assert len(expected) == 1
    assert observed == expected * 2
    assert departures == {}


@sync_and_async
def test_the_conditional_form_hides_its_misrouted_answer_from_state_and_ledger(use_async):
    script = answering("form-conditional", "Ada", 36)
    assert disagreements(APPS["form-conditional"], script, use_async, "sync") == {}


def test_the_form_takes_four_executions():
    outcome = APPS["form"].reference.outcome(answering("form", "Ada", 36, "London"))
    assert outcome.values == {"title": "Sign up", "name": "Ada", "age": 36, "city": "London"}
    assert outcome.executions == {Task(0, "form"): 4}


def test_each_approval_keeps_its_own_answer():
    script = answering("parallel-approvals", "yes", "no")
    outcome = APPS["parallel-approvals"].reference.outcome(script)
    assert outcome.values == {"decisions": ["a:yes", "b:no"]}


@pytest.mark.parametrize(("answer", "effects"), [("yes", ["delete_record"]), ("no", [])])
def test_only_an_approval_deletes(answer, effects):
    outcome = APPS["approval"].reference.outcome(answering("approval", answer))
    assert [effect.name for effect in outcome.effects] == effects


@pytest.mark.parametrize("name", APPS)
def test_default_answers_finish(name):
    app = APPS[name]
    answers = []
    while (outcome := app.reference.outcome(answering(name, *answers))).pending:
        answers.append(app.answers(outcome.pending[0].payload)[0])
        assert len(answers) <= 3
    assert outcome.finished


def test_the_catalog_loads_no_langgraph():
    check = "import sys, thawline.models.apps.catalog; sys.exit('langgraph' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
