from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from support.hostile import MARKUP, hostile_summary
from thawline.fuzz.coverage.graph import Coverage
from thawline.fuzz.events import Advanced, Finished, Found
from thawline.fuzz.reports.junit import as_junit
from thawline.fuzz.reports.markdown import as_markdown
from thawline.fuzz.reports.progress import ProgressPoints
from thawline.fuzz.reports.summary import Summary


def junit_results(summary):
    junitparser = pytest.importorskip("junitparser")
    (suite,) = junitparser.JUnitXml.fromstring(as_junit(summary).encode())
    return suite, {test.name: [type(one).__name__ for one in test.result] for test in suite}


def test_junit_fails_new_findings_and_skips_known_ones(race_cases):
    findings = (
        Found(race_cases["duplicate-effect"], Path("a.json")),
        Found(race_cases["lost-write"], Path("b.json"), known=True),
    )
    suite, results = junit_results(
        Summary(Finished("fail", findings=findings, coverage=Coverage()))
    )
    assert (suite.tests, suite.failures, suite.errors, suite.skipped) == (3, 1, 0, 1)
    assert results["duplicate-effect: delete_record: racing calls"] == ["Failure"]
    assert results["lost-write: put: racing calls"] == ["Skipped"]


@pytest.mark.parametrize(
    ("verdict", "result"), [("pass", []), ("fail", ["Failure"]), ("inconclusive", ["Error"])]
)
def test_junit_tells_the_verdict_without_any_finding(verdict, result):
    assert junit_results(Summary(Finished(verdict)))[1] == {"run": result}


def test_an_apps_text_stays_text_in_junit(race_cases):
    _, results = junit_results(hostile_summary(race_cases["lost-write"]))
    assert [MARKUP in name for name in results] == [False, True]


def test_an_apps_text_stays_text_in_markdown(race_cases):
    text = as_markdown(hostile_summary(race_cases["lost-write"]))
    blocks = MarkdownIt("commonmark").enable("table").parse(text)
    inline = [token for block in blocks for token in block.children or ()]
    assert {token.type for token in inline} == {"text", "strong_open", "strong_close"}
    assert sum(MARKUP in token.content for token in inline) == 7
    assert [block.content for block in blocks if block.type == "html_block"] == [
        "<details><summary>The story of a lost-write</summary>\n",
        "</details>\n",
    ]
    assert "\x1b" not in text and "\x00" not in text


def test_a_long_search_keeps_few_points_spread_over_its_length():
    progress = ProgressPoints()
    for second in range(30_000):
        progress(Advanced(second, second, second, 0, None))
    points = progress.added_to(Finished("pass", seconds=30_000)).progress
    assert len(points) <= 121
    assert {seconds // 3000 for seconds, _, _ in points} == set(range(11))
