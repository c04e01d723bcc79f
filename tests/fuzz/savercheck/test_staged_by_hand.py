import re
import runpy
import sys

import psycopg
import pytest
from psycopg.conninfo import make_conninfo

from support.runs import ROOT

DOCS = ROOT / "docs"


@pytest.mark.filterwarnings("ignore:ShallowPostgresSaver")
def test_each_documented_finding_shows_without_thawline(dsn, monkeypatch, capsys):
    pytest.importorskip("langgraph.checkpoint.sqlite")
    with psycopg.connect(dsn) as connection:
        connection.execute("CREATE SCHEMA shallow")
    shallow = make_conninfo(dsn, options="-c search_path=shallow")
    monkeypatch.setattr(sys, "argv", ["saver_findings.py", dsn, shallow])
    runpy.run_path(str(DOCS / "saver_findings.py"))
    documented = re.findall(
        r"^\| `(\w+_\w+_\w+)` \|", (DOCS / "checkpointers.md").read_text(), re.M
    )
    assert len(documented) == 7
    assert capsys.readouterr().out.splitlines() == [f"{name} BUG" for name in documented]
