"""`thawline gate`."""

from collections.abc import Callable
from typing import Any

import click

from thawline.fuzz.api import search
from thawline.fuzz.cli import options
from thawline.fuzz.config.parsing import parse_levels, parse_saver, parse_seconds
from thawline.fuzz.config.plan import LEVELS, Level, SaverPlan
from thawline.fuzz.config.target import SAVERS


def _option(
    flag: str, name: str, metavar: str, parse: Any, help: str, **more: Any
) -> Callable[[options.Command], options.Command]:
    return click.option(
        flag, name, metavar=metavar, callback=options.parsed(parse), help=help, **more
    )


@click.command()
@_option(
    "--saver", "saver", "NAME|FUNC", parse_saver, f"One of {', '.join(SAVERS)}.", required=True
)
@_option("--previous-saver", "previous", "NAME|FUNC", parse_saver, "Test an upgrade from this one.")
@_option(
    "--require", "required", "LIST", parse_levels, "Levels that must be tested in full, and pass."
)
@_option("--levels", "levels", "LIST", parse_levels, f"Only some of {', '.join(LEVELS)}.")
@click.option(
    "--guard", type=click.Choice(["fence", "once"]), help="Get ownership from this guard."
)
@options.baseline
@_option(
    "--time",
    "seconds",
    "SECONDS",
    parse_seconds,
    "Default: 40, or as long as each level's minimum takes; no limit with --runs.",
    type=float,
)
@click.option("--runs", type=click.IntRange(1), metavar="N", help="Search this many runs a level.")
@options.seed
@click.option(
    "--max-findings", type=click.IntRange(1), metavar="N", help="Stop after N new ones. Default: 1."
)
@options.jobs
@options.corpus
@options.dsn
@options.reports
def gate(
    saver: str,
    previous: str | None,
    required: tuple[Level, ...] | None,
    levels: tuple[Level, ...] | None,
    guard: str | None,
    **flags: Any,
) -> int:
    """Decide whether a change to a checkpointer is safe to merge."""
    plan = SaverPlan(saver, previous, guard or "none", levels or LEVELS, required or ())
    return options.exit_code(lambda terminal: search.gate(plan, terminal, **flags))
