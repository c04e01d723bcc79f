"""The coordinator, with jobs that follow a script."""

import io
import math
from dataclasses import replace
from pathlib import Path

import pytest

from support.runs import corpus_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.target import Target
from thawline.fuzz.coverage.graph import Coverage, Goal, Untested
from thawline.fuzz.coverage.saver import SaverCoverage
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Finished, Found, Notice
from thawline.fuzz.parallel.coordinator import search_together
from thawline.fuzz.parallel.job import CODEC, Batch, UsageFault

DONE = Finished("pass", runs=5, coverage=Coverage({"tools"}, gates=1, complete_runs=1))


class Scripted:
    batch_seconds_max = math.inf

    def __init__(self, *scripts):
        self.batches, self._scripts, self._inbox = [], list(scripts), []

    def slots(self):
        return ["one", "two"]

    def start(self, slot, number, batch):
        self.batches.append(batch)
        self._inbox += [(number, message) for message in (*self._scripts.pop(0), None)]

    def receive(self, seconds_max):
        return [self._inbox.pop(0)]

    def stop(self):
        pass

    close = stop


def search(host, **limits):
    events = []
    limits = Limits(1, **{"seconds": None, "runs": 9} | limits)
    return search_together(host, Batch(Plan(Target("approval")), limits), events.append), events


def found(case):
    return Found(case, Path("case.json"))


@pytest.mark.parametrize("order", [1, -1])
def test_the_smallest_case_of_a_finding_is_kept(race_cases, order):
    large = race_cases["lost-write"]
    small = replace(large, moves=large.moves[:3])
    end, _ = search(Scripted(*[[found(case), DONE] for case in (large, small)[::order]]))
    assert (end.verdict, [one.case for one in end.findings]) == ("fail", [small])


def test_runs_are_divided_and_schedules_counted_once():
    ends = [replace(DONE, fingerprints=frozenset(marks)) for marks in ([1, 2], [2])]
    host = Scripted(*[[end] for end in ends])
    end, _ = search(host)
    assert [batch.limits.runs for batch in host.batches] == [5, 4]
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
    host = Scripted([found(shrunk), found(rough), DONE], [last], [last])
    host.batch_seconds_max = 60
    search(host, seconds=1000, runs=None)
    first, _, later = host.batches
    assert (later.limits.seconds, later.limits.muted) == (60, {shrunk.finding.signature})
    assert [case for _, case in later.cases] == [rough]
    assert later.limits.shard.seed(1) != first.limits.shard.seed(1)


def test_max_findings_counts_over_all_jobs(race_cases):
    end, _ = search(Scripted(*[[found(case), DONE] for case in race_cases.values()]), findings=1)
    assert len(end.findings) == 1


def test_an_unusable_target_is_wrong_usage():
    with pytest.raises(UsageError, match="no such graph"):
        search(Scripted([UsageFault("no such graph")], [DONE]))


def test_a_job_hears_and_tells_everything_unchanged(race_cases):
    cases = [
        (Path("a.json"), race_cases["lost-write"]),
        (Path("b.json"), corpus_case("gate/put-loses-values-to-delete")),
    ]
    signature = cases[0][1].finding.signature
    coverage = Coverage({"tools"}, {("tools", 0)}, tested={Goal("effect", "pay")})
    coverage.want(Untested(Goal("tool", "refund"), "it never ran"))
    levels = SaverCoverage(SaverPlan("memory"), replayed={signature})
    for message in (
        Batch(SaverPlan("memory"), Limits(1, known=frozenset([signature])), tuple(cases)),
        Finished("fail", findings=tuple(Found(c, p) for p, c in cases), coverage=coverage),
        Finished("pass", levels=levels),
    ):
        heard = CODEC.read(io.BytesIO(CODEC.encode(message)))
        assert heard == message
