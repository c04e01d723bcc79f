import re
import runpy
import sys
from importlib.metadata import version

import pytest
from packaging.specifiers import SpecifierSet

from support.runs import ROOT
from thawline.fuzz.apps.known_issues import KNOWN_ISSUES, Situation, explain
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.search.replay import replay_case
from thawline.models.anomalies import Signature
from thawline.models.graph.program import Node, Program, Work
from thawline.models.graph.program_json import from_json

SCRIPTS = {path.stem: path for path in sorted((ROOT / "docs/known-issues").glob("*.py"))}
CASES = {
    path.stem.replace("-", "_"): path for path in sorted((ROOT / "corpus/langgraph").glob("*.json"))
}
INSTALLED = version("langgraph")


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_shows_its_bug_on_the_versions_that_it_names(name, dsn, monkeypatch, capsys):
    source = SCRIPTS[name].read_text()
    affected, _, spared = re.search(r"Affects langgraph (.*)\. Usage", source)[1].partition(
        ", not "
    )
    monkeypatch.setattr(sys, "argv", [name, dsn])
    runpy.run_path(str(SCRIPTS[name]))
    said = capsys.readouterr().out
    assert "thawline" not in source
    if INSTALLED in affected.split(" and "):
        assert said.startswith("BUG: ")
    else:
        assert said == "ok\n" or (spared != INSTALLED and said.startswith("BUG: "))


def test_each_issue_has_its_script_its_case_and_its_entry():
    page = (ROOT / "docs/known-issues.md").read_text()
    assert {issue.name for issue in KNOWN_ISSUES} == set(CASES)
    assert set(CASES) <= set(SCRIPTS)
    assert set(re.findall(r"\(known-issues/(\w+)\.py\)", page)) == set(SCRIPTS)


@pytest.mark.parametrize("name", CASES)
def test_a_case_replays_and_is_put_down_to_its_own_issue(workers, name):
    case = read_case(CASES[name])
    if INSTALLED not in SpecifierSet(case.needs.versions.get("langgraph", "")):
        pytest.skip(f"langgraph {INSTALLED} does not have it")
    replayed = replay_case(workers.evaluator(case.plan), CASES[name], case)
    assert (replayed.result, replayed.match) == ("reproduced", "exactly")
    assert replayed.now.finding.signature == case.finding.signature
    program = from_json(case.program)
    moves = frozenset(move.do for move in case.moves)
    situation = Situation(program, case.durability, program.turns > 1, moves)
    issue = explain(case.finding.signature, situation)
    assert issue.name == name


def test_a_symptom_alone_or_a_feature_alone_explains_nothing():
    hidden = Signature("state-mismatch", "call", "a wrong result: it leaves out a question")
    forked = Signature("forked-lineage", "put", "racing calls")
    tasks_ask = Program(Work(tasks=((Work(questions=1), Work(questions=1)),)))
    assert explain(hidden, Situation(tasks_ask, "sync", False)) is not None
    assert explain(forked, Situation(tasks_ask, "sync", False)) is None
    assert explain(hidden, Situation(Program((Node(Work(questions=2)),)), "sync", False)) is None
