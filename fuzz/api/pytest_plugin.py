"""Lends one testbed to every `thawline.check` of a test run, and collects cases as tests.

pytest loads this in every project that has thawline installed, so it imports the rest late.
"""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from thawline.fuzz.api import lending
from thawline.fuzz.errors import UsageError

if TYPE_CHECKING:
    from thawline.fuzz.driver.testbed import Testbed


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addini("thawline_corpus", "Folders of cases to collect as tests.", type="paths")
    group = parser.getgroup("thawline")
    group.addoption("--thawline-dsn", help="Use this server, not the embedded Postgres.")
    group.addoption(
        "--thawline-as-recorded",
        action="store_true",
        help="A case passes if it gives its recorded verdict, rather than if it is fixed.",
    )


def pytest_configure(config: pytest.Config) -> None:
    stack, outer = ExitStack(), lending.open_testbed

    @cache
    def open_testbed() -> "Testbed":
        from thawline.fuzz.driver.background import background_testbed

        return stack.enter_context(background_testbed(config.getoption("thawline_dsn")))

    lending.open_testbed = open_testbed
    stack.callback(setattr, lending, "open_testbed", outer)
    config.add_cleanup(stack.close)


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    """In the listed folders, or where the command line names the case or its folder."""
    if file_path.suffix != ".json":
        return None
    config = parent.config
    listed = any(file_path.is_relative_to(folder) for folder in config.getini("thawline_corpus"))
    named = config.args_source is config.ArgsSource.ARGS and any(
        map(parent.session.isinitpath, (file_path, file_path.parent))
    )
    if not (listed or named):
        return None
    content = file_path.read_bytes()
    is_report = b'\n  "findings": [' in content  # It may be kept beside its cases.
    is_case = listed or all(key in content for key in (b'"moves"', b'"format"'))
    return CaseFile.from_parent(parent, path=file_path) if is_case and not is_report else None


class CaseFile(pytest.File):
    """A case of `fuzz` or `gate`, as pytest collects it."""

    def collect(self) -> Iterator[pytest.Item]:
        yield CaseItem.from_parent(self, name="replay")


class CaseItem(pytest.Item):
    """Passes if its case is fixed, or with --thawline-as-recorded gives its recorded verdict."""

    def runtest(self) -> None:
        from thawline.fuzz.api.replay import Overrides, replay_files
        from thawline.fuzz.reports.failure import report

        as_recorded, events = self.config.getoption("thawline_as_recorded"), list[Any]()
        try:
            end = replay_files([self.path], Overrides(), events.append, as_recorded)
        except UsageError as error:
            raise pytest.fail.Exception(str(error), pytrace=False) from None
        if end.interrupted:
            raise KeyboardInterrupt
        if not end.replays:
            notes = [getattr(event, "text", "") for event in events]
            pytest.fail("\n".join([*notes, end.reason]), pytrace=False)
        (one,) = end.replays
        if one.result == "skipped" and one.match.startswith("it needs"):
            pytest.skip(one.match)
        if end.verdict != "pass":
            story = report(one.now, self.path).plain if one.now else ""
            pytest.fail(f"{one.result} ({one.match})\n\n{story}", pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"replay {self.path.name}"
