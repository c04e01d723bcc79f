"""The `--html` report, in headless Chromium."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.hostile import MARKUP, hostile_summary
from support.runs import ASK, CORPUS, DELETION, answer, corpus_case
from thawline.fuzz.cases.recording import record_case
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.events import Finished, Found
from thawline.fuzz.reports.html.page import as_html, case_page
from thawline.fuzz.reports.summary import Summary
from thawline.models.moves import Disturb, Setup

QUIET = ("gpu", "quic", "background-networking", "component-update", "sync")
FITS = "document.documentElement.scrollWidth <= innerWidth"


@pytest.fixture(scope="module")
def browser():
    playwright = pytest.importorskip("playwright.sync_api")
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    if program is None:
        pytest.skip("Chromium is not installed")
    with playwright.sync_playwright() as driver:
        flags = ["--no-first-run", *(f"--disable-{name}" for name in QUIET)]
        yield driver.chromium.launch(executable_path=program, args=flags)


@pytest.fixture
def show(browser):
    """Opens a page, which must load nothing and raise nothing."""
    page, trouble, file = browser.new_page(offline=True), [], Path("page.html").absolute()
    page.on("console", lambda message: trouble.append(message.text))
    page.on("pageerror", lambda error: trouble.append(error))
    page.on("request", lambda one: one.url == file.as_uri() or trouble.append(one.url))

    def open_page(html=None):
        if html:
            file.write_text(html)
        page.goto(file.as_uri())
        return page

    yield open_page
    page.close()
    assert trouble == []


def test_stepping_updates_the_timeline_the_tree_and_what_was_observed(show, command, race_cases):
    write_case(Path("case.json"), race_cases["duplicate-effect"])
    assert command("show case.json --html page.html")[0] == 0
    page = show()

    def seen():
        return (
            page.locator("tr.effect:not(.later)").count(),
            page.inner_text(".checkpoint.tip small"),
            page.locator(".checkpoint.lost").count(),
            page.inner_text(".so-far"),
            page.is_visible(".wrong"),
        )

    assert seen() == (2, "call 2 on worker A", 1, "In all: 2 effects, 5 checkpoints", True)
    page.click(".back")
    assert seen() == (1, "call 3 on worker B", 0, "So far: 1 effect, 4 checkpoints", False)
    page.click("tr.fault >> nth=0")
    assert seen() == (0, "call 1 on worker A", 0, "So far: 0 effects, 3 checkpoints", False)


def test_frozen_and_blocked_spans_lie_in_their_workers_lanes(show, workers):
    moves = ASK, answer(2), Disturb("freeze", DELETION), answer(3, "B")
    played, _ = workers.play("approval", *moves, guard="advisory-lock")
    case = record_case(Plan(Target("approval")), Setup(), played, None)
    page = show(case_page(case, Path("case.json")))
    row = page.locator("tr.ending")
    assert row.locator(".lane >> nth=0").locator(".bar.frozen").count() == 2
    assert row.locator(".lane >> nth=1").locator(".bar.blocked").count() == 2


def test_eight_callers_each_have_a_track_and_fit_the_window(show, shared_command):
    shutil.copy(CORPUS / "approval-eight-resumes.json", "case.json")
    code, _ = shared_command("replay case.json --html page.html")
    page = show()
    assert (code, page.locator("tbody tr >> nth=0").locator(".track").count()) == (1, 8)
    assert page.evaluate(FITS)
    assert page.locator(".story").evaluate("part => part.scrollWidth <= part.clientWidth")


def test_a_hundred_findings_open_on_the_verdict_with_the_new_ones_first(show, race_cases):
    case = race_cases["lost-write"]
    cases = [replace(case, finding=replace(case.finding, subject=f"n{n}")) for n in range(100)]
    findings = tuple(Found(one, Path("c.json"), known=n < 97) for n, one in enumerate(cases))
    page = show(as_html(Summary(Finished("fail", findings=findings))))
    assert page.inner_text("h1") == "3 new findings, 97 known"
    assert page.locator(".badge").all_inner_texts() == ["new"] * 3 + ["known"] * 97
    assert page.locator("details[open]").count() == 1


def test_dark_mode_is_light_on_dark(show):
    page = show(case_page(corpus_case("approval-crash"), Path("case.json")))
    page.emulate_media(color_scheme="dark")
    red_of = "name => Number(getComputedStyle(document.body)[name].match(/\\d+/)[0])"
    assert page.evaluate(red_of, "backgroundColor") < 40 < 200 < page.evaluate(red_of, "color")


def test_an_apps_text_stays_text(show, race_cases):
    page = show(as_html(hostile_summary(race_cases["lost-write"])))
    assert (page.title(), page.locator("img").count()) == ("thawline: FAIL", 0)
    assert page.inner_text(".expected p").startswith(MARKUP)
    assert page.evaluate(FITS)
