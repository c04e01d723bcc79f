"""`thawline corpus`."""

from pathlib import Path

import click

from thawline.fuzz.api.reshrink import reshrink
from thawline.fuzz.api.running import in_any_testbed
from thawline.fuzz.cases.case import GraphCase, case_size
from thawline.fuzz.cases.corpus import Corpus
from thawline.fuzz.cases.store import write_case
from thawline.fuzz.cli import options
from thawline.fuzz.config.limits import DEFAULT_CORPUS
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.errors import Inconclusive, UsageError
from thawline.fuzz.events import EXIT_CODES, Notice
from thawline.fuzz.reports.terminal import Terminal
from thawline.fuzz.words import counted

_folder = click.argument("folder", metavar="[DIR]", type=options.PATH, default=DEFAULT_CORPUS)


@click.group()
def corpus() -> None:
    """Look after a folder of cases. Default: .thawline"""


def _open(folder: Path) -> tuple[Corpus, Terminal]:
    if folder != DEFAULT_CORPUS and not folder.exists():
        raise UsageError(f"there is no folder {folder}")
    stored, terminal = Corpus(folder), Terminal()
    for why in stored.unread.values():
        terminal(Notice(why))
    return stored, terminal


@corpus.command("list")
@_folder
def list_cases(folder: Path) -> int:
    """Print a line for each case, without running anything."""
    stored, terminal = _open(folder)
    for path, case in stored.cases.items():
        shows = ": ".join(case.finding.signature) if case.finding else "passes"
        of = f"guard: {case.target.guard}" if isinstance(case, GraphCase) else f"level: {case.gate}"
        facts = [case.name, of, counted(len(case.moves), "move")]
        facts += [f"faults: {','.join(case.faults) or 'none'}"] + ["not shrunk"] * (not case.shrunk)
        terminal.say(f"{path}  {shows}  ({'; '.join(facts)})")
    terminal.say(counted(len(stored.cases), "case"))
    return 0


@corpus.command()
@_folder
def dedupe(folder: Path) -> int:
    """Of the cases that show one finding of one target, delete all but the smallest."""
    stored, terminal = _open(folder)
    duplicates = list(stored.duplicates())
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
    stored, terminal = _open(folder)
    failing = {
        path: case
        for path, case in stored.cases.items()
        if isinstance(case, GraphCase) and case.finding
    }

    def work(testbed: Testbed) -> int:
        code = EXIT_CODES["pass"]
        for path, case in failing.items():
            try:
                shrunk = reshrink(testbed, path, case)
            except (Inconclusive, UsageError) as why:
                terminal.say(f"left as it is: {path} ({why})", "yellow")
                code = EXIT_CODES["inconclusive"]
                continue
            if case_size(shrunk)[:2] < case_size(case)[:2]:
                write_case(path, shrunk)
                terminal.say(f"shrunk: {path} ({len(case.moves)} to {len(shrunk.moves)} moves)")
            else:
                terminal.say(f"no smaller: {path}")
        return code

    return in_any_testbed(dsn, work) if failing else 0
