"""Writes the reports for people and for CI when a command ends."""

from collections.abc import Callable
from pathlib import Path

from thawline.fuzz.cases.case import Case
from thawline.fuzz.files import check_writable, write_whole
from thawline.fuzz.reports.html.page import as_html, case_page
from thawline.fuzz.reports.junit import as_junit
from thawline.fuzz.reports.markdown import as_markdown
from thawline.fuzz.reports.summary import Summary
from thawline.fuzz.search.events import Emit, Finished, Notice, SearchEvent, SearchStarted


class FileReport:
    def __init__(self, path: Path, render: Callable[[Summary], str]) -> None:
        check_writable(path)
        self._path = path
        self._render = render
        self._started: SearchStarted | None = None
        self._notices: list[str] = []

    def __call__(self, event: SearchEvent) -> None:
        match event:
            case SearchStarted():
                self._started = event
            case Notice():
                self._notices.append(event.text)
            case Finished():
                summary = Summary(event, self._started, tuple(self._notices))
                write_whole(self._path, self._render(summary))


def write_case_page(page: Path, case: Case, path: Path) -> None:
    check_writable(page)
    write_whole(page, case_page(case, path))


def file_reports(junit: Path | None, markdown: Path | None, html: Path | None) -> list[Emit]:
    wanted = (junit, as_junit), (markdown, as_markdown), (html, as_html)
    return [FileReport(path, render) for path, render in wanted if path]
