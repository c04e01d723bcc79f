import inspect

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
