"""The checkpoints as a tree. The script moves the tip and marks what is lost, move by move."""

from collections import defaultdict
from collections.abc import Iterator
from xml.etree.ElementTree import Element

from thawline.fuzz.cases.case import GraphCase, Stored
from thawline.fuzz.reports.html.tags import tag
from thawline.fuzz.reports.html.timeline import steps_of


def tree(case: GraphCase) -> Element:
    if not case.checkpoints:
        return tag("div.lines", (tag("div", line) for line in case.lineage or ["None recorded."]))
    steps = steps_of(case.story) or [1]
    numbers = {checkpoint.number for checkpoint in case.checkpoints}
    children: defaultdict[tuple[str, int | None], list[Stored]] = defaultdict(list)
    for checkpoint in case.checkpoints:
        parent = checkpoint.parent if checkpoint.parent in numbers else None
        children[checkpoint.subgraph, parent].append(checkpoint)

    def node(checkpoint: Stored) -> Element:
        return tag(
            f"li.checkpoint.{checkpoint.fate}",
            f"step {checkpoint.step}",
            tag("small", checkpoint.by),
            tag("em", checkpoint.fate),
            data_at=steps[min(max(checkpoint.line, 0), len(steps) - 1)],
            data_number=None if checkpoint.subgraph else checkpoint.number,
            data_parent=checkpoint.parent,
            data_fate=checkpoint.fate,
        )

    def chain(below: list[Stored]) -> Iterator[Element]:
        # Each list of children is taken once, so that an edited file with a cycle still ends.
        while len(below) == 1:
            yield node(below[0])
            below = children.pop((below[0].subgraph, below[0].number), [])
        if below:
            yield tag("li.fork", (tag("ol", chain([first])) for first in below))

    parts = []
    for subgraph in sorted({checkpoint.subgraph for checkpoint in case.checkpoints}):
        roots = children.pop((subgraph, None), [])
        parts += [tag("h5", f"In {subgraph}") if subgraph else None, tag("ol", chain(roots))]
    return tag("div.tree", parts)
