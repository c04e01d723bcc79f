from pathlib import Path

import pytest

import thawline
from support.small_apps import Project
from thawline.fuzz.api import lending

APPS = Path(__file__).parent / "apps"


@pytest.fixture
def check(lab, monkeypatch, tmp_path):
    """`thawline.check` in the apps' folder, seeded, on the lab that all tests share."""
    monkeypatch.setattr(lending, "open_lab", lambda: lab)
    monkeypatch.chdir(APPS)
    defaults = {"inputs": [{"topic": "tea"}], "answers": ["yes", "no"], "runs": 10, "seed": 1}
    return lambda target, **options: thawline.check(
        target, **defaults | {"corpus": tmp_path} | options
    )


@pytest.fixture
def project(check, monkeypatch, tmp_path):
    """An empty working folder, in which a test writes its own app."""
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    return Project(folder, check)
