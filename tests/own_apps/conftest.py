from pathlib import Path

import pytest

import thawline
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
