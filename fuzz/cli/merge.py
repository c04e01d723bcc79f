"""`thawline merge`."""

from pathlib import Path

import click

from thawline.fuzz.api.running import run
from thawline.fuzz.cli import options
from thawline.fuzz.events import Emit, Finished
from thawline.fuzz.parallel import merge as merging
from thawline.fuzz.reports.terminal import Terminal


@click.command()
@click.argument("paths", metavar="REPORT_OR_CORPUS...", type=options.PATH, nargs=-1, required=True)
@options.corpus
@options.reports
def merge(paths: tuple[Path, ...], corpus: Path, **reports: Path | None) -> int:
    """Merge the --json reports and the corpora of several shards."""

    def show(terminal: Terminal) -> Finished:
        def work(emit: Emit) -> None:
            end = merging.merge(paths, corpus)
            for found in end.findings:
                terminal(found)
            emit(end)

        return run(work, terminal, reports)

    return options.exit_code(show)
