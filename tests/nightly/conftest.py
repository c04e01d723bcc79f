import pytest

from support.runs import RACE
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cli import main
from thawline.fuzz.driver.lab import Stopped
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import Setup


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys):
    """Runs the command in this process. Gives its exit code, and all that it printed."""

    def run(line):
        code = main.run(line.split())
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def lab_command(command, lab, monkeypatch):
    """The same, in the shared lab, since starting one takes seconds."""

    def in_shared_lab(dsn, work):
        try:
            return work(lab)
        except Stopped as stopped:
            raise AssertionError from stopped

    monkeypatch.setattr("thawline.fuzz.cli.running.in_lab", in_shared_lab)
    monkeypatch.setattr("thawline.fuzz.cli.corpus.in_lab", in_shared_lab)
    return command


@pytest.fixture(scope="session")
def race_cases(bench):
    """One race, as a case of each anomaly that it shows."""
    played, findings = bench.play("approval", *RACE)
    plan = Plan(Target("approval"))
    return {finding.anomaly: record_case(plan, Setup(), played, finding) for finding in findings}
