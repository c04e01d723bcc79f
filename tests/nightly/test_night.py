from dataclasses import replace
from pathlib import Path

import pytest

from support.nights import anomalies, load
from support.runs import ASK, LAST_PUT, answer
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.nightly.memory import Memory
from thawline.fuzz.nightly.night import Night
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.share import Share, Territory
from thawline.fuzz.search.sweep import Sweep
from thawline.fuzz.targets.target import Target
from thawline.models.anomalies import Signature
from thawline.models.moves import Disturb, Invoke, Schedule, Setup

PLAN = Plan(Target("approval"))
CORPUS = Path(".thawline")


def test_a_night_starts_by_replaying_the_corpus(lab_command, race_cases):
    path = CORPUS / "mine.json"
    write_case(path, replace(race_cases["duplicate-effect"], note="Keep this."))
    Path(CORPUS / "torn.json").write_text("{")
    code, printed = lab_command("fuzz --runs 0 --contract at-most-once --json now.json")
    assert (code, "torn.json" in printed) == (1, True)
    assert [finding["case"] for finding in load("now.json")["findings"]] == [str(path)]
    assert load(path)["note"] == "Keep this."


def test_a_case_whose_moves_still_apply_but_miss_is_not_called_fixed(lab_command, race_cases):
    too_late = ASK, answer(2), Disturb("freeze", LAST_PUT), answer(3, "B")
    write_case(Path("old.json"), replace(race_cases["duplicate-effect"], moves=too_late))
    code, printed = lab_command("replay old.json")
    assert (code, "matched near the old schedule" in printed) == (1, True)


@pytest.mark.parametrize(
    "plan",
    [
        replace(PLAN, target=Target("chat")),
        replace(PLAN, target=Target("approval", guard="claim")),
        replace(PLAN, faults=("crash",)),
        replace(PLAN, contract="linear"),
        replace(PLAN, pgbouncer=True),
    ],
)
def test_cases_of_another_plan_are_left_alone(plan, race_cases):
    write_case(CORPUS / "old.json", race_cases["duplicate-effect"])
    assert Night(PLAN, Budget(1), {}, repeatable=False).budget.cases
    assert not Night(plan, Budget(1), {}, repeatable=False).budget.cases


def test_a_seed_and_runs_give_the_same_search_twice_in_one_folder(lab_command):
    reports = []
    for _ in range(2):
        lab_command("fuzz form-effect-between --faults none --seed 1 --runs 4 --json now.json")
        reports.append({key: load("now.json")[key] for key in ("findings", "runs")})
    assert anomalies("now.json") == ["duplicate-effect"]
    assert reports[0] == reports[1]


def swept_in_runs(explorer, territory, runs):
    sweep = Sweep(explorer, [Setup()], 1, territory)
    while explorer.runs < runs and sweep.step():
        pass
    return territory.swept


def test_a_second_night_sweeps_further(bench):
    plan = replace(PLAN, contract="at-most-once")
    first = swept_in_runs(bench.explorer(plan), Territory(Share(), {}, ()), 30)
    Memory(CORPUS, plan).add(first)
    earlier = Memory(CORPUS, plan).swept
    second = swept_in_runs(bench.explorer(plan), Territory(Share(), earlier, ()), 30)
    assert earlier == first
    assert len(second.keys() - first.keys()) >= 10


def test_a_schedule_that_failed_is_left_out_only_once_its_finding_is_reported():
    schedule, signature = Schedule(Setup()), Signature("lost-write", "put", "racing calls")
    first = Territory(Share(), {}, ())
    first.note(schedule, (signature,))
    assert not Territory(Share(), first.swept, ()).leaves(schedule)
    assert Territory(Share(), first.swept, {signature}).leaves(schedule)


def test_each_schedule_belongs_to_one_job_of_one_shard():
    jobs = [Territory(job, {}, ()) for shard in Share().split(2) for job in shard.split(3)]
    for number in range(50):
        schedule = Schedule(Setup(), (Invoke(number, "A"),))
        assert sum(not job.leaves(schedule) for job in jobs) == 1


def test_a_job_owns_a_race_with_all_that_follows_it():
    jobs = [Territory(job, {}, ()) for job in Share().split(3)]
    owners = set()
    for step in range(20):
        held = (Invoke(1, "A"), Disturb("freeze", f"put (step {step})"))
        assert not any(job.leaves_all_from(Schedule(Setup(), held)) for job in jobs)
        raced = [(*held, Invoke(2, worker), *more) for worker in "AB" for more in ((), held[1:])]
        (owner,) = {
            job
            for job in jobs
            for moves in raced
            if not job.leaves_all_from(Schedule(Setup(), moves))
        }
        assert not any(owner.leaves(Schedule(Setup(), moves)) for moves in raced)
        owners.add(owner)
    assert len(owners) == len(jobs)


def test_coverage_is_forgotten_when_any_source_file_changes():
    plan = Plan(Target("app.py:graph"))
    Path("app.py").write_text("import helper")
    Path("helper.py").write_text("LOCKED = True")
    Memory(CORPUS, plan).add({1: ()})
    assert Memory(CORPUS, plan).swept == {1: ()}
    Path("helper.py").write_text("LOCKED = False")
    assert Memory(CORPUS, plan).swept == {}


def test_damaged_coverage_counts_as_none():
    Memory(CORPUS, PLAN).add({1: ()})
    (path,) = CORPUS.glob(".swept/[0-9a-f]*")
    path.write_bytes(path.read_bytes() + b"\xff\n")
    assert Memory(CORPUS, PLAN).swept == {}
