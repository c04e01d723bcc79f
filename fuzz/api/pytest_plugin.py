"""Lends one lab to every `thawline.check` of a test run, and collects cases as tests.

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
    from thawline.fuzz.driver.lab import Lab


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
    stack, outer = ExitStack(), lending.open_lab

    @cache
    def open_lab() -> "Lab":
        from thawline.fuzz.driver.background import lab_in_background

        return stack.enter_context(lab_in_background(config.getoption("thawline_dsn")))

    lending.open_lab = open_lab
    stack.callback(setattr, lending, "open_lab", outer)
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
    def collect(self) -> Iterator[pytest.Item]:
        yield CaseItem.from_parent(self, name="replay")


class CaseItem(pytest.Item):
    def runtest(self) -> None:
        from thawline.fuzz.api.replaying import replay_for_test

        try:
            failure, skip = replay_for_test(
                self.path, self.config.getoption("thawline_as_recorded")
            )
        except UsageError as error:
            failure, skip = str(error), ""
        if skip:
            pytest.skip(skip)
        if failure:
            pytest.fail(failure, pytrace=False)

    def reportinfo(self) -> tuple[Any, int, str]:
        return self.path, 0, f"replay {self.path.name}"
