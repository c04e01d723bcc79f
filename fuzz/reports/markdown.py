"""The `--markdown` report, for `GITHUB_STEP_SUMMARY`."""

import re
from collections.abc import Iterator, Sequence

from thawline.fuzz.events import Found
from thawline.fuzz.reports.failure import printable, report
from thawline.fuzz.reports.summary import Summary

# GitHub drops a summary of more than 1 MiB.
_ROWS_MAX = 100
_CELL_LENGTH_MAX = 300
_STORIES_MAX = 10
_STORY_LENGTH_MAX = 10_000
_MARKUP = re.compile(r"[\\`*_\[\]<>&|~#!$@]|:(?=\S)|(?<=www)\.")


def as_markdown(summary: Summary) -> str:
    return "\n\n".join(_blocks(summary)) + "\n"


def _blocks(summary: Summary) -> Iterator[str]:
    yield f"## thawline: {summary.end.verdict.upper()}"
    yield f"**{_text(summary.headline)}.** {summary.effort}."
    for title, known in (("New", False), ("Known", True)):
        rows = [_row(found) for found in summary.findings(known)]
        yield from _table(title, ("Anomaly", "Of", "Cause", "Moves", "Faults", "Case"), rows)
    yield from _table("Gone", ("Anomaly", "Of", "Cause"), summary.end.gone)
    replays = [(str(one.path), one.result, one.match) for one in summary.other_replays]
    yield from _table("Other cases", ("Case", "Result", "Match"), replays)
    yield from _table("Notes", ("Note",), [(notice,) for notice in summary.notices])
    yield from _table("Setting and coverage", ("", ""), [*summary.setting, *summary.coverage])
    told = [found for found in summary.findings(known=False) if not found.consequence_of]
    for found in told[:_STORIES_MAX]:
        story = report(found.case, found.path).plain[:_STORY_LENGTH_MAX]
        fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", story))])
        yield f"<details><summary>The story of a {found.signature.anomaly}</summary>"
        yield f"{fence}text\n{story}\n{fence}"
        yield "</details>"


def _row(found: Found) -> tuple[str, ...]:
    case = found.case
    return *found.signature, str(len(case.moves)), ", ".join(case.faults) or "none", str(found.path)


def _table(title: str, heads: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        lines = [heads, ["---"] * len(heads), *rows[:_ROWS_MAX]]
        yield f"### {title}"
        yield "\n".join(f"| {' | '.join(map(_text, line))} |" for line in lines)
    if len(rows) > _ROWS_MAX:
        yield f"And {len(rows) - _ROWS_MAX} more."


def _text(text: str) -> str:
    short = text if len(text) <= _CELL_LENGTH_MAX else text[:_CELL_LENGTH_MAX] + "…"
    return _MARKUP.sub(r"\\\g<0>", printable(short))
