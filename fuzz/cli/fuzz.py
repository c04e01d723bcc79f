"""`thawline fuzz`."""

import secrets
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.cases.store import DEFAULT_CORPUS
from thawline.fuzz.cli import options
from thawline.fuzz.cli.running import run_command
from thawline.fuzz.cli.target_options import target_options, with_options
from thawline.fuzz.files import check_writable
from thawline.fuzz.nightly.baseline import Baseline
from thawline.fuzz.nightly.night import Night
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search import campaign
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target, check_names, is_users
from thawline.models.anomalies import Contract
from thawline.models.moves import DURABILITIES, FAULTS, Durability, Fault


@click.command()
@click.argument("app", metavar="[TARGET]", default="approval")
@click.option(
    "--faults",
    metavar="LIST",
    default="overlap",
    callback=options.parsed(options.parse_faults),
    help=f"What may go wrong: none, all, or some of {', '.join(FAULTS)}. Default: overlap.",
)
@target_options
@options.surroundings
@click.option(
    "--durability",
    metavar="LIST",
    callback=options.parsed(options.parse_durabilities),
    help="Some of sync, async, exit.",
)
@click.option(
    "--time",
    "seconds",
    type=float,
    metavar="SECONDS",
    callback=options.parsed(options.parse_seconds),
    help="For searching and shrinking. Default: 30, or no limit with --runs.",
)
@click.option("--runs", type=click.IntRange(0), metavar="N", help="Search this many runs.")
@click.option("--seed", type=int, metavar="N", help="With --runs, repeats a search.")
@click.option("--max-findings", type=click.IntRange(1), metavar="N", help="Stop after N.")
@click.option(
    "--corpus",
    type=options.PATH,
    metavar="DIR",
    default=DEFAULT_CORPUS,
    help="Where cases are written, and replayed from. Default: .thawline",
)
@options.baseline
@options.json_report
def fuzz(
    app: str,
    faults: tuple[Fault, ...],
    contract: Contract | None,
    pgbouncer: bool,
    dsn: str | None,
    durability: tuple[Durability, ...] | None,
    seconds: float | None,
    runs: int | None,
    seed: int | None,
    max_findings: int | None,
    corpus: Path,
    baseline: Baseline | None,
    json_path: Path | None,
    **about_target: Any,
) -> int:
    """Search for schedules that break TARGET, and shrink them."""
    target = with_options(Target(app), about_target)
    check_names(target)
    check_writable(corpus / "case.json")
    plan = Plan(target, contract or "exactly-once", faults, pgbouncer)
    budget = campaign.Budget(
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=30.0 if seconds is None and runs is None else seconds,
        runs=runs,
        findings=max_findings,
        durabilities=durability or (DURABILITIES[:1] if is_users(app) else DURABILITIES),
        corpus=corpus,
    )
    night = Night(plan, budget, baseline or {}, repeatable=seed is not None and runs is not None)
    terminal = Terminal()
    for notice in night.notices:
        terminal(notice)
    return run_command(
        lambda lab, emit: campaign.fuzz(lab, plan, night.budget, emit),
        terminal,
        dsn,
        json_path,
        also=[night],
    )
