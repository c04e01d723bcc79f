"""The checkpoints that the database holds: one unbroken line that ends at the tip."""

import re
from collections import defaultdict
from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result, Unknown
from thawline.models.checks.facts import Call, Facts, key_of, shown
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.history import Checkpoint, Read, Saved, Saving
from thawline.models.values import Json

_BROKE_OFF = Unknown("the run broke off")


def lineage(facts: Facts) -> list[Checkpoint]:
    if facts.history.keeps_lineage:
        return list(facts.history.stored or ())
    return list({key_of(e.checkpoint): e.checkpoint for _, e in facts.each(Saved)}.values())


def check_no_fork(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """No checkpoint has two children, unless an edit asked for the second."""
    if facts.history.stored is None:
        yield _BROKE_OFF
        return
    children: defaultdict[tuple[str, str | None], list[Call]] = defaultdict(list)
    steps = {key_of(checkpoint): checkpoint.step for checkpoint in lineage(facts)}
    for checkpoint in lineage(facts):
        writer = facts.writers.get(key_of(checkpoint))
        if writer and not _asked_to_branch(facts, writer):
            children[checkpoint.namespace, checkpoint.parent].append(writer)
    for (namespace, parent), writers in children.items():
        if len(writers) < 2:
            continue
        step = steps.get((namespace, parent or ""))
        where = "the empty thread" if parent is None else f"the checkpoint of step {step}"
        raced = facts.raced_before(max(writer.end for writer in writers))
        yield Finding(
            "forked-lineage",
            "put" + in_subgraph(namespace),
            "racing calls" if raced else "a call starts from a checkpoint that is not the last",
            expected=f"{where}{in_subgraph(namespace)} has one child",
            observed=f"it has {len(writers)}, from {' and '.join(map(str, writers))}",
        )


def _asked_to_branch(facts: Facts, writer: Call) -> bool:
    """A run from an earlier checkpoint branches; if it breaks off, its successor does."""
    return any(
        edit is writer or (not edit.ok and edit.start < writer.start)
        for edit in facts.edits
        if edit.started.pinned
    ) or (
        not facts.history.keeps_lineage
        and any(edit.started.kind == "delete" for edit in facts.edits)
    )


def check_no_lost_write(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Each checkpoint that `put` acknowledged is stored, and the tip descends from it."""
    if facts.history.stored is None:
        yield _BROKE_OFF
        return
    stored = set(map(key_of, lineage(facts)))
    for call, checkpoint in facts.acknowledged:
        if key_of(checkpoint) not in stored:
            yield Finding(
                "lost-write",
                "put",
                "it is acknowledged and not stored",
                expected=f"the checkpoint of step {checkpoint.step} from {call} is stored",
                observed="the database does not hold it",
            )
            return
    if facts.buried:
        call = facts.buried[-1][0]
        steps = ", ".join(str(checkpoint.step) for by, checkpoint in facts.buried if by is call)
        tip = facts.final_read and facts.writers.get(("", facts.final_read.checkpoint or ""))
        yield Finding(
            "lost-write",
            "put",
            "racing calls" if facts.raced_before(call.end) else "a later read does not see it",
            expected=f"the thread keeps what {call} saved"
            + (", and reported as a success" if call.ok else ""),
            observed=f"its checkpoints (step {steps}) cannot be reached from the tip"
            + (f", which is from {tip}" if tip else ""),
        )


def check_lineage_is_whole(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Each stored checkpoint has its parent and its values, and reads the same every time."""
    yield from _check_past_stays(facts)
    if facts.history.stored is None:
        yield _BROKE_OFF
        return
    deleted = any(edit.started.kind == "delete" for edit in facts.edits)
    after = " after delete_thread" if deleted else ""
    written = {key_of(event.checkpoint): event.checkpoint for _, event in facts.each(Saving)}
    stored = set(map(key_of, lineage(facts)))
    for checkpoint in facts.history.stored:
        name = f"the checkpoint of step {checkpoint.step}{in_subgraph(checkpoint.namespace)}"
        if checkpoint.parent and (checkpoint.namespace, checkpoint.parent) not in stored:
            yield Finding(
                "broken-lineage",
                "put",
                f"a parent is missing{after}",
                expected=f"{name} has a stored parent",
                observed="its parent is not in the database",
            )
        elif missing := written.get(key_of(checkpoint), checkpoint).channels - checkpoint.channels:
            yield Finding(
                "broken-lineage",
                "put",
                f"a channel value is missing{after}",
                expected=f"{name} holds {', '.join(sorted(missing))}",
                observed="no value is stored",
            )


def _check_past_stays(facts: Facts) -> Iterator[Finding]:
    first_read: dict[str, Json] = {}
    for _, read in facts.each(Read):
        for checkpoint, values in read.past.items():
            if first_read.setdefault(checkpoint, values) != values:
                yield Finding(
                    "broken-lineage",
                    "get_state_history",
                    "a checkpoint changed after it was written",
                    expected=f"it still reads {shown(first_read[checkpoint])}",
                    observed=f"it now reads {shown(values)}",
                )
                return


def in_subgraph(namespace: str) -> str:
    path = re.sub(r":[^|]*", "", namespace).replace("|", "/")
    return f" in {path}" if path else ""
