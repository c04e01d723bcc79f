"""Keeps a few moments of a search, however long it runs, for the plot of its progress."""

from dataclasses import replace

from thawline.fuzz.coverage.races import known_and_tried
from thawline.fuzz.events import Advanced, Finished, SearchEvent

_POINTS_MAX = 120


class ProgressPoints:
    """A reader of the events that adds those moments to the last one."""

    def __init__(self) -> None:
        self._points: list[tuple[float, int, int, int, int]] = []
        self._race_marks: set[int] = set()
        self._gap_seconds = 0.1

    def __call__(self, event: SearchEvent) -> None:
        if not isinstance(event, Advanced):
            return
        self._race_marks.update(event.race_marks)
        if not self._points or event.seconds >= self._points[-1][0] + self._gap_seconds:
            races = known_and_tried(self._race_marks)
            self._points.append((event.seconds, event.distinct_schedules, event.findings, *races))
        if len(self._points) > _POINTS_MAX:
            self._points = self._points[::2]
            self._gap_seconds = event.seconds / len(self._points)

    def added_to(self, end: Finished) -> Finished:
        if not self._points:
            return end
        earlier = [point for point in self._points if point[0] < end.seconds]
        last = end.seconds, end.distinct_schedules, len(end.findings)
        races = [(point[0], *point[3:]) for point in earlier]
        races += [(end.seconds, *end.coverage.races)] if end.coverage else []
        return replace(
            end,
            progress=(*(point[:3] for point in earlier), last),
            race_progress=tuple(races) if races and races[-1][1] else (),
        )
