"""The checkpoints of a history, as data that a report can draw beside the story."""

from bisect import bisect_right

from thawline.fuzz.cases.case import Stored
from thawline.fuzz.cases.story import told
from thawline.models.checks.facts import Facts, key_of
from thawline.models.checks.lineage import in_subgraph, lineage
from thawline.models.history import History, Saving


def checkpoints(history: History, moves_given: int) -> tuple[Stored, ...]:
    facts = Facts(history)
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
