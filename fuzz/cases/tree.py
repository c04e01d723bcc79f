"""The checkpoints of a history, as data that a report can draw beside the story."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Sequence

from thawline.fuzz.cases.case import Stored
from thawline.fuzz.cases.story import told
from thawline.models.checks.facts import Facts, key_of
from thawline.models.checks.lineage import in_subgraph, lineage
from thawline.models.history import History, Saving


def checkpoints(history: History, moves_given: int) -> tuple[Stored, ...]:
    facts = Facts(history.of_thread(0))
    line_events = [index for index, _ in told(history, moves_given)]
    saved_at = {key_of(event.checkpoint): at for at, event in reversed(list(facts.each(Saving)))}
    lost = {key_of(checkpoint) for _, checkpoint in facts.buried}
    tip = "", facts.final_read.checkpoint if facts.final_read else None
    ordered = sorted(lineage(facts), key=lambda checkpoint: checkpoint.id)
    numbers = {key_of(checkpoint): number for number, checkpoint in enumerate(ordered, start=1)}
    return tuple(
        Stored(
            number=numbers[key],
            parent=numbers.get((checkpoint.namespace, checkpoint.parent or "")),
            step=checkpoint.step,
            by=str(facts.writers.get(key, "")),
            line=max(bisect_right(line_events, saved_at.get(key, 0)) - 1, 0),
            subgraph=in_subgraph(checkpoint.namespace).removeprefix(" in "),
            fate="tip" if key == tip else "lost" if key in lost else "",
        )
        for key, checkpoint in zip(map(key_of, ordered), ordered, strict=True)
    )


def drawn(stored: Sequence[Stored]) -> Iterator[str]:
    """Each tree that forked or lost a checkpoint, as lines of text."""
    children: defaultdict[int | None, list[Stored]] = defaultdict(list)
    for checkpoint in stored:
        children[checkpoint.parent].append(checkpoint)

    def label(one: Stored) -> str:
        return (
            f"step {one.step}"
            + f", by {one.by}" * bool(one.by)
            + f"  <- {one.fate}" * bool(one.fate)
        )

    def draw(below: list[Stored], indent: str) -> Iterator[str]:
        # Each list of children is taken once, so that an edited file with a cycle still ends.
        while len(below) == 1:
            yield indent + label(below[0])
            below = children.pop(below[0].number, [])
        for one in below:
            is_last = one is below[-1]
            yield indent + ("└─ " if is_last else "├─ ") + label(one)
            yield from draw(children.pop(one.number, []), indent + ("   " if is_last else "│  "))

    roots = sorted(children.pop(None, []), key=lambda root: root.subgraph)
    # Each run of a subgraph has a tree of its own.
    trees = [[root for root in roots if not root.subgraph], *([r] for r in roots if r.subgraph)]
    for tree in trees:
        lines = list(draw(tree, "  "))
        if any("└─" in line or line.endswith("<- lost") for line in lines):
            yield "Checkpoints" + f" in {tree[0].subgraph}" * bool(tree[0].subgraph)
            yield from lines
