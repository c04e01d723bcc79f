"""`thawline fuzz`."""

from typing import Any

import click

from thawline.fuzz.api import search
from thawline.fuzz.cli import options
from thawline.fuzz.cli.settings import FuzzCommand
from thawline.fuzz.cli.target_options import take_target_flags, target_options
from thawline.fuzz.config.manifest import MANIFEST
from thawline.fuzz.config.parsing import with_options
from thawline.fuzz.config.target import Target
from thawline.models.faults import FAULTS


@click.command(cls=FuzzCommand)
@click.argument("app", metavar="[TARGET]", required=False)
@click.option(
    "--faults",
    metavar="LIST",
    help=f"What may go wrong: none, all, or some of {', '.join(FAULTS)}."
    " Default: overlap, and for your own app other-thread too.",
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
    help="Some of sync, async, exit.",
)
@click.option(
    "--time",
    "seconds",
    type=float,
    metavar="SECONDS",
    help="Default: 30, or as long as the opening takes; no limit with --runs.",
)
@click.option(
    "--runs",
    type=click.IntRange(0),
    metavar="N",
    help="Search this many runs. Shrinking and old cases come on top.",
)
@options.seed
@click.option("--max-findings", type=click.IntRange(1), metavar="N", help="Stop after N.")
@options.jobs
@click.option(
    "--shard",
    metavar="I/N",
    help="Search only part I of N, counted from 1.",
)
@click.option("--cluster", metavar="ADDRESS", help="Search on the workers of a Dask scheduler.")
@options.corpus
@options.baseline
@click.option("--exhaustive", is_flag=True, help="Try every schedule within the bounds.")
@click.option(
    "--bounds",
    metavar="LIST",
    help="For --exhaustive. Default: callers=2,faults=1,preemptions=2, and calls one above serial.",
)
@options.reports
def fuzz(app: str | None, **flags: Any) -> int:
    """Search for schedules that break TARGET, and shrink them.

    Without a TARGET it takes the folder's langgraph.json, or else a built-in app.
    """
    app = app or (str(MANIFEST) if MANIFEST.is_file() else "approval")
    target = with_options(Target(app), take_target_flags(flags))
    return options.exit_code(lambda terminal: search.fuzz(target, terminal, **flags))
