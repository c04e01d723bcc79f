"""A pass says that named things were tested."""

import json
from pathlib import Path

import pytest

from support.small_apps import ACT, approval, subjects
from thawline import UsageError
from thawline.fuzz.cli.commands import run

LOCKED = {"guard": "advisory-lock"}
HANDLERS = """
    import thawline
    from langgraph.types import Command

    def invoke(graph, input, config): graph.invoke(input, config)
    def resume(graph, answer, config): graph.invoke(Command(resume=answer), config)
    def elsewhere(graph, input): graph.invoke(input, {"configurable": {"thread_id": "mine"}})

    right = thawline.Handlers(invoke=invoke, resume=resume)
    wrong_route = thawline.Handlers(invoke=invoke, resume=lambda: {"status": 404})
    own_threads = thawline.Handlers(invoke=elsewhere, resume=resume)
"""


@pytest.mark.parametrize(
    ("body", "options", "gap", "name"),
    [
        ("pass", ACT, "effect `act`: it never ran", "act"),
        ("pass", {"contract": "at-most-once"}, "it counts only effects", "at-most-once"),
        (
            "interrupt('More?')\nwhile True: interrupt('More?')",
            {"invariants": ["app.py:never"]},
            "invariant `never`: it never ran",
            "never",
        ),
    ],
)
def test_a_gap_is_no_pass_until_it_is_skipped(project, body, options, gap, name):
    options = options | LOCKED | {"top": "def never(): return False", "runs": 12}
    report = project.fuzz(body, **options)
    assert report.verdict == "inconclusive" and gap in report.reason
    skipping = project.fuzz(body, skip=[name], **options)
    assert skipping.verdict == "pass" and f"`{name}`: skipped" in str(skipping)


def test_what_cannot_be_tested_is_listed_and_is_no_gap(project):
    project.write({"app.py": approval("pass") + "graph.add_node('unused', act)"})
    report = project.check("app.py:graph", faults="effect-error", skip=["typo"], runs=3)
    assert report.verdict == "pass" and "--skip typo names nothing" in str(report)
    assert set(report.untested) == {
        "node `unused`: no run reached it",
        "fault `effect-error`: it fits no gate of this app",
    }


def test_the_opening_fires_every_fault(project):
    faults = "overlap,retry,crash,saver-error,lease-expiry,clock-skew,partition,effect-error,edit"
    options = {"faults": faults + ",cancel", "contract": "at-most-once"}
    report = project.fuzz("act(key=1)", effect_keys={"act": "key"}, runs=16, **options, **ACT)
    assert (report.verdict, report.untested) == ("pass", ())


def test_an_answer_that_only_raises_is_the_apps_error(project):
    body = "if state['answer'] == 'yes': act()['receipt']"
    with pytest.raises(UsageError, match=r'answered with "yes".* raises TypeError'):
        project.fuzz(body, answers=["yes", "no"], **ACT)


def test_an_answer_for_another_question_is_no_gap_unless_an_effect_came_of_it(project):
    options = LOCKED | ACT | {"answers": ["yes", 36], "runs": 12}
    project.fuzz("interrupt('Age?') + 1; act()", **options).assert_passed()
    report = project.fuzz("age = interrupt('Age?'); act(); age + 1", **options)
    assert report.verdict == "inconclusive" and "raises TypeError" in report.reason


def test_an_answer_of_the_right_form_that_raises_at_one_question_is_a_gap(project):
    options = LOCKED | {"answers": ["yes", "no"], "stubs": ["app.py:act"], "runs": 12}
    report = project.fuzz("if interrupt('Ship?') == 'yes': act()['stock']", **options)
    assert report.verdict == "inconclusive" and "--skip yes" in report.reason
    project.fuzz("int(interrupt('Age?'))", **options | {"answers": ["Ada", "36"]}).assert_passed()


def test_one_of_two_effects_with_one_name_does_not_stand_for_the_other(project):
    top = "class Mail:\n    def send(): ...\nclass Text:\n    def send(): ..."
    effects = ["app.py:Mail.send", "app.py:Text.send"]
    report = project.fuzz("Mail.send()", top, effects=effects, **LOCKED)
    assert report.verdict == "inconclusive" and "app.py:Text.send never ran" in report.reason


def test_a_long_list_of_questions_is_walked_to_its_end(project):
    body = "for item in range(13): interrupt(f'Item {item}?')\nact()"
    project.fuzz(body, faults="none", runs=1, **ACT).assert_passed()


@pytest.mark.parametrize("body", ["pass", "await asyncio.sleep(0)"])
def test_an_async_invariant_is_awaited(project, body):
    top = "async def never(): return False"
    assert project.fuzz(body, top, invariants=["app.py:never"], runs=1).verdict == "fail"


