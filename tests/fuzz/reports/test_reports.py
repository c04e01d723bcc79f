"""Whole reports against stored text. `pytest --update-reports` rewrites it."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from support.runs import ALL, ASK, LAST_PUT, RACE, answer, planted
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.reports.failure import report
from thawline.fuzz.search.guard_trial import with_guard_tried
from thawline.models.anomalies import ANOMALIES
from thawline.models.moves import Continue, Delete, Disturb, Invoke, Setup, Thaw

EXPECTED = Path(__file__).with_name("expected")
TAKEOVER = (
    Invoke(1, "A"),
    Disturb("freeze", "model call in revise (step 2)"),
    Continue(2, "B"),
    Thaw(1),
)
STORIES = {
    "duplicate-effect": ("approval", "none", RACE),
    "broken-lineage": (
        "approval",
        "none",
        (ASK, answer(2), Disturb("freeze", LAST_PUT), Delete(3, "B")),
    ),
    "lost-effect": ("approval", planted("SkipsEffects"), (ASK, answer(2))),
    "unapproved-effect": ("approval", planted("DeletesAnother"), (ASK, answer(2, value="no"))),
    "state-mismatch": ("approval", planted("ReturnsNothing"), (ASK, answer(2))),
    "stuck-thread": ("approval", planted("ChokesOnAnswers"), (ASK,)),
    "unexpected-error": ("approval", planted("ChokesOnAnswers"), (ASK, answer(2))),
    "misrouted-answer": ("form-conditional", "none", ()),
    "forked-lineage": ("chat", "none", TAKEOVER),
    "lost-write": ("chat", "none", TAKEOVER),
}


@pytest.mark.parametrize("anomaly", sorted(ANOMALIES, key=lambda anomaly: STORIES[anomaly][:2]))
def test_the_report_of_each_anomaly(workers, request, anomaly):
    app, guard, moves = STORIES[anomaly]
    played, findings = workers.play(app, *moves, guard=guard)
    (finding,) = [finding for finding in findings if finding.anomaly == anomaly]
    observed = re.sub(r"[^(]*planted_bugs.py, line \d+", "<place>", finding.observed)
    finding = replace(finding, observed=observed)
    case = record_case(Plan(Target(app, guard.rpartition(":")[2])), Setup(), played, finding)
    plan = Plan(Target(app, guard), faults=ALL)
    case = with_guard_tried(workers.evaluator(plan), case)
    text = report(case, Path("my cases/case.json"), 100).plain + "\n"

    expected = EXPECTED / f"{anomaly}.txt"
    if request.config.getoption("--update-reports"):
        expected.write_text(text, encoding="utf-8")
    assert text == expected.read_text(encoding="utf-8")
