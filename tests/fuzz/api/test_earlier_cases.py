from dataclasses import replace
from pathlib import Path

import pytest

from support.commands import anomalies, load
from support.runs import ASK, LAST_PUT, answer
from thawline.fuzz.api.earlier_cases import earlier_cases
from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan, SaverPlan
from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import UsageError
from thawline.models.anomalies import Signature
from thawline.models.moves import Disturb

PLAN = Plan(Target("approval"))
CORPUS = Path(".thawline")


def test_a_search_starts_by_replaying_the_corpus(shared_command, race_cases):
    path = CORPUS / "mine.json"
    write_case(path, replace(race_cases["duplicate-effect"], note="Keep this."))
    Path(CORPUS / "torn.json").write_text("{")
    code, printed = shared_command("fuzz --runs 0 --contract at-most-once --json now.json")
    assert (code, "torn.json" in printed) == (1, True)
    assert [finding["case"] for finding in load("now.json")["findings"]] == [str(path)]
    assert load(path)["note"] == "Keep this."


def test_a_case_whose_moves_still_apply_but_miss_is_not_called_fixed(shared_command, race_cases):
    too_late = ASK, answer(2), Disturb("freeze", LAST_PUT), answer(3, "B")
    write_case(Path("old.json"), replace(race_cases["duplicate-effect"], moves=too_late))
    code, printed = shared_command("replay old.json")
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
    assert earlier_cases(PLAN, Limits(1), {})[0]
    assert not earlier_cases(plan, Limits(1), {})[0]


def test_a_seed_and_runs_give_the_same_search_twice_in_one_folder(shared_command):
    reports = []
    for _ in range(2):
        shared_command("fuzz form-effect-between --faults none --seed 1 --runs 4 --json now.json")
        reports.append({key: load("now.json")[key] for key in ("findings", "runs")})
    assert anomalies("now.json") == ["duplicate-effect"]
    assert reports[0] == reports[1]


def test_a_damaged_case_of_a_saver_is_not_passed_over():
    CORPUS.mkdir()
    (CORPUS / "gate-torn.json").write_text("{")
    with pytest.raises(UsageError, match="gate-torn"):
        earlier_cases(SaverPlan("memory"), Limits(1), {})


def test_nor_is_one_under_another_name_or_in_the_baseline():
    Path("mine.json").write_text('{"format": 1, "gate": "store", "movs": []}')
    known = {Signature("lost-write", "put", "why"): Path("mine.json")}
    for limits, baseline in ((Limits(1, corpus=Path()), {}), (Limits(1), known)):
        with pytest.raises(UsageError, match="mine"):
            earlier_cases(SaverPlan("memory"), limits, baseline)


def test_old_cases_are_replayed_even_if_time_ends_in_the_undisturbed_runs(project, tmp_path):
    options = {"effects": ["app.py:act"], "corpus": tmp_path / "kept", "max_findings": 1}
    assert project.fuzz("act()", **options).verdict == "fail"
    assert project.fuzz("act()", runs=None, seconds=0.01, **options).verdict == "fail"


def test_a_report_never_overwrites_the_case(command, race_cases):
    write_case(Path("case.json"), race_cases["lost-write"])
    for line in ("show case.json --html case.json", "replay case.json --json ./case.json"):
        assert command(line)[0] == 2
    assert read_case(Path("case.json")) == race_cases["lost-write"]
