import inspect
from pathlib import Path

import thawline
from thawline.fuzz.cli.fuzz import fuzz
from thawline.fuzz.config.options import SearchOptions
from thawline.fuzz.reports.formats import FORMATS


def test_check_takes_every_flag_of_the_command():
    taken = {*inspect.signature(thawline.check).parameters, *vars(SearchOptions()), *FORMATS}
    assert {parameter.name for parameter in fuzz.params} - taken == {"app"}


def test_check_writes_reports_and_knows_a_baseline(check, tmp_path):
    def search(**options):
        return check("approval", inputs=(), answers=(), runs=30, contract="at-most-once", **options)

    first = search(json=tmp_path / "old.json")
    again = search(baseline=tmp_path / "old.json", junit=tmp_path / "junit.xml")
    assert (first.verdict, again.verdict) == ("fail", "pass")
    assert [finding.known for finding in again.findings] == [True]
    assert "known" in (tmp_path / "junit.xml").read_text()


def test_an_invariant_gets_an_integer_of_any_length(project):
    invariant = "def holds(ledger): return all(e['arguments']['what'] == [10**20] for e in ledger)"
    Path("rules.py").write_text(invariant)
    report = project.fuzz(
        "act(10**20)", effects=["app.py:act"], invariants=["rules.py:holds"], faults="none"
    )
    report.assert_passed()
