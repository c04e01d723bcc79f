"""`thawline corpus`."""

from pathlib import Path

import click

from thawline.fuzz.cases.store import DEFAULT_CORPUS, write_case
from thawline.fuzz.cli import options
from thawline.fuzz.driver.lab import Lab, in_lab
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.nightly.reshrink import reshrink
from thawline.fuzz.nightly.shelf import Shelf
from thawline.fuzz.nightly.tally import bulk
from thawline.fuzz.reports.summary import counted
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.search.events import EXIT_CODES, Notice

_folder = click.argument("folder", metavar="[DIR]", type=options.PATH, default=DEFAULT_CORPUS)


@click.group()
def corpus() -> None:
    """Look after a folder of cases. Default: .thawline"""


def _open(folder: Path) -> tuple[Shelf, Terminal]:
    if folder != DEFAULT_CORPUS and not folder.exists():
        raise UsageError(f"there is no folder {folder}")
    shelf, terminal = Shelf(folder), Terminal()
    for why in shelf.unread:
        terminal(Notice(why))
    return shelf, terminal


@corpus.command("list")
@_folder
def list_cases(folder: Path) -> int:
    """Print a line for each case, without running anything."""
    shelf, terminal = _open(folder)
    for path, case in shelf.cases.items():
        shows = ": ".join(case.finding.signature) if case.finding else "passes"
        facts = [case.target.app, f"guard: {case.target.guard}", counted(len(case.moves), "move")]
        facts += [f"faults: {','.join(case.faults) or 'none'}"] + ["not shrunk"] * (not case.shrunk)
        terminal.say(f"{path}  {shows}  ({'; '.join(facts)})")
    for path in shelf.gate_cases:
        terminal.say(f"{path}  a case of `thawline gate`")
    terminal.say(counted(len(shelf.cases) + len(shelf.gate_cases), "case"))
    return 0


@corpus.command()
@_folder
def dedupe(folder: Path) -> int:
    """Of the cases that show one finding of one target, delete all but the smallest."""
    shelf, terminal = _open(folder)
    duplicates = list(shelf.duplicates())
    for path, best in duplicates:
        try:
            path.unlink()
        except OSError as error:
            raise UsageError(f"cannot delete {path}: {error.strerror}") from None
        terminal.say(f"deleted: {path} (the same as {best})")
    terminal.say(f"{counted(len(duplicates), 'duplicate')} deleted")
    return 0


@corpus.command()
@_folder
@options.dsn
def shrink(folder: Path, dsn: str | None) -> int:
    """Shrink each failing case again. This imports the targets that they name."""
    shelf, terminal = _open(folder)
    failing = {path: case for path, case in shelf.cases.items() if case.finding}

    def work(lab: Lab) -> int:
        code = EXIT_CODES["pass"]
        for path, case in failing.items():
            try:
                shrunk = reshrink(lab, path, case)
            except (Inconclusive, UsageError) as why:
                terminal.say(f"left as it is: {path} ({why})", "yellow")
                code = EXIT_CODES["inconclusive"]
                continue
            if bulk(shrunk)[:2] < bulk(case)[:2]:
                write_case(path, shrunk)
                terminal.say(f"shrunk: {path} ({len(case.moves)} to {len(shrunk.moves)} moves)")
            else:
                terminal.say(f"no smaller: {path}")
        return code

    return in_lab(dsn, work) if failing else 0
