"""What the released commit stored still opens, whole, and means what it meant."""

import json
import shutil
from pathlib import Path

import pytest

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.cli.commands import run

pytest.importorskip("langchain_anthropic")

APP = ["--input", '{"messages": ["Hello."]}', "--env", "ANTHROPIC_API_KEY=not-a-key"]


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(Path(__file__).parent, tmp_path / "desk"))


def load(name):
    return json.loads(Path(name).read_text())


def test_each_case_replays_exactly_with_the_conversation_that_it_had(server, tmp_path):
    assert run(["replay", "baseline-cases", "--as-recorded", "--dsn", server, "--json=r.json"]) == 0
    now = load("r.json")
    assert {replay["match"] for replay in now["replays"]} == {"exactly"}
    recorded = [read_case(Path(finding["case"])).finding for finding in now["findings"]]
    assert [one["observed"] for one in now["findings"]] == [one.observed for one in recorded]
    assert len(recorded) == len(load("baseline.json")["findings"]) > 2


def test_the_baseline_knows_its_findings_and_the_tools_it_never_called_are_new(server):
    options = ["--baseline=baseline.json", "--contract=at-most-once", "--runs=12", "--dsn", server]
    assert run(["fuzz", "desk.py:agent", *APP, *options, "--json=r.json"]) == 1
    now = load("r.json")
    assert {one["result"] for one in now["replays"]} == {"reproduced"}
    assert {one["subject"]: one["known"] for one in now["findings"]} == {
        **dict.fromkeys(("refund", "close_ticket"), True),
        "open_ticket": False,
    }


def test_the_report_merges():
    assert run(["merge", "report.json", "baseline-cases", "--json=r.json"]) == 1
    assert load("r.json")["coverage"]["effects"] == load("report.json")["coverage"]["effects"]
