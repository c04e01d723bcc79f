"""A story as a table: time runs down, each worker has a lane, and each call a track in its lane."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, count
from xml.etree.ElementTree import Element

from thawline.fuzz.cases.case import Line
from thawline.fuzz.reports.html.tags import tag

_Track = tuple[str, int]
"""A worker, and a place in its lane."""


@dataclass(frozen=True)
class _Row:
    before: dict[_Track, str]
    """The state of the call in each track that has one."""
    after: dict[_Track, str]
    track: _Track | None


def steps_of(story: Sequence[Line]) -> list[int]:
    """For each line, the number of the move that led to it."""
    begins = (line.state == "started" or line.mark in ("fault", "ending") for line in story)
    follows_ending = [False, *(line.mark == "ending" for line in story)]
    counted = (new and not merged for new, merged in zip(begins, follows_ending, strict=False))
    return [max(step, 1) for step in accumulate(map(int, counted))]


def timeline(story: Sequence[Line]) -> Element:
    rows = list(_rows(story))
    tracks = sorted({row.track for row in rows if row.track})
    lanes = {worker: [t for t in tracks if t[0] == worker] for worker, _ in tracks}
    head = tag("tr", (tag("th", worker, title=f"worker {worker}") for worker in lanes), tag("th"))
    body = [
        tag(
            f"tr.{line.mark}",
            (
                tag("td.lane", (_cell(row, track, line) for track in lane))
                for lane in lanes.values()
            ),
            tag("td.text", line.worker and tag("b", line.worker), line.text),
            data_at=step,
        )
        for line, row, step in zip(story, rows, steps_of(story), strict=True)
    ]
    return tag("table.timeline", tag("thead", head), tag("tbody", body))


def legend() -> Element:
    spans = [
        tag("span", tag(f"i.bar.{state}"), state) for state in ("running", "frozen", "blocked")
    ]
    marks = [tag("span", tag(f"i.dot.{mark}"), mark) for mark in ("effect", "fault")]
    return tag("p.legend", spans, marks)


def _cell(row: _Row, track: _Track, line: Line) -> Element:
    return tag(
        "span.track",
        tag(f"i.bar.before.{row.before[track]}") if track in row.before else None,
        tag(f"i.bar.after.{row.after[track]}") if track in row.after else None,
        tag(f"i.dot.{line.mark}.{line.state}") if track == row.track else None,
    )


def _rows(story: Sequence[Line]) -> Iterator[_Row]:
    states: dict[_Track, str] = {}
    tracks: dict[int, _Track] = {}
    for line in story:
        before = dict(states)
        track = tracks.get(line.call, (line.worker, 0)) if line.worker else None
        if line.state == "started":
            free = next(place for place in count() if (line.worker, place) not in states)
            track = tracks[line.call] = line.worker, free
        if line.state == "killed":
            states = {other: state for other, state in states.items() if other[0] != line.worker}
            tracks = {call: other for call, other in tracks.items() if other in states}
        elif line.state == "ended" and line.call in tracks:
            states.pop(tracks.pop(line.call), None)
        elif line.call in tracks:
            is_held = line.state in ("frozen", "blocked")
            states[tracks[line.call]] = line.state if is_held else "running"
        yield _Row(before, dict(states), track)
