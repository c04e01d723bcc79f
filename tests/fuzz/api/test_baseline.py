import json
import shutil
from pathlib import Path

import pytest

from support.commands import anomalies, load, save_report
from thawline.fuzz.api.baseline import read_baseline

REPLAY_ONLY = "fuzz approval --runs 0 --baseline known.json --json now.json"


@pytest.fixture
def accept(command, race_cases):
    def write(*names):
        save_report("report.json", [race_cases[name] for name in names or race_cases])
        assert command("baseline report.json known.json")[0] == 0
        shutil.rmtree("found")

    return write


def test_known_findings_pass_from_an_empty_corpus(accept, shared_command, race_cases):
    accept()
    assert shared_command(REPLAY_ONLY)[0] == 0
    assert anomalies("now.json", known=True) == sorted(race_cases)


def test_a_new_finding_fails_and_does_not_join_the_baseline(accept, shared_command):
    accept("forked-lineage", "lost-write")
    before = Path("known.json").read_bytes()
    assert shared_command(REPLAY_ONLY)[0] == 1
    assert anomalies("now.json", known=False) == ["duplicate-effect"]
    assert Path("known.json").read_bytes() == before


def test_a_run_may_not_overwrite_its_baseline(accept, command):
    accept()
    code, printed = command("fuzz --baseline known.json --json ./known.json")
    assert (code, "would overwrite the baseline" in printed) == (2, True)


def test_the_same_anomaly_with_another_cause_is_new(accept, shared_command):
    accept()
    known = Path("known.json")
    known.write_text(known.read_text().replace("racing calls", "a crash", 1))
    assert shared_command(REPLAY_ONLY)[0] == 1
    assert anomalies("now.json", known=False) == ["duplicate-effect"]


def test_a_finding_is_gone_only_once_its_case_was_replayed(accept, shared_command):
    accept("duplicate-effect", "lost-write")
    next(Path("known-cases").glob("*lost-write*")).unlink()
    _, printed = shared_command(f"{REPLAY_ONLY} --guard advisory-lock")
    assert "gone: duplicate-effect" in printed
    assert "known, not replayed: lost-write" in printed

    assert shared_command("baseline now.json known.json")[0] == 0
    assert anomalies("known.json") == ["lost-write"]
    assert list(Path("known-cases").iterdir()) == []


def test_a_baseline_keeps_what_a_later_run_did_not_meet(accept):
    accept("lost-write")
    accept("duplicate-effect")
    assert anomalies("known.json") == ["duplicate-effect", "lost-write"]


def test_a_baseline_and_its_cases_move_together(accept, monkeypatch):
    accept("lost-write")
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    (case,) = read_baseline(Path("../known.json")).values()
    assert load(case)["finding"]["anomaly"] == "lost-write"


def test_a_missing_case_leaves_the_old_baseline_whole(accept, command):
    accept()
    before = Path("known.json").read_bytes()
    code, printed = command("baseline report.json known.json")
    assert (code, "cannot find found/" in printed) == (2, True)
    assert Path("known.json").read_bytes() == before


@pytest.mark.parametrize(
    ("document", "complaint"),
    [
        ([], "not a --json report"),
        ({"format": 1}, "not a --json report"),
        ({"format": 2, "findings": []}, "upgrade"),
        ({"format": 1, "findings": [{"anomaly": "lost-write"}]}, "findings.0.subject"),
        ({"format": 1, "findings": [{"anomaly": "typo"}]}, "findings.0.anomaly"),
    ],
)
def test_a_bad_baseline_gets_one_line(command, document, complaint):
    Path("known.json").write_text(json.dumps(document))
    code, printed = command(REPLAY_ONLY)
    assert (code, printed.count("\n")) == (2, 1)
    assert complaint in printed
