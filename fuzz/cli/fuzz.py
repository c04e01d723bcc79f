"""`thawline fuzz`."""

import secrets
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.cases.store import DEFAULT_CORPUS
from thawline.fuzz.cli import options
from thawline.fuzz.cli.running import report_on, work_in_lab
from thawline.fuzz.cli.settings import FuzzCommand
from thawline.fuzz.cli.target_options import target_options, with_options
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import check_writable
from thawline.fuzz.nightly.baseline import read_baseline
from thawline.fuzz.nightly.cluster import DaskCrew
from thawline.fuzz.nightly.coordinator import search_together
from thawline.fuzz.nightly.crew import LocalCrew
from thawline.fuzz.nightly.night import Night
from thawline.fuzz.reports.files import file_reports
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search import campaign
from thawline.fuzz.search.budget import DEFAULT_SECONDS, Budget
from thawline.fuzz.search.events import Emit, Finished
from thawline.fuzz.search.exhaustive import Bounds, parse_bounds
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.share import Share
from thawline.fuzz.targets.target import GENERATED, Target, check_names, default_durabilities
from thawline.models.anomalies import Contract
from thawline.models.moves import FAULTS, Durability, Fault


@click.command(cls=FuzzCommand)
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
    "--skip",
    metavar="NAME",
    multiple=True,
    help="Accept that this tool, effect, answer or fault is untested.",
)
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
    help="Default: 30, or as long as the opening takes; no limit with --runs.",
)
@click.option("--runs", type=click.IntRange(0), metavar="N", help="Search this many runs.")
@click.option("--seed", type=int, metavar="N", help="With --runs, repeats a search.")
@click.option("--max-findings", type=click.IntRange(1), metavar="N", help="Stop after N.")
@click.option(
    "--jobs", type=click.IntRange(1, 256), metavar="N", default=1, help="Search in N processes."
)
@click.option(
    "--shard",
    metavar="I/N",
    callback=options.parsed(options.parse_shard),
    help="Search only part I of N, counted from 1.",
)
@click.option("--cluster", metavar="ADDRESS", help="Search on the workers of a Dask scheduler.")
@click.option(
    "--corpus",
    type=options.PATH,
    metavar="DIR",
    default=DEFAULT_CORPUS,
    help="Where cases are written, and replayed from. Default: .thawline",
)
@options.baseline
@click.option("--exhaustive", is_flag=True, help="Try every schedule within the bounds.")
@click.option(
    "--bounds",
    metavar="LIST",
    callback=options.parsed(parse_bounds),
    help="For --exhaustive. Default: callers=2,faults=1,preemptions=2, and calls one above serial.",
)
@options.json_report
@options.other_reports
def fuzz(
    app: str,
    faults: tuple[Fault, ...],
    contract: Contract | None,
    pgbouncer: bool,
    hang_time: float | None,
    skip: tuple[str, ...],
    dsn: str | None,
    durability: tuple[Durability, ...] | None,
    seconds: float | None,
    runs: int | None,
    seed: int | None,
    max_findings: int | None,
    jobs: int,
    shard: Share | None,
    cluster: str | None,
    corpus: Path,
    exhaustive: bool,
    bounds: Bounds | None,
    baseline: Path | None,
    json_path: Path | None,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
    **about_target: Any,
) -> int:
    """Search for schedules that break TARGET, and shrink them."""
    target = with_options(Target(app), about_target)
    check_names(target)
    if cluster is not None and jobs > 1:
        raise UsageError("--cluster runs one job on each Dask worker; leave out --jobs")
    if bounds and not exhaustive:
        raise UsageError("--bounds goes with --exhaustive")
    if exhaustive and (jobs > 1 or shard or cluster is not None or app == GENERATED):
        raise UsageError("--exhaustive runs as one job, on one graph, not a drawn program")
    check_writable(corpus / "case.json")
    plan = Plan(target, contract or "exactly-once", faults, pgbouncer, skip, hang_time)
    budget = Budget(
        seed=secrets.randbelow(10**6) if seed is None else seed,
        seconds=DEFAULT_SECONDS if seconds is None and runs is None else seconds,
        is_default=seconds is None and runs is None,
        runs=runs,
        findings=max_findings,
        durabilities=durability or default_durabilities(app),
        corpus=corpus,
        bounds=(bounds or Bounds()) if exhaustive else None,
        share=shard or Share(),
    )
    if baseline and json_path and baseline.resolve() == json_path.resolve():
        raise UsageError("--json would overwrite the baseline; `thawline baseline` updates one")
    known = read_baseline(baseline) if baseline else {}
    night = Night(plan, budget, known, repeatable=seed is not None and runs is not None)
    budget = night.budget

    def search(emit: Emit) -> Finished:
        for notice in night.notices:
            emit(notice)
        if cluster is None and jobs == 1:
            return work_in_lab(lambda lab, _: campaign.fuzz(lab, plan, budget, emit), dsn, emit)
        crew = LocalCrew(jobs) if cluster is None else DaskCrew(cluster)
        return search_together(crew, plan, budget, dsn, emit)

    return report_on(search, Terminal(), json_path, [*file_reports(junit, markdown, html), night])
