"""A task's update is applied, and its route is taken. These checks need no reference."""

from collections import defaultdict
from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result
from thawline.models.checks.facts import Facts, node_of
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.history import HandedUp, Saving, TaskEnded, TaskStarted, WritesSaved
from thawline.models.reference import Task

HANDOFF_DROPPED = "of two commands to the parent graph, one is dropped"
ROUTE_DROPPED = "the route that a task chose is dropped"


def check_saved_updates_apply(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """The next checkpoint changes each key that a saved task wrote. New input drops them all."""
    for saves in _saves_by_task(facts).values():
        (index, saved), *others = saves
        for _, child in () if others else facts.each(Saving):
            writer, at = facts.calls[child.call], child.checkpoint
            knew_of_it = child.call == saved.call or writer.start > index
            follows = (at.namespace, at.parent) == ("", saved.checkpoint) and knew_of_it
            if not (follows and child.source in ("loop", "update")) or writer.started.pinned:
                continue
            if lost := sorted({*saved.keys} - {held.channel for held in child.changed}):
                yield Finding(
                    "state-mismatch",
                    node_of(saved.task),
                    "its saved update is dropped" + " by update_state" * (child.source == "update"),
                    expected=f"what `{saved.task.path}` wrote to `{lost[0]}` is applied",
                    observed=f"the next checkpoint, from {writer}, leaves that key as it was",
                )


def check_handoffs_apply(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Where several commands go up at once, the one that arrives has the parts of them all."""
    handed = list(facts.each(HandedUp))
    for index, arrived in handed:
        starts = (at for at, one in facts.each(TaskStarted) if at < index and _same(one, arrived))
        began = max(starts, default=index)
        below = [one for at, one in handed if began < at < index and _is_below(one, arrived)]
        dropped = [one for one in below if not {*one.parts} <= {*arrived.parts}]
        if dropped and any(one.parts == arrived.parts for one in below):
            source = dropped[0].tool or dropped[0].task.path
            keys = sorted(key for key, _ in {*dropped[0].parts} - {*arrived.parts})
            yield Finding(
                "state-mismatch",
                node_of(arrived.task),
                HANDOFF_DROPPED,
                expected=f"the parent graph gets `{keys[0]}` from `{source}`",
                observed="it got only the command of a parallel task",
            )
            return


def _same(started: TaskStarted, handed: HandedUp) -> bool:
    return (started.call, started.task) == (handed.call, handed.task)


def _is_below(one: HandedUp, arrived: HandedUp) -> bool:
    parent = one.task.path if one.tool else one.task.path.rpartition("/")[0]
    return one.call == arrived.call and parent == arrived.task.path and not arrived.tool


def check_routes_are_taken(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """In a finished thread. `update_state` asks routers anew, but a `goto` has no one to ask."""
    read = facts.final_read
    if not (read and read.finished) or facts.buried:
        return
    gotos = {one.task: one.goto for _, one in facts.each(TaskEnded) if not one.error}
    for task, saves in _saves_by_task(facts).items():
        index, saved = saves[-1]
        later = [call for call in facts.calls.values() if call.accepted and call.end > index]
        kinds = {call.started.kind for call in later if call.number != saved.call}
        if kinds & {"invoke", "delete"} or any(call.started.pinned for call in later):
            continue
        is_updated = any(edit.started.kind == "update" for edit in facts.edits)
        # An update drops a task that waits at a question, as it does one that has not begun.
        ended = [one.task for _, one in facts.each(TaskEnded) if one.error != "GraphInterrupt"]
        tasks = ended if is_updated else [one.task for _, one in facts.each(TaskStarted)]
        ran = {node_of(one) for one in tasks if one.turn == task.turn}
        owed = [node for node in saved.routes if not is_updated or node in gotos.get(task, ())]
        is_contested = len({one.routes for _, one in saves}) > 1
        if (lost := [node for node in owed if node not in ran]) and not is_contested:
            yield Finding(
                "lost-effect",
                lost[0],
                ROUTE_DROPPED + " by update_state" * is_updated,
                expected=f"`{lost[0]}` runs, since `{task.path}` chose it and was saved",
                observed="the thread finished without it",
            )


def _saves_by_task(facts: Facts) -> dict[Task, list[tuple[int, WritesSaved]]]:
    saves: defaultdict[Task, list[tuple[int, WritesSaved]]] = defaultdict(list)
    for index, saved in facts.each(WritesSaved):
        saves[saved.task].append((index, saved))
    return saves
