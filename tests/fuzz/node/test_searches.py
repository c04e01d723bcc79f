"""Searches of LangGraph.js apps: each check fires where it should, and nowhere else."""

import pytest

from support.commands import load
from support.node import link_packages, needs_node
from support.runs import ROOT
from support.small_apps import subjects
from thawline import UsageError
from thawline.fuzz.cli.commands import run

pytestmark = needs_node

EXAMPLE = ROOT / "examples" / "javascript"
SAVER = "@langchain/langgraph-checkpoint-postgres"
ACT = {"effects": ["shapes.ts:act"]}
CHAT = {"inputs": [], "answers": []}
CHARGE = {"http": ['POST pay.example/charges={"charge": {"id": 7}}'], "answers": ["yes"]}


@pytest.mark.parametrize(
    ("app", "faults"),
    [
        ("volatile", "effect-error"),
        ("twoQuestions", "none"),
        ("parallelQuestions", "effect-error"),
        ("functional", "none"),
        ("fallsBack", "effect-error"),
        ("remembers", "effect-error"),
    ],
)
def test_a_sound_app_passes(check, app, faults):
    check(f"shapes.ts:{app}", faults=faults, answers=["yes"], runs=15, **ACT).assert_passed()


def test_an_agent_needs_no_flags_and_its_approved_tool_comes_first(check):
    report = check("shapes.ts:agent", contract="at-most-once", runs=8, **CHAT)
    assert subjects(report) == {"refund"} and "cents=100" in report.findings[0].story


def test_a_structured_reply_is_explored_and_can_be_scripted(check):
    options = CHAT | ACT | {"contract": "at-most-once", "max_findings": 1}
    assert subjects(check("shapes.ts:router", **options)) == {"act"}
    calm = check("shapes.ts:router", replies=['{"urgent": "no"}'], **options)
    assert calm.verdict == "inconclusive" and "effect `act`: it never ran" in calm.reason


def test_a_request_is_an_effect_unless_its_key_repeats(check):
    options = CHARGE | {"contract": "at-most-once", "faults": "overlap,effect-error"}
    assert subjects(check("shapes.ts:unkeyed", max_findings=1, **options)) == {
        "POST pay.example/charges"
    }
    check("shapes.ts:keyed", **options).assert_passed()


def test_an_app_that_needs_a_reply_is_told_the_flag(check):
    with pytest.raises(UsageError, match=r"--http 'POST pay\.example/charges="):
        check("shapes.ts:keyed")


def test_a_check_and_then_a_write_is_found(check):
    options = ACT | {"env": {"DATABASE": "{dsn}"}, "contract": "at-most-once", "max_findings": 1}
    assert "INSERT done" in check("shapes.ts:checksThenSets", runs=30, **options).findings[0].story


def test_a_lost_update_of_the_store_is_found(check):
    report = check("shapes.ts:parallelAppends", faults="none", answers=[], max_findings=1)
    assert subjects(report, "lost-write") == {"store item lists/all"}


@pytest.fixture
def example(project):
    project.write({file.name: file.read_text() for file in EXAMPLE.glob("*.*")})
    given = {"inputs": [{"record": 42}], "effects": ["records.ts:deleteRecord"], "runs": 40}
    return lambda graph, **options: project.check(f"graph.ts:{graph}", **given | options)


@pytest.mark.parametrize("version", ["old-checkpoint-postgres", SAVER])
def test_a_fork_mixes_up_the_branches_only_on_the_old_saver(project, example, version):
    link_packages(project.folder, **{SAVER: version})
    cases = [load(one.case) for one in example("graph", runs=25).findings]
    anomalies = {case["finding"]["anomaly"] for case in cases}
    is_old = cases[0]["versions"][SAVER] == "1.0.5"
    assert is_old == (version != SAVER)
    assert anomalies == {
        "duplicate-effect",
        "forked-lineage",
        "lost-write",
        *["state-mismatch"] * is_old,
    }
    assert [move["do"] for move in cases[0]["moves"]] == ["invoke", "resume", "freeze", "resume"]


def test_the_examples_compare_and_set_passes(project, example):
    link_packages(project.folder)
    options = {"env": {"DATABASE_URL": "{dsn}"}, "contract": "at-most-once"}
    example("claimed", faults="overlap,retry,saver-error,effect-error", **options).assert_passed()


def test_the_examples_cases_replay_as_recorded(server, capsys):
    assert run(["replay", str(EXAMPLE / "cases"), "--as-recorded", "--dsn", server]) == 0
    assert capsys.readouterr().out.count("matched exactly") == 3
    assert len(load(EXAMPLE / "cases" / "eight-resumes.json")["ledger"]) == 8
