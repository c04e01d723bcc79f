import shutil
import subprocess
import sys

import pytest

from support.runs import CORPUS
from thawline import UsageError
from thawline.fuzz.api.as_python import as_python
from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cli.fuzz import fuzz
from thawline.fuzz.cli.settings import defaults_for
from thawline.fuzz.config.installed import why_unsupported

CASES = sorted(CORPUS.glob("*.json"))


def first_case(verdict):
    return next(
        p for p in CASES if p.name.startswith("approval") and read_case(p).verdict == verdict
    )


def test_cases_and_checks_run_as_tests_under_xdist(tmp_path):
    (tmp_path / "cases").mkdir()
    for verdict in ("pass", "fail"):
        shutil.copy(first_case(verdict), tmp_path / "cases" / f"{verdict}.json")
    shutil.copy(CORPUS / "gate" / "put-loses-values-to-delete.json", tmp_path / "cases")
    (tmp_path / "pytest.ini").write_text("[pytest]\nthawline_corpus = cases\n")
    (tmp_path / "other.json").write_text("{}")
    (tmp_path / "test_it.py").write_text(as_python(read_case(first_case("fail"))))
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-n", "2"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "3 failed, 1 passed" in done.stdout
    assert done.stdout.count("Expected ") >= 3


@pytest.mark.parametrize("path", CASES[::3], ids=lambda path: path.stem)
def test_a_case_printed_as_python_makes_the_same_moves(check, monkeypatch, tmp_path, path):
    case = read_case(path)
    if case.needs.versions or case.needs.pgbouncer or any(map(why_unsupported, case.faults)):
        pytest.skip("its verdict depends on what is installed")
    monkeypatch.chdir(tmp_path)
    program = {}
    exec(as_python(case), program)
    if case.finding is None:
        assert program["test_schedule"]() is None
        return
    with pytest.raises(AssertionError, match=case.finding.anomaly):
        program["test_schedule"]()
    assert case.moves in [read_case(new).moves for new in tmp_path.glob(".thawline/*.json")]


@pytest.mark.parametrize(
    ("table", "said"),
    [
        ("inptu = [1]", "did you mean `input`"),
        ("seed = [1, 2]", "takes a single value"),
        ("input = [2026-01-01]", "holds a date"),
        ("input = [", "cannot read pyproject.toml"),
    ],
)
def test_a_wrong_setting_is_named(monkeypatch, tmp_path, table, said):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "pyproject.toml").write_text(f"[tool.thawline]\n{table}\n")
    with pytest.raises(UsageError, match=said):
        defaults_for(fuzz)
