import itertools

import pytest

import thawline
from support.runs import APPS, RACE
from support.small_apps import Project
from thawline.fuzz.api import lending
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cli import commands
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.models.moves import Setup


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def command(capsys, monkeypatch):
    """Runs the command in this process. Gives its exit code, and all that it printed."""
    monkeypatch.setattr(lending, "open_testbed", None)

    def run(line):
        code = commands.run(line.split())
        return code, "".join(capsys.readouterr())

    return run


@pytest.fixture
def shared_command(command, testbed, monkeypatch):
    """The same, in the shared testbed, since starting one takes seconds."""
    monkeypatch.setattr(lending, "open_testbed", lambda: testbed)
    return command


@pytest.fixture
def check(testbed, monkeypatch, tmp_path):
    """`thawline.check` in the apps' folder, seeded, in the shared testbed."""
    monkeypatch.setattr(lending, "open_testbed", lambda: testbed)
    monkeypatch.chdir(APPS)
    defaults = {"inputs": [{"topic": "tea"}], "answers": ["yes", "no"], "runs": 10, "seed": 1}
    # A corpus for each call, so that none replays what another found.
    corpora = (tmp_path / f"corpus-{number}" for number in itertools.count())
    return lambda target, **options: thawline.check(
        target, **defaults | {"corpus": next(corpora)} | options
    )


@pytest.fixture
def project(check, monkeypatch, tmp_path):
    """An empty working folder, in which a test writes its own app."""
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    return Project(folder, check)


@pytest.fixture(scope="session")
def race_cases(workers):
    """One race, as a case of each anomaly that it shows."""
    played, findings = workers.play("approval", *RACE)
    plan = Plan(Target("approval"))
    return {finding.anomaly: record_case(plan, Setup(), played, finding) for finding in findings}
