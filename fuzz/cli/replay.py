"""`thawline replay` and `thawline show`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from thawline.fuzz.api.as_python import as_python
from thawline.fuzz.cases.store import find_cases, read_case
from thawline.fuzz.cli import options
from thawline.fuzz.cli.gate_cases import show_gate_case, with_gate_cases
from thawline.fuzz.cli.running import run_command
from thawline.fuzz.cli.settings import secrets_from_settings, writable_from_settings
from thawline.fuzz.cli.target_options import target_options, with_options
from thawline.fuzz.gate.case import is_gate_case, read_gate_case
from thawline.fuzz.reports.failure import report
from thawline.fuzz.reports.files import file_reports, write_case_page
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search import replay as replaying
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.paths import located
from thawline.fuzz.targets.target import check_names, is_users
from thawline.fuzz.withholding import WITHHELD
from thawline.models.anomalies import Contract


@click.command()
@click.argument("paths", metavar="CASE_OR_DIR...", type=options.PATH, nargs=-1, required=True)
@click.option("--as-recorded", is_flag=True, help="Pass if each case gives its recorded verdict.")
@click.option("--target", "app", metavar="TARGET", help="Use this in place of the case's own.")
@target_options
@options.surroundings
@options.json_report
@options.other_reports
def replay(
    paths: tuple[Path, ...],
    as_recorded: bool,
    contract: Contract | None,
    pgbouncer: bool,
    hang_time: float | None,
    dsn: str | None,
    json_path: Path | None,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
    **about_target: Any,
) -> int:
    """Run cases again. This imports the targets that they name."""
    found = find_cases(paths)
    of_gate = {path: read_gate_case(path) for path in found if is_gate_case(path)}
    cases = [(path, read_case(path)) for path in found if path not in of_gate]

    def adjust(plan: Plan, path: Path) -> Plan:
        target = located(plan.target, path)
        if is_users(target.app):
            target = replace(target, writable=writable_from_settings())
        if WITHHELD in repr(target):
            target = with_options(target, secrets_from_settings(target))
        return replace(
            plan,
            target=with_options(target, about_target),
            contract=contract or plan.contract,
            pgbouncer=pgbouncer or plan.pgbouncer,
            hang_seconds=hang_time,
        )

    for path, case in cases:
        check_names(adjust(case.plan, path).target)
    in_folder = any(path.is_dir() for path in paths)
    return run_command(
        with_gate_cases(
            lambda lab, emit: replaying.replay(lab, cases, adjust, emit, as_recorded, in_folder),
            of_gate,
            about_target["saver"],
            as_recorded,
            in_folder,
            stories=len(found) == 1,
        ),
        Terminal(stories=len(found) == 1),
        dsn,
        json_path,
        also=file_reports(junit, markdown, html),
    )


@click.command()
@click.argument("path", metavar="CASE", type=options.PATH)
@options.html_report
@click.option("--python", is_flag=True, help="Print it as a test with a hand-written schedule.")
def show(path: Path, html: Path | None, python: bool) -> int:
    """Print a case's recorded story, without running anything."""
    if is_gate_case(path):
        return show_gate_case(path, as_text=not (html or python))
    if html:
        write_case_page(html, read_case(path), path)
    if python:
        click.echo(as_python(read_case(path)))
        return 0
    terminal = Terminal()
    terminal.console.print(report(read_case(path), path, terminal.width))
    return 0
