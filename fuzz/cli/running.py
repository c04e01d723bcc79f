"""Connects a command's work to the lab and to the readers of its events."""

import os
from collections.abc import Callable
from pathlib import Path

from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.driver.lab import Lab, Stopped, in_lab
from thawline.fuzz.errors import EngineError
from thawline.fuzz.files import check_writable
from thawline.fuzz.reports.corpus import write_found_case
from thawline.fuzz.reports.json_report import JsonReport
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import EXIT_CODES, Emit, Finished, SearchEvent


def run_command(
    work: Callable[[Lab, Emit], Finished],
    terminal: Terminal,
    dsn: str | None,
    json_path: Path | None,
) -> int:
    readers: list[Emit] = [write_found_case, terminal]
    if json_path:
        check_writable(json_path)
        readers.insert(1, JsonReport(json_path))

    def emit(event: SearchEvent) -> None:
        for reader in readers:
            reader(event)

    # Hypothesis would leave a cache in the user's folder. It does without one that it cannot write.
    set_hypothesis_home_dir(os.devnull)
    try:
        end = in_lab(dsn, lambda lab: work(lab, emit))
    except Stopped:
        end = Finished("inconclusive", "interrupted before anything ran")
    except EngineError as error:
        terminal.close()
        for line in str(error).splitlines():
            terminal.say(line, "dim")
        end = Finished("inconclusive", "thawline itself failed, which says nothing of the target")
    finally:
        terminal.close()
    emit(end)
    return EXIT_CODES[end.verdict]
