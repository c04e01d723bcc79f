"""Two counts over time, such as distinct schedules and findings."""

import math
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from thawline.fuzz.reports.html.tags import tag
from thawline.fuzz.reports.summary import duration

_LEFT, _RIGHT, _TOP, _BOTTOM = 56, 490, 30, 170


def plot(
    points: Sequence[tuple[float, int, int]], left: str, right: str, one_scale: bool = False
) -> Element:
    """`left` and `right` name the counts. Each has its own axis, unless they share `one_scale`."""
    seconds_max = max(point[0] for point in points) or 1
    left_max = _round_up(max(point[1] for point in points))
    right_max = left_max if one_scale else _round_up(max(point[2] for point in points))

    def x(seconds: float) -> str:
        return f"{_LEFT + (_RIGHT - _LEFT) * seconds / seconds_max:.1f}"

    def y(share: float) -> str:
        return f"{_BOTTOM - (_BOTTOM - _TOP) * share:.1f}"

    def label(kind: str, text: str, x: object, y: object, anchor: str) -> Element:
        return tag(f"text.{kind}", text, x=x, y=y, text_anchor=anchor)

    origin = f"M{_LEFT} {_BOTTOM}"
    line = "".join(f"L{x(at)} {y(count / left_max)}" for at, count, _ in points)
    stairs = "".join(f"H{x(at)}V{y(count / right_max)}" for at, _, count in points)
    axes = [
        (
            tag("path.grid", d=f"M{_LEFT} {y(share)}H{_RIGHT}"),
            label("left", f"{left_max * share:,.0f}", _LEFT - 8, y(share), "end"),
            label("right", f"{right_max * share:,.0f}", _RIGHT + 8, y(share), "start"),
            label("", duration(seconds_max * share), x(seconds_max * share), 188, "middle"),
        )
        for share in (0, 0.5, 1)
    ]
    return tag(
        "svg.plot.one-scale" if one_scale else "svg.plot",
        axes,
        label("left", left, _LEFT, 12, "start"),
        label("right", right, _RIGHT, 12, "end"),
        tag("path.left", d=origin + line),
        tag("path.right", d=origin + stairs),
        viewBox="0 0 530 200",
        role="img",
        aria_label=f"{left.capitalize()} and {right} over time",
    )


def _round_up(number: int) -> int:
    """To a round number whose half is whole."""
    unit: int = 2 * 10 ** max(len(str(number)) - 2, 0)
    return max(math.ceil(number / unit), 1) * unit
