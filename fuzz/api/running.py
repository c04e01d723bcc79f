"""Connects a piece of work to a testbed, and to the readers of its events."""

import signal
from collections.abc import Callable
from dataclasses import replace
from typing import TypeVar

from thawline.fuzz.api import lending
from thawline.fuzz.driver.testbed import Stopped, Testbed, in_testbed
from thawline.fuzz.errors import InternalError, UsageError
from thawline.fuzz.events import OWN_FAULT, Emit, Finished, Notice, SearchEvent
from thawline.fuzz.reports.corpus import write_found_case
from thawline.fuzz.reports.formats import ReportPaths, file_reports
from thawline.fuzz.reports.progress import ProgressPoints
from thawline.fuzz.signals import handling_stop_signals

Result = TypeVar("Result")

_BLANK = Finished("inconclusive")


def in_any_testbed(dsn: str | None, work: Callable[[Testbed], Result]) -> Result:
    """In the one that the pytest plugin lends, if there is one."""
    if dsn is None and lending.open_testbed:
        return work(lending.open_testbed())
    return in_testbed(dsn, work)


def run_in_testbed(
    work: Callable[[Testbed, Emit], Finished], dsn: str | None, show: Emit, reports: ReportPaths
) -> Finished:
    def in_one(emit: Emit) -> None:
        # Stopping Postgres can take seconds, which the reports should not wait for.
        in_any_testbed(dsn, lambda testbed: emit(work(testbed, emit)))

    return run(in_one, show, reports)


def run(
    work: Callable[[Emit], None], show: Emit, reports: ReportPaths, blank: Finished = _BLANK
) -> Finished:
    """Write the cases and the reports of `work`, whose last event is `Finished`.

    If it breaks off before that, the reports are made from `blank`.
    """
    progress = ProgressPoints()
    readers: list[Emit] = [write_found_case, progress, *file_reports(reports), show]
    ends: list[Finished] = []
    failures: list[UsageError] = []

    def emit(event: SearchEvent) -> None:
        if not isinstance(event, Finished):
            for reader in readers:
                reader(event)
        elif not ends:
            ends.append(progress.added_to(event))
            with handling_stop_signals(signal.SIG_IGN):
                for reader in readers:
                    try:
                        reader(ends[0])
                    except UsageError as error:  # One report that fails must not cost the others.
                        failures.append(error)

    try:
        work(emit)
    except Stopped:
        emit(replace(blank, reason="interrupted before anything ran", interrupted=True))
    except InternalError as error:
        for line in str(error).splitlines():
            emit(Notice(line))
        emit(replace(blank, reason=OWN_FAULT))
    if failures:
        raise failures[0]
    return ends[0]
