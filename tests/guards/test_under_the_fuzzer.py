"""What `--guard` does to a user's app, and what a pass with it says."""

import sys
from dataclasses import replace
from pathlib import Path

import pytest

import thawline
from support.runs import ASK, CORPUS, answer, corpus_case, events
from thawline.fuzz.api import lending
from thawline.fuzz.api.replay import Overrides, replay
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target, check_names
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Notice
from thawline.fuzz.reports.failure import report
from thawline.fuzz.search.campaign import Campaign
from thawline.models.history import Loaded, Saving

APPS = Path(__file__).with_name("asking_tool.py")
OLD_KEYS = Path(__file__).with_name("old_keys.py")
ASKED = {"inputs": [{"messages": [{"role": "user", "content": "Tidy up."}]}], "answers": ["yes"]}
RACE = thawline.Schedule().invoke().resume("A", "yes").freeze("effect").resume("B", "yes")


@pytest.fixture
def check(testbed, monkeypatch, tmp_path):
    monkeypatch.setattr(lending, "open_testbed", lambda: testbed)
    defaults = ASKED | {"corpus": tmp_path, "seed": 1, "contract": "at-most-once"}
    return lambda **options: thawline.check(f"{APPS}:graph", **defaults | options)


def replayed(testbed, case, guard):
    told = []
    end = replay(testbed, [(CORPUS, case)], Overrides({"guard": guard}), told.append)
    return end, [event.text for event in told if isinstance(event, Notice)]


@pytest.mark.parametrize(("guard", "result"), [("claim", "fixed"), (f"{APPS}:Skips", "diverged")])
def test_a_case_is_fixed_only_if_its_tool_still_runs_after_asking(testbed, check, guard, result):
    (finding,) = check(schedule=RACE).findings
    end, _ = replayed(testbed, read_case(finding.case), guard)

    assert end.replays[0].result == result
    assert len(end.replays[0].now.ledger) == (result == "fixed")


@pytest.mark.parametrize("guard", ["once", "advisory-lock"])
def test_a_pass_that_rests_on_the_receiver_says_so(testbed, check, guard):
    searched = check(guard=guard, faults="none", runs=2)
    end, notes = replayed(testbed, corpus_case("approval-double-deletion"), guard)

    assert (searched.verdict, end.verdict) == ("pass", "pass")
    for said in (searched.notes, notes):
        assert ("takes no key can still happen twice" in " ".join(said)) == (guard == "once")


@pytest.mark.parametrize(
    ("name", "says_so"), [("approval-crash", True), ("chat-clock-skew", False)]
)
def test_the_advice_to_use_once_names_what_it_needs(name, says_so):
    text = report(replace(corpus_case(name), stopped_by="once"), CORPUS, 100).plain

    assert "`once` stopped it" in text
    assert ("if the receiver takes an idempotency key" in text) == says_so


@pytest.mark.parametrize(
    ("guard", "found"), [(f"{OLD_KEYS}:OldClaim", ["duplicate-effect"]), ("claim", [])]
)
def test_the_search_finds_that_a_rejection_renumbers_keys_of_format_1(
    workers, tmp_path, guard, found
):
    pytest.importorskip("langchain")
    evaluator = workers.evaluator(Plan(Target("agent", guard), contract="at-most-once"))
    limits = Limits(seed=1, seconds=None, runs=25, findings=1, corpus=tmp_path)
    end = Campaign(evaluator, limits, lambda event: None).run()

    assert [each.case.finding.anomaly for each in end.findings] == found
    assert end.verdict == ("fail" if found else "pass")


@pytest.mark.parametrize("guard", ["none", "fence", "once"])
def test_a_run_is_seen_to_begin_at_the_tip_that_its_guard_has_checked(workers, guard):
    played, _ = workers.play("approval", ASK, answer(2), guard=guard)
    at_question = [each.checkpoint.id for each in events(played, Saving) if each.call == 1][-1]

    assert events(played, Loaded) == [Loaded(1, None), Loaded(2, at_question)]


def test_the_agent_app_names_the_package_that_it_lacks(monkeypatch):
    monkeypatch.setitem(sys.modules, "langchain", None)
    with pytest.raises(UsageError, match="pip install langchain"):
        check_names(Target("agent"))
