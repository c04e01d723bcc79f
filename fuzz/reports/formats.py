"""The report formats. Each row here is a flag of the commands and an argument of `check`."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeAlias

from thawline.fuzz.cases.case import Case
from thawline.fuzz.events import Emit, Finished, Notice, SearchEvent, SearchStarted
from thawline.fuzz.files import check_writable, write_whole
from thawline.fuzz.reports.html.page import as_html, case_page
from thawline.fuzz.reports.json_report import as_json
from thawline.fuzz.reports.junit import as_junit
from thawline.fuzz.reports.markdown import as_markdown
from thawline.fuzz.reports.summary import Summary


@dataclass(frozen=True)
class Format:
    """One kind of report file."""

    help: str
    render: Callable[[Summary], str]


FORMATS = {
    "json": Format("Write a report for programs.", as_json),
    "junit": Format("Write a report for CI.", as_junit),
    "markdown": Format("Write a summary for a CI job.", as_markdown),
    "html": Format("Write a page for people.", as_html),
}

ReportPaths: TypeAlias = Mapping[str, Path | None]
"""By the name of the format."""


class _FileReport:
    """Listens to the events, and writes one report at their end."""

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


def file_reports(paths: ReportPaths) -> list[Emit]:
    return [_FileReport(path, FORMATS[name].render) for name, path in paths.items() if path]
