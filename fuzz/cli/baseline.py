"""`thawline baseline`."""

from pathlib import Path

import click

from thawline.fuzz.api.baseline import cases_folder, write_baseline
from thawline.fuzz.cli import options
from thawline.fuzz.reports.terminal import Terminal


@click.command()
@click.argument("report", type=options.PATH)
@click.argument("path", metavar="FILE", type=options.PATH)
def baseline(report: Path, path: Path) -> int:
    """Make the findings of a --json REPORT known: write FILE, and their cases beside it."""
    changes = write_baseline(report, path)
    terminal = Terminal()
    for label, signatures in (("now known", changes.added), ("gone", changes.gone)):
        for signature in signatures:
            terminal.say(f"{label}: {': '.join(signature)}")
    count = len(changes.added) + len(changes.kept)
    terminal.say(f"{count} known. Commit {path}" + f" and {cases_folder(path)}/" * bool(count))
    return 0
