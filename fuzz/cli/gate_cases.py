"""The gate's cases in `thawline replay` and `thawline show`."""

from collections.abc import Callable, Mapping
from pathlib import Path

from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.errors import UsageError
from thawline.fuzz.gate.case import GateCase, read_gate_case
from thawline.fuzz.gate.replay import replay_gate_cases
from thawline.fuzz.gate.report import case_report
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import Emit, Finished
from thawline.fuzz.targets.target import GENERATED, Target, check_names

Work = Callable[[Lab, Emit], Finished]


def with_gate_cases(
    others: Work,
    cases: Mapping[Path, GateCase],
    saver: str | None,
    as_recorded: bool,
    in_folder: bool,
    stories: bool,
) -> Work:
    """Replay `cases` after the command's other cases."""
    for case in cases.values():
        for name in filter(None, (saver or case.saver, case.previous_saver)):
            check_names(Target(GENERATED, saver=name))

    def show(case: GateCase, path: Path) -> None:
        if stories:
            _print(case, path if case.finding and not saver else None)

    def work(lab: Lab, emit: Emit) -> Finished:
        return replay_gate_cases(
            lab, list(cases.items()), saver, emit, show, as_recorded, in_folder, others(lab, emit)
        )

    return work if cases else others


def show_gate_case(path: Path, as_text: bool) -> int:
    if not as_text:
        raise UsageError(f"{path} is a case of the gate, which can be shown only as text")
    _print(read_gate_case(path), path)
    return 0


def _print(case: GateCase, path: Path | None) -> None:
    terminal = Terminal()
    terminal.console.print(case_report(case, path, terminal.width))
