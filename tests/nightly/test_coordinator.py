"""The coordinator, with a crew that follows a script."""

import math
from dataclasses import replace
from pathlib import Path

import pytest

from thawline.fuzz.errors import UsageError
from thawline.fuzz.nightly.coordinator import search_together
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.coverage import Coverage
from thawline.fuzz.search.events import Finished, Found, Notice
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target

DONE = Finished("pass", runs=5, coverage=Coverage({"tools"}, gates=1, complete_runs=1))


class Scripted:
    batch_seconds_max = math.inf

    def __init__(self, *scripts):
        self.budgets, self._scripts, self._inbox = [], list(scripts), []

    def hands(self):
        return ["one", "two"]

    def start(self, hand, number, batch):
        self.budgets.append(batch.budget)
        self._inbox += [(number, message) for message in (*self._scripts.pop(0), None)]

    def receive(self, seconds_max):
        return [self._inbox.pop(0)]

    def stop(self):
        pass

    close = stop


def search(crew, **limits):
    events = []
    budget = Budget(1, **{"seconds": None, "runs": 9} | limits)
    return search_together(crew, Plan(Target("approval")), budget, None, events.append), events


def found(case):
    return Found(case, Path("case.json"))


@pytest.mark.parametrize("order", [1, -1])
def test_the_smallest_case_of_a_finding_is_kept(race_cases, order):
    large = race_cases["lost-write"]
    small = replace(large, moves=large.moves[:3])
    end, _ = search(Scripted(*[[found(case), DONE] for case in (large, small)[::order]]))
    assert (end.verdict, [one.case for one in end.findings]) == ("fail", [small])


def test_runs_are_divided_and_schedules_counted_once():
    ends = [replace(DONE, fingerprints=frozenset(marks)) for marks in ([b"a", b"b"], [b"b"])]
    crew = Scripted(*[[end] for end in ends])
    end, _ = search(crew)
    assert [budget.runs for budget in crew.budgets] == [5, 4]
    assert (end.verdict, end.runs, end.distinct_schedules) == ("pass", 10, 2)


def test_a_lost_batch_is_handed_out_again():
    end, events = search(Scripted([], [DONE], [DONE]))
    assert (end.verdict, end.runs) == ("pass", 10)
    assert events == [Notice("one died uninvited; its batch is handed out again")]


def test_a_part_that_is_always_lost_is_no_pass():
    end, _ = search(Scripted([], [DONE], [], []))
    assert (end.verdict, "lost 3 times" in end.reason) == ("inconclusive", True)


def test_one_job_in_doubt_is_no_pass():
    end, _ = search(Scripted([DONE], [Finished("inconclusive", "it is not deterministic")]))
    assert (end.verdict, end.reason) == ("inconclusive", "it is not deterministic")


def test_later_batches_learn_from_earlier_ones(race_cases):
    shrunk, rough = race_cases["lost-write"], replace(race_cases["forked-lineage"], shrunk=False)
    last = replace(DONE, reason="nothing new")
    crew = Scripted([found(shrunk), found(rough), replace(DONE, swept={7: ()})], [last], [last])
    crew.batch_seconds_max = 60
    search(crew, seconds=1000, runs=None)
    first, _, later = crew.budgets
    assert (later.seconds, later.swept, later.muted) == (60, {7: ()}, {shrunk.finding.signature})
    assert [case for _, case in later.cases] == [rough]
    assert later.share.seed(1) != first.share.seed(1)


def test_max_findings_counts_over_all_jobs(race_cases):
    end, _ = search(Scripted(*[[found(case), DONE] for case in race_cases.values()]), findings=1)
    assert len(end.findings) == 1


def test_an_unusable_target_is_wrong_usage():
    with pytest.raises(UsageError, match="no such graph"):
        search(Scripted([UsageError("no such graph")], [DONE]))