def test_an_effect_behind_the_second_answers_is_raced(project):
    body = "if state['answer'] == 'no' and interrupt('Refund?') == 'no': act()"
    options = {"answers": ["yes", "no"], "contract": "at-most-once", "runs": 8}
    assert subjects(project.fuzz(body, **options, **ACT)) == {"act"}


@pytest.mark.parametrize(
    ("handlers", "reason"),
    [("wrong_route", "no resume reaches the graph"), ("own_threads", "the very thread id")],
)
def test_handlers_that_miss_the_thread_are_no_pass(project, handlers, reason):
    options = {"handlers": f"app.py:{handlers}", "contract": "at-most-once"}
    report = project.fuzz("act()", HANDLERS, **options, **ACT)
    assert report.verdict == "inconclusive" and reason in report.reason


def test_an_effect_that_no_caller_can_race_is_a_gap(project):
    options = {"handlers": "app.py:right", "contract": "at-most-once"}
    project.write(
        {"app.py": approval("pass", HANDLERS).replace('{"answer": interrupt("Go?")}', "act()")}
    )
    report = project.check("app.py:graph", answers=[], **options, **ACT)
    assert report.verdict == "inconclusive" and "give the handlers a `proceed`" in report.reason


@pytest.mark.parametrize(("guard", "found"), [("none", {"act"}), ("advisory-lock", set())])
def test_the_last_of_ten_turns_is_raced(project, guard, found):
    inputs = [{"topic": "chat"}] * 9 + [{"topic": "pay"}]
    app = approval("if state['answer'] == 'yes': act()")
    project.write(
        {"app.py": app.replace('interrupt("Go?")', "state['topic'] == 'pay' and interrupt(1)")}
    )
    options = {"contract": "at-most-once", "guard": guard, "runs": 3, "max_findings": 1}
    report = project.check(
        "app.py:graph", faults="overlap", inputs=inputs, answers=["yes"], **options, **ACT
    )
    assert (subjects(report), report.untested) == (found, ())


def test_an_app_that_asks_for_ever_gets_its_second_input(project):
    options = {"inputs": [{"topic": 1}, {"topic": 2}], "faults": "none", "runs": 2}
    project.fuzz("while True: interrupt('More?')", **options).assert_passed()


def test_without_a_limit_the_opening_finishes_however_late(project, monkeypatch):
    monkeypatch.setattr("thawline.fuzz.api.search.DEFAULT_SECONDS", 0)
    project.fuzz("act()", runs=None, **LOCKED, **ACT).assert_passed()
    assert subjects(project.fuzz("act()", runs=None, **ACT)) == {"act"}


def test_a_given_time_covers_the_undisturbed_runs(project):
    report = project.fuzz("while True: pass", runs=None, seconds=1)
    assert report.verdict == "inconclusive" and "during the undisturbed runs" in report.reason


def test_shards_are_judged_on_their_union(project, capsys):
    project.write({"app.py": approval("act(); other()", "def other(): ...")})
    command = ["fuzz", "app.py:graph", "--answer=1", "--guard=advisory-lock", "--runs=2"]
    command += ["--effect=app.py:act", "--effect=app.py:other", "--faults=overlap"]
    codes = [run([*command, f"--shard={n}/2", f"--json={n}.json"]) for n in (1, 2)]
    gaps = [json.loads(Path(f"{n}.json").read_text())["coverage"]["untested"] for n in (1, 2)]
    assert codes == [3, 3] and "Untested: effect `" in capsys.readouterr().out
    assert sorted(gap["name"] for (gap,) in gaps) == ["act", "other"]
    assert run(["merge", "1.json", "2.json"]) == 0
    Path("2.json").write_text(Path("2.json").read_text().replace('"plan": "', '"plan": "other'))
    assert run(["merge", "1.json", "2.json"]) == 3


def test_listed_options_are_tried_beside_an_answer_for_another_question(project):
    body = "if interrupt({'options': ['yes', 'no']}) == 'yes': act()"
    report = project.fuzz(body, answers=["Ada"], faults="none", runs=6, **ACT)
    assert (report.verdict, report.untested) == ("pass", ())


def test_an_effect_whose_result_is_missed_is_not_said_to_be_out_of_reach(project):
    body = "if state['answer'] == 'yes': act()['id']"
    report = project.fuzz(body, answers=[], question={"options": ["no", "yes"]}, runs=9, **ACT)
    assert "effect `act`: it ran only in a call that failed" in report.untested[0]
    assert "'app.py:act={}'" in report.untested[0]
