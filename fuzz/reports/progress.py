"""Keeps a few moments of a search, however long it runs, for the plot of its progress."""

from dataclasses import replace

from thawline.fuzz.events import Advanced, Finished, SearchEvent

_POINTS_MAX = 120


class ProgressPoints:
    """A reader of the events that adds those moments to the last one."""

    def __init__(self) -> None:
        self._points: list[tuple[float, int, int]] = []
        self._gap_seconds = 0.1

    def __call__(self, event: SearchEvent) -> None:
        if not isinstance(event, Advanced):
            return
        if not self._points or event.seconds >= self._points[-1][0] + self._gap_seconds:
            self._points.append((event.seconds, event.distinct_schedules, event.findings))
        if len(self._points) > _POINTS_MAX:
            self._points = self._points[::2]
            self._gap_seconds = event.seconds / len(self._points)

    def added_to(self, end: Finished) -> Finished:
        if not self._points:
            return end
        earlier = [point for point in self._points if point[0] < end.seconds]
        last = end.seconds, end.distinct_schedules, len(end.findings)
        return replace(end, progress=(*earlier, last))
