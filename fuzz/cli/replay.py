"""`thawline replay` and `thawline show`."""

from pathlib import Path
from typing import Any

import click

from thawline.fuzz.api.as_python import as_python
from thawline.fuzz.api.replay import Overrides, replay_files
from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.cases.store import find_cases, read_case
from thawline.fuzz.cli import options
from thawline.fuzz.cli.target_options import take_target_flags, target_options
from thawline.fuzz.errors import UsageError
from thawline.fuzz.files import check_not_among
from thawline.fuzz.reports.failure import report
from thawline.fuzz.reports.formats import FORMATS, write_case_page
from thawline.fuzz.reports.terminal import Terminal
from thawline.models.anomalies import Contract


@click.command()
@click.argument("paths", metavar="CASE_OR_DIR...", type=options.PATH, nargs=-1, required=True)
@click.option("--as-recorded", is_flag=True, help="Pass if each case gives its recorded verdict.")
@click.option("--target", "app", metavar="TARGET", help="Use this in place of the case's own.")
@target_options
@options.surroundings
@options.reports
def replay(
    paths: tuple[Path, ...],
    as_recorded: bool,
    contract: Contract | None,
    pgbouncer: bool,
    hang_time: float | None,
    dsn: str | None,
    **flags: Any,
) -> int:
    """Run cases again. This imports the targets that they name."""
    found = find_cases(paths)
    overrides = Overrides(take_target_flags(flags), contract, pgbouncer, hang_time)
    is_strict = not any(path.is_dir() for path in paths)
    return options.exit_code(
        lambda terminal: replay_files(
            found, overrides, terminal, as_recorded, dsn, flags, is_strict
        ),
        stories=len(found) == 1,
    )


@click.command()
@click.argument("path", metavar="CASE", type=options.PATH)
@click.option("--html", type=options.PATH, metavar="FILE", help=FORMATS["html"].help)
@click.option("--python", is_flag=True, help="Print it as a test with a hand-written schedule.")
def show(path: Path, html: Path | None, python: bool) -> int:
    """Print a case's recorded story, without running anything."""
    case = read_case(path)
    if html:
        check_not_among([html], [path])
        write_case_page(html, case, path)
    if not python:
        terminal = Terminal()
        terminal.console.print(report(case, path, terminal.width))
    elif isinstance(case, GraphCase):
        click.echo(as_python(case))
    else:
        raise UsageError(f"{path} is a case of `thawline gate`, which --python cannot write")
    return 0
