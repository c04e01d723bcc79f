"""`thawline gate`."""

import json
import os
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import click
from hypothesis.configuration import set_hypothesis_home_dir

from thawline.fuzz.cases.store import DEFAULT_CORPUS, write_case
from thawline.fuzz.cli import options
from thawline.fuzz.driver.lab import Stopped, in_lab
from thawline.fuzz.errors import EngineError, UsageError
from thawline.fuzz.files import check_writable, write_whole
from thawline.fuzz.gate import report
from thawline.fuzz.gate.case import LEVELS, Level
from thawline.fuzz.gate.events import Brief, Decision, Reported
from thawline.fuzz.gate.session import run_gate
from thawline.fuzz.nightly.baseline import read_baseline
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import EXIT_CODES
from thawline.fuzz.targets.target import SAVERS, check_name

_SECONDS = 40.0


def _parse_levels(text: str) -> tuple[Level, ...]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        check_name("level", name, LEVELS)
    return tuple(level for level in LEVELS if level in names)


def _parse_saver(name: str) -> str:
    if ":" not in name:
        check_name("saver", name, SAVERS, ", or path/to/file.py:name")
    return name


def _option(
    flag: str, name: str, metavar: str, parse: Any, help: str, **more: Any
) -> Callable[[options.Command], options.Command]:
    return click.option(
        flag, name, metavar=metavar, callback=options.parsed(parse), help=help, **more
    )


@click.command()
@_option(
    "--saver", "saver", "NAME|FUNC", _parse_saver, f"One of {', '.join(SAVERS)}.", required=True
)
@_option(
    "--previous-saver", "previous", "NAME|FUNC", _parse_saver, "Test an upgrade from this one."
)
@_option(
    "--require", "required", "LIST", _parse_levels, "Levels that must be tested in full, and pass."
)
@_option("--levels", "levels", "LIST", _parse_levels, f"Only some of {', '.join(LEVELS)}.")
@click.option(
    "--guard", type=click.Choice(["fence", "once"]), help="Get ownership from this guard."
)
@click.option(
    "--baseline",
    type=options.PATH,
    metavar="FILE",
    help="Fail only on other findings than this report's.",
)
@_option(
    "--time",
    "seconds",
    "SECONDS",
    options.parse_seconds,
    "Default: 40, or as long as each level's minimum takes; no limit with --runs.",
    type=float,
)
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Search this many runs a level.")
@click.option("--seed", type=int, metavar="N", help="With --runs, repeats a search.")
@click.option(
    "--max-findings",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Stop after N new ones. Default: 1.",
)
@click.option(
    "--corpus",
    type=options.PATH,
    metavar="DIR",
    default=DEFAULT_CORPUS,
    help="Cases to replay first, and where new ones go. Default: .thawline",
)
@options.dsn
@options.json_report
def gate(
    saver: str,
    previous: str | None,
    required: tuple[Level, ...] | None,
    levels: tuple[Level, ...] | None,
    guard: str | None,
    baseline: Path | None,
    seconds: float | None,
    runs: int | None,
    seed: int | None,
    max_findings: int,
    corpus: Path,
    dsn: str | None,
    json_path: Path | None,
) -> int:
    """Decide whether a change to a checkpointer is safe to merge."""
    if left_out := [level for level in required or () if levels and level not in levels]:
        raise UsageError(f"--require names {left_out[0]}, which --levels leaves out")
    check_writable(corpus / "case.json")
    if json_path:
        check_writable(json_path)
    brief = Brief(
        saver,
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=_SECONDS if seconds is None and runs is None else seconds,
        runs=runs,
        is_default=seconds is None and runs is None,
        findings_max=max_findings,
        previous_saver=previous,
        guard=guard or "none",
        levels=levels or LEVELS,
        required=required or (),
        corpus=corpus,
        baseline=read_baseline(baseline) if baseline else {},
    )
    terminal = Terminal()
    decision = _decide(brief, dsn, terminal)
    terminal.console.print(report.summary(decision))
    if json_path:
        write_whole(json_path, json.dumps(report.as_json(decision), indent=2) + "\n")
    return EXIT_CODES[decision.verdict]


def _decide(brief: Brief, dsn: str | None, terminal: Terminal) -> Decision:
    def tell(reported: Reported) -> None:
        write_case(reported.path, cast(Any, reported.case))
        terminal.console.print(report.finding_report(reported, terminal.width))

    limit = "" if brief.seconds is None else f"; up to {brief.seconds:g} s"
    terminal.say(f"Gating {brief.saver} (seed: {brief.seed}{limit})")
    set_hypothesis_home_dir(os.devnull)  # It would leave a cache in the user's folder.
    try:
        return in_lab(dsn, lambda lab: run_gate(lab, brief, tell))
    except Stopped:
        return Decision("inconclusive", "interrupted before anything ran", brief)
    except EngineError as error:
        for line in str(error).splitlines():
            terminal.say(line, "dim")
        return Decision(
            "inconclusive", "thawline itself failed, which says nothing of the saver", brief
        )
