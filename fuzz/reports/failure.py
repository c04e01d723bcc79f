"""The failure report: what went wrong, the story that shows it, and what to do next."""

import re
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path

from rich.text import Text

from thawline.fuzz.cases.case import Case, GraphCase, Line, SaverCase
from thawline.fuzz.cases.tree import drawn
from thawline.fuzz.reports.advice import (
    guard_advice,
    guard_for,
    meaning,
    remedy,
    what_passing_means,
)
from thawline.fuzz.words import counted
from thawline.models.graph.describe import describe
from thawline.models.graph.program_json import from_json

_CONTROL = re.compile(
    "[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]"
)
_STYLES = {"": "", "effect": "bold red", "fault": "yellow", "ending": "dim"}
_LABEL_WIDTH = 11
_COLUMN_WIDTH_MIN = 24
PLAIN_WIDTH = 100
"""Wherever there is no terminal."""


def printable(text: str) -> str:
    """An app's text must not steer the terminal."""
    return _CONTROL.sub(lambda found: ascii(found[0])[1:-1], text)


def report(case: Case, path: Path | None, width: int = PLAIN_WIDTH) -> Text:
    return Text("\n").join(_lines(case, path, width))


def consequence(case: Case, path: Path, width: int) -> Text:
    """Of a finding whose story has just been told."""
    assert case.finding is not None
    finding = case.finding
    text = f"{finding.anomaly}: {finding.subject}. {meaning(case)}"
    return Text("\n").join(
        [*_labelled("Also", text, width), Text(_label("") + printable(str(path)), "dim")]
    )


def _lines(case: Case, path: Path | None, width: int) -> Iterator[Text]:
    finding = case.finding
    if finding:
        yield Text(printable(f"{finding.anomaly}: {finding.subject}"), "bold red")
        yield from map(Text, meaning(case).splitlines())
    else:
        yield Text(what_passing_means(case), "bold green")
    yield from map(Text, textwrap.wrap(printable(case.note), width))
    yield Text()
    if finding:
        yield from _labelled("Expected", finding.expected, width)
        yield from _labelled("Observed", finding.observed, width)
        yield from _labelled("Cause", finding.cause, width)
    yield from _labelled("Setting", setting(case), width)
    if isinstance(case, GraphCase) and case.program is not None:
        yield Text("\n  Program", "bold")
        yield from (Text(f"    {printable(line)}") for line in describe(from_json(case.program)))
    yield Text()
    yield from _columns(case.story, width) if case.story else _bare_moves(case)
    if isinstance(case, GraphCase):
        yield from _aftermath(case)
    yield Text()
    if not case.shrunk:
        yield from _labelled("Note", "Time ran out before this case was fully shrunk.", width)
    if advice := remedy(case):
        yield from _labelled("Fix", advice, width)
    if path is not None:
        yield from _commands(case, path)


def _aftermath(case: GraphCase) -> Iterator[Text]:
    if case.ledger:
        yield Text(f"\n  Effects that ran: {len(case.ledger)}", "bold")
        yield from (Text(f"    {printable(line)}") for line in case.ledger)
    if lineage := list(drawn(case.checkpoints)) or case.lineage:
        yield Text()
        for line in lineage:
            style = "red" if line.endswith("lost") else "" if line.startswith(" ") else "bold"
            yield Text(f"  {printable(line)}", style)


def _commands(case: Case, path: Path) -> Iterator[Text]:
    command = printable(f"thawline replay {shlex.quote(str(path))}")
    yield Text.assemble((_label("Replay"), "bold"), command)
    if advice := guard_advice(case):
        yield Text.assemble((_label("Guard"), "bold"), advice)
    if guard := guard_for(case):
        yield Text(f"{_label('')}{command} --guard {guard}")


def setting(case: Case) -> str:
    parts = [
        case.name,
        counted(len(case.moves), "move"),
        f"faults: {', '.join(case.faults) or 'none'}",
    ]
    if isinstance(case, SaverCase):
        parts += [f"level: {case.gate}"] + ["async calls"] * case.use_async
        return "; ".join(
            parts + [f"worker P has {case.previous_saver}"] * bool(case.previous_saver)
        )
    target = case.target
    parts += [
        f"guard: {target.guard}",
        f"durability: {case.durability}",
        "ainvoke" if case.use_async else "invoke",
    ]
    parts += [f"saver: {target.saver}"] * (target.saver != "postgres")
    return "; ".join(parts + ["behind PgBouncer"] * case.needs.pgbouncer)


def _label(label: str) -> str:
    return f"  {label}".ljust(_LABEL_WIDTH + 1)


def _labelled(label: str, text: str, width: int) -> Iterator[Text]:
    for line in textwrap.wrap(printable(text), max(width - _LABEL_WIDTH - 1, _COLUMN_WIDTH_MIN)):
        yield Text.assemble((_label(label), "bold"), line)
        label = ""


def _bare_moves(case: Case) -> Iterator[Text]:
    return (Text(f"  {printable(repr(move))}") for move in case.moves)


def _columns(story: tuple[Line, ...], width: int) -> Iterator[Text]:
    workers = sorted({line.worker for line in story if line.worker})
    column = max((width - 2) // max(len(workers), 1) - 3, _COLUMN_WIDTH_MIN)

    def row(cells: list[Text]) -> Text:
        for cell in cells[:-1]:
            cell.pad_right(column - cell.cell_len)
        joined = Text("  ") + Text(" │ ").join(cells)
        joined.rstrip()
        return joined

    yield row([Text(printable(f"worker {worker}"), "bold") for worker in workers])
    yield Text("  " + "─┼─".join("─" * column for _ in workers))
    for line in story:
        text, style = printable(line.text), _STYLES[line.mark]
        if not line.worker:
            yield Text(f"  ··· {text} ···", style)
            continue
        for part in textwrap.wrap(text, column, subsequent_indent="  "):
            yield row([Text(part if worker == line.worker else "", style) for worker in workers])
