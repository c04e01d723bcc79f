"""`thawline merge`."""

from pathlib import Path

import click

from thawline.fuzz.cases.store import DEFAULT_CORPUS
from thawline.fuzz.cli import options
from thawline.fuzz.cli.running import report_on
from thawline.fuzz.nightly import merge as merging
from thawline.fuzz.reports.files import file_reports
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import Emit, Finished


@click.command()
@click.argument("paths", metavar="REPORT_OR_CORPUS...", type=options.PATH, nargs=-1, required=True)
@click.option(
    "--corpus",
    type=options.PATH,
    metavar="DIR",
    default=DEFAULT_CORPUS,
    help="Where the cases go. Default: .thawline",
)
@options.json_report
@options.other_reports
def merge(
    paths: tuple[Path, ...],
    corpus: Path,
    json_path: Path | None,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
) -> int:
    """Merge the --json reports and the corpora of several shards."""
    terminal = Terminal()

    def work(emit: Emit) -> Finished:
        end = merging.merge(paths, corpus)
        for found in end.findings:
            terminal(found)
        return end

    return report_on(work, terminal, json_path, file_reports(junit, markdown, html))
