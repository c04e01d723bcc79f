"""What undisturbed runs of a graph show, as an outcome to judge disturbed runs by."""

from collections import Counter
from dataclasses import replace
from itertools import zip_longest

from thawline.models.checks.effects import ledger
from thawline.models.checks.facts import Facts, shown
from thawline.models.checks.store import contents
from thawline.models.history import CallEnded, History, TaskStarted
from thawline.models.reference import Effect, Outcome, Task
from thawline.models.values import ANY, Json


class RunsDiffer(Exception):
    """Two undisturbed runs differ in what they do, and not merely in a value."""


def outcome_of(history: History) -> Outcome:
    """Of a run whose last call on the first thread ended, and whose thread was then read."""
    facts = Facts(history.of_thread(0))
    last, read = facts.calls[max(facts.calls)].ended, facts.final_read
    assert last is not None and read is not None
    error = last.error or None if last.status in ("error", "unknown") else None
    outcome = Outcome(
        returned=last.value,
        values=read.values,
        pending=() if error else read.pending,
        finished=read.finished,
        effects=effects_of_one_pass(facts),
        executions=Counter(event.task for _, event in facts.each(TaskStarted)),
        error=error,
        store=contents(history.events),
        faults_met=len(facts.handleable),
    )
    if not history.has_other_thread:
        return outcome
    other = Facts(history.of_thread(1))
    errors = (one.error for _, one in other.each(CallEnded) if one.status == "error")
    return replace(
        outcome, other_effects=effects_of_one_pass(other), other_error=next(errors, None)
    )


def effects_of_one_pass(facts: Facts) -> tuple[Effect, ...]:
    """A node that reruns repeats its effects. That is to be found, so it must not be expected."""
    passes: dict[tuple[Task, str], dict[int, list[Effect]]] = {}
    for entry in ledger(facts):
        by_execution = passes.setdefault((entry.effect.task, entry.effect.name), {})
        by_execution.setdefault(entry.execution, []).append(entry.effect)
    kept: list[Effect] = []
    for _, by_execution in sorted(passes.items()):
        so_far: list[Effect] = []
        for effects in by_execution.values():
            # A rerun may skip what it did before. It then adds only what is new.
            unmatched = list(so_far)
            for effect in effects:
                if effect in unmatched:
                    unmatched.remove(effect)
                else:
                    so_far.append(effect)
        kept += so_far
    return tuple(kept)


def generalise(one: Outcome, other: Outcome) -> Outcome:
    """Leave open whatever value differs. Raises `RunsDiffer` if the runs took different ways."""
    for what, ours, theirs in (
        ("runs", sorted(one.executions), sorted(other.executions)),
        ("asks in", [q.task for q in one.pending], [q.task for q in other.pending]),
    ):
        for task, rival in zip_longest(ours, theirs):
            if task != rival:
                names = [f"`{t.path}`" if t else "nothing more" for t in (task, rival)]
                raise RunsDiffer(f"one run {what} {names[0]} where another {what} {names[1]}")
    for mine, theirs_ in zip_longest(
        one.effects + one.other_effects, other.effects + other.other_effects
    ):
        if not mine or not theirs_ or (mine.task, mine.name) != (theirs_.task, theirs_.name):
            odd = mine or theirs_
            raise RunsDiffer(f"only some runs have the effect {odd.name} in `{odd.task.path}`")
    if (one.error, one.finished) != (other.error, other.finished):
        raise RunsDiffer(f"one run ends with {shown(one.error)}, another with {shown(other.error)}")
    return replace(
        one,
        returned=_common(one.returned, other.returned),
        values=_common(one.values, other.values),
        pending=tuple(
            replace(ours, payload=_common(ours.payload, theirs.payload))
            for ours, theirs in zip(one.pending, other.pending, strict=True)
        ),
        effects=_common_effects(one.effects, other.effects),
        other_effects=_common_effects(one.other_effects, other.other_effects),
        store=_common(one.store, other.store),
    )


def _common_effects(one: tuple[Effect, ...], other: tuple[Effect, ...]) -> tuple[Effect, ...]:
    return tuple(
        replace(ours, arguments=_common(ours.arguments, theirs.arguments))
        for ours, theirs in zip(one, other, strict=False)
    )


def _common(one: Json, other: Json) -> Json:
    if isinstance(one, dict) and isinstance(other, dict) and one.keys() == other.keys():
        return {key: _common(part, other[key]) for key, part in one.items()}
    if isinstance(one, list) and isinstance(other, list) and len(one) == len(other):
        return list(map(_common, one, other))
    return one if one == other else ANY
