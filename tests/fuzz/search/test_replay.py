from dataclasses import replace

import pytest

from support.runs import CORPUS, corpus_case
from thawline.fuzz.api.replay import Overrides, replay
from thawline.fuzz.cases.case import Needs
from thawline.fuzz.search.replay import replay_case
from thawline.models.moves import Disturb

CASE = corpus_case("approval-double-deletion")


def frozen_at(label):
    moves = [Disturb("freeze", label) if isinstance(move, Disturb) else move for move in CASE.moves]
    return replace(CASE, moves=tuple(moves))


def conclude(testbed, case, **options):
    return replay(testbed, [(CORPUS, case)], Overrides(), lambda event: None, **options)


@pytest.mark.parametrize(
    ("label", "match"),
    [("node tools (step 9)", "by label"), ("a gate that is gone", "near the old schedule")],
)
def test_a_case_outlives_a_change_of_gates_and_says_so(workers, label, match):
    replayed = replay_case(workers.evaluator(CASE.plan), CORPUS, frozen_at(label))
    assert (replayed.result, replayed.match) == ("reproduced", match)


def test_a_passing_case_whose_moves_do_not_apply_is_inconclusive(testbed):
    end = conclude(testbed, replace(frozen_at("a gate that is gone"), verdict="pass", finding=None))
    assert (end.verdict, end.replays[0].result) == ("inconclusive", "diverged")


def test_as_recorded_fails_when_a_verdict_changes(testbed):
    assert conclude(testbed, CASE, as_recorded=True).verdict == "pass"
    assert (
        conclude(testbed, replace(CASE, verdict="pass", finding=None), as_recorded=True).verdict
        == "fail"
    )


def test_cases_that_are_all_skipped_are_inconclusive(testbed):
    end = conclude(testbed, replace(CASE, needs=Needs({"langgraph": "<1"})))
    assert (end.verdict, end.replays[0].result) == ("inconclusive", "skipped")
    assert "langgraph<1" in end.replays[0].match
