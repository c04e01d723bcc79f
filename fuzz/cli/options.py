"""Options that several commands share, and the parsing of their values."""

import math
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar, cast

import click

from thawline.fuzz.errors import UsageError
from thawline.fuzz.guarded.registry import GUARDS
from thawline.fuzz.search.share import Share
from thawline.fuzz.targets.target import SAVERS, check_name
from thawline.models.anomalies import CONTRACTS, Contract
from thawline.models.moves import DURABILITIES, FAULTS, Durability, Fault

Command = TypeVar("Command", bound=Callable[..., Any])

PATH = click.Path(path_type=Path)


def parsed(parse: Callable[[Any], Any]) -> Callable[[click.Context, click.Parameter, Any], Any]:
    return lambda context, parameter, value: None if value is None else parse(value)


def _names(what: str, text: str, known: Sequence[str]) -> list[str]:
    names = [name.strip() for name in text.split(",")]
    for name in names:
        check_name(what, name, known)
    return names


def parse_faults(text: str) -> tuple[Fault, ...]:
    names = _names("fault", text, ("none", *FAULTS, "all"))
    if "none" in names and len(set(names)) > 1:
        raise UsageError("--faults none cannot be combined with other faults")
    return tuple(fault for fault in FAULTS if fault in names or "all" in names)


def parse_durabilities(text: str) -> tuple[Durability, ...]:
    names = _names("durability", text, DURABILITIES)
    return tuple(durability for durability in DURABILITIES if durability in names)


def parse_contract(name: str) -> Contract:
    check_name("contract", name, cast(Any, CONTRACTS))
    return cast(Contract, name)


def parse_seconds(seconds: float) -> float:
    if not 0 <= seconds < math.inf:
        raise UsageError(f"--time must be a number of seconds, not {seconds:g}")
    return seconds


def parse_hang_time(seconds: float) -> float:
    if not 0 < seconds < math.inf:
        raise UsageError(f"--hang-time must be more than 0 seconds, not {seconds:g}")
    return seconds


def parse_shard(text: str) -> Share:
    found = re.fullmatch(r"([0-9]{1,4})/([0-9]{1,4})", text.strip())
    if not found or not 1 <= int(found[1]) <= int(found[2]):
        raise UsageError(f"--shard takes I/N, where I counts from 1 to N, not `{text}`")
    return Share(int(found[1]) - 1, int(found[2]))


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
json_report = click.option(
    "--json", "json_path", type=PATH, metavar="FILE", help="Write a report for programs."
)
html_report = click.option("--html", type=PATH, metavar="FILE", help="Write a page for people.")
other_reports = together(
    click.option("--junit", type=PATH, metavar="FILE", help="Write a report for CI."),
    click.option("--markdown", type=PATH, metavar="FILE", help="Write a summary for a CI job."),
    html_report,
)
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
