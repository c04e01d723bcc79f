"""One case on the page: its timeline, its checkpoints, and expected beside observed."""

from collections.abc import Iterator
from pathlib import Path
from shlex import quote
from xml.etree.ElementTree import Element

from thawline.fuzz.cases.case import Case, GraphCase
from thawline.fuzz.reports.advice import (
    guard_advice,
    guard_for,
    meaning,
    remedy,
    what_passing_means,
)
from thawline.fuzz.reports.failure import setting
from thawline.fuzz.reports.html.tags import Content, definitions, tag
from thawline.fuzz.reports.html.timeline import legend, steps_of, timeline
from thawline.fuzz.reports.html.tree import tree
from thawline.fuzz.words import counted
from thawline.models.graph.describe import describe
from thawline.models.graph.program_json import from_json


def case_section(case: Case, path: Path, badge: str, is_open: bool) -> Element:
    finding = case.finding
    last = max(steps_of(case.story), default=1)
    title = tag(
        "summary",
        tag(f"span.badge.{badge}", badge),
        tag("strong", finding.anomaly if finding else "no anomaly"),
        tag("span.what", f"{finding.subject}: {finding.cause}" if finding else str(path)),
        tag("small", "; ".join([counted(len(case.moves), "move"), *case.faults])),
    )
    stepper = tag(
        "div.stepper",
        tag("button.back", "Back", type="button"),
        tag("input", type="range", min=0, max=last, value=last, aria_label="Move"),
        tag("button.next", "Next", type="button"),
        tag("output"),
    )
    moves = timeline(case.story) if case.story else _lines(map(repr, case.moves))
    panels = tag(
        "div.panels",
        tag("section.story", tag("h4", "Timeline, a lane per worker"), moves, legend()),
        tag(
            "div.side",
            tag("section", tag("h4", "Checkpoints"), tree(case))
            if isinstance(case, GraphCase)
            else None,
            _comparison(case, last),
        ),
    )
    lead = tag("p", meaning(case)) if meaning(case) else None
    body = tag("div.body", lead, stepper, panels, definitions(_facts(case, path)))
    return tag("details.case", title, body, open="" if is_open else None)


def _comparison(case: Case, last: int) -> Element:
    finding = case.finding
    effects = [
        tag("li", line.text, data_at=step)
        for line, step in zip(case.story, steps_of(case.story), strict=True)
        if line.mark == "effect"
    ]
    expected = finding.expected if finding else what_passing_means(case)
    return tag(
        "div.comparison",
        tag("section.expected", tag("h4", "Expected"), tag("p", expected)),
        tag(
            "section.observed",
            tag("h4", "Observed"),
            tag(
                "p.wrong" if finding else "p", finding.observed if finding else "none", data_at=last
            ),
            tag("p.so-far"),
            tag("ul", effects),
        ),
    )


def _facts(case: Case, path: Path) -> Iterator[tuple[str, Content]]:
    yield "Setting", setting(case)
    if case.note:
        yield "Note", case.note
    if not case.shrunk:
        yield "Note", "Time ran out before this case was fully shrunk."
    if isinstance(case, GraphCase) and case.program is not None:
        yield "Program", _lines(iter(describe(from_json(case.program))))
    if advice := remedy(case):
        yield "Fix", advice
    command = f"thawline replay {quote(str(path))}"
    yield "Replay", tag("code", command)
    if guard := guard_for(case):
        yield "Guard", (f"{guard_advice(case)} ", tag("code", f"{command} --guard {guard}"))


def _lines(lines: Iterator[str]) -> Element:
    return tag("div.lines", (tag("div", line) for line in lines))
