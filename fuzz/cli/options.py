"""What several commands share: flags, and the way from a verdict to an exit code."""

from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Any, TypeVar

import click

from thawline.fuzz.config.guards import GUARDS
from thawline.fuzz.config.limits import DEFAULT_CORPUS
from thawline.fuzz.config.parsing import parse_contract, parse_hang_time
from thawline.fuzz.config.target import SAVERS
from thawline.fuzz.events import EXIT_CODES, Finished
from thawline.fuzz.reports.formats import FORMATS
from thawline.fuzz.reports.terminal import Terminal
from thawline.models.anomalies import CONTRACTS

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    return lambda context, parameter, value: None if value is None else parse(value)


def together(*options: Callable[[Command], Command]) -> Callable[[Command], Command]:
    def decorate(command: Command) -> Command:
        for option in reversed(options):
            command = option(command)
        return command

    return decorate


dsn = click.option(
    "--dsn",
    metavar="DSN",
    help="Use a scratch database on this server, not the embedded Postgres.",
)
reports = together(
    *(
        click.option(f"--{name}", type=PATH, metavar="FILE", help=one.help)
        for name, one in FORMATS.items()
    )
)
corpus = click.option(
    "--corpus",
    type=PATH,
    metavar="DIR",
    default=DEFAULT_CORPUS,
    help="The folder of cases: new ones go there. Default: .thawline",
)
seed = click.option("--seed", type=int, metavar="N", help="With --runs, repeats a search.")
jobs = click.option("--jobs", type=int, metavar="N", default=1, help="Search in N processes.")
baseline = click.option(
    "--baseline",
    type=PATH,
    metavar="FILE",
    help="An earlier --json report. Its findings are known, and do not fail the run.",
)
surroundings = together(
    click.option("--guard", metavar="NAME|FUNC", help=f"One of {', '.join(GUARDS)}."),
    click.option("--saver", metavar="NAME|FUNC", help=f"One of {', '.join(SAVERS)}."),
    click.option(
        "--contract",
        metavar="NAME",
        callback=parsed(parse_contract),
        help=f"What counts as a failure: {', '.join(CONTRACTS)}.",
    ),
    click.option("--pgbouncer", is_flag=True, help="Go through PgBouncer in transaction mode."),
    click.option(
        "--hang-time",
        type=float,
        metavar="SECONDS",
        callback=parsed(parse_hang_time),
        help="The real time that one move may take. Default: it follows the undisturbed runs.",
    ),
    dsn,
)


def exit_code(work: Callable[[Terminal], Finished], stories: bool = True) -> int:
    with closing(Terminal(stories)) as terminal:
        return EXIT_CODES[work(terminal).verdict]
