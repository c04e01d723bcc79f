"""Connects a command's work to the lab and to the readers of its events."""

import os
import signal
from collections.abc import Callable, Sequence
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.driver.lab import Lab, Stopped, in_lab
from thawline.fuzz.errors import EngineError, UsageError
from thawline.fuzz.files import check_writable
from thawline.fuzz.reports.corpus import write_found_case
from thawline.fuzz.reports.json_report import JsonReport
from thawline.fuzz.reports.progress import Progress
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import EXIT_CODES, Emit, Finished, SearchEvent
from thawline.fuzz.signals import handling_stop_signals


def run_command(
    work: Callable[[Lab, Emit], Finished],
    terminal: Terminal,
    dsn: str | None,
    json_path: Path | None,
    also: Sequence[Emit] = (),
) -> int:
    return report_on(lambda emit: work_in_lab(work, dsn, emit), terminal, json_path, also)


def work_in_lab(work: Callable[[Lab, Emit], Finished], dsn: str | None, emit: Emit) -> Finished:
    # Hypothesis would leave a cache in the user's folder. It does without one that it cannot write.
    set_hypothesis_home_dir(os.devnull)

    def work_and_tell(lab: Lab) -> Finished:
        end = work(lab, emit)
        emit(end)  # Stopping Postgres can take seconds, which the reports should not wait for.
        return end

    return in_lab(dsn, work_and_tell)


def report_on(
    work: Callable[[Emit], Finished],
    terminal: Terminal,
    json_path: Path | None,
    also: Sequence[Emit] = (),
) -> int:
    progress = Progress()
    readers: list[Emit] = [write_found_case, progress, *also, terminal]
    if json_path:
        check_writable(json_path)
        readers.insert(1, JsonReport(json_path))

    ends: list[Finished] = []
    failures: list[UsageError] = []

    def emit(event: SearchEvent) -> None:
        if not isinstance(event, Finished):
            for reader in readers:
                reader(event)
        elif not ends:
            ends.append(progress.added_to(event))
            for reader in readers:
                try:
                    reader(ends[0])
                except UsageError as error:  # One report that fails must not cost the others.
                    failures.append(error)

    try:
        end = work(emit)
    except Stopped:
        end = Finished("inconclusive", "interrupted before anything ran")
    except EngineError as error:
        terminal.close()
        for line in str(error).splitlines():
            terminal.say(line, "dim")
        end = Finished("inconclusive", "thawline itself failed, which says nothing of the target")
    finally:
        terminal.close()
    with handling_stop_signals(signal.SIG_IGN):
        emit(end)
    if failures:
        raise failures[0]
    return EXIT_CODES[ends[0].verdict]
