"""The ledger against the model: each effect runs as often as it should, and only if it should."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from thawline.models.anomalies import Finding, Result, Unknown
from thawline.models.checks.facts import Call, Facts, node_of, shown, times
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.checks.orders import Legal
from thawline.models.checks.state import fits_call, fits_read
from thawline.models.history import (
    ActedBeforeAsking,
    Answered,
    Asked,
    Disturbed,
    EffectRan,
    TaskStarted,
)
from thawline.models.reference import Effect, Task
from thawline.models.values import canonical, matches

RERUN_AFTER_QUESTION = "LangGraph reruns a node from its top after each question"

INPUT_SERVED_TWICE = "an input that is sent again is served again"
_INDEX = re.compile(r"\[\d+\]")


@dataclass(frozen=True)
class Entry:
    index: int
    call: Call
    execution: int
    """The index at which this run of the task began."""
    effect: Effect


def ledger(facts: Facts) -> list[Entry]:
    """The effects that really happened: the receiver drops a repeat of an idempotency key."""
    entries: list[Entry] = []
    began: dict[tuple[int, Task], int] = {}
    keys: set[tuple[int, str, str]] = set()
    stalled: set[tuple[int, str]] = set()
    for index, event in enumerate(facts.history.events):
        if isinstance(event, TaskStarted):
            began[event.call, event.task] = index
        elif isinstance(event, Disturbed) and event.how == "stall":
            stalled.add((event.call, event.gate.name))
        elif isinstance(event, EffectRan):
            call = facts.calls[event.call]
            if event.key is not None:
                if (key := (call.started.thread, event.effect.name, event.key)) in keys:
                    continue
                keys.add(key)
            execution = began.get((event.call, event.effect.task), call.start)
            # One that the app gave up waiting for may still land, beside the app's own retry.
            is_retry = event.is_retry or (event.call, event.effect.name) in stalled
            execution = index if is_retry else execution
            entries.append(Entry(index, call, execution, event.effect))
    return entries


def check_no_duplicate_effect(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """A task runs an effect no more often than one undisturbed pass through it does."""
    groups: defaultdict[tuple[Task, str, str | None], list[Entry]] = defaultdict(list)
    happened = ledger(facts)
    for entry in happened:
        task, name = entry.effect.task, entry.effect.name
        groups[task, name, canonical(entry.effect.arguments)].append(entry)
    for entry in happened:
        groups[entry.effect.task, entry.effect.name, None].append(entry)
    reported: set[tuple[Task, str]] = set()
    for (task, name, arguments), entries in groups.items():
        passes = 1 + sum(task not in edit.started.kept for edit in facts.edits)
        allowed = max(Counter(entry.execution for entry in entries).values())
        if len(entries) <= allowed * passes or (task, name) in reported:
            continue
        for one in _all(facts, legal):
            count = sum(
                (effect.task, effect.name) == (task, name)
                and (arguments is None or matches(effect.arguments, entries[0].effect.arguments))
                for effect in one.outcome.effects
            )
            allowed = max(allowed, count)
        if len(entries) <= allowed * passes:
            continue
        if arguments is None and _are_siblings(entries, facts, legal):
            continue
        reported.add((task, name))
        yield from _duplicates(facts, entries, task, allowed * passes, arguments is not None)
    done = {(_family(task), name) for task, name in reported}
    moved = [each for each in happened if (_family(each.effect.task), each.effect.name) not in done]
    yield from _duplicates_under_other_indexes(facts, legal, moved)


def _family(task: Task) -> Task:
    """An index is a place in a list, and on another branch the list may have other members."""
    return Task(task.turn, _INDEX.sub("[*]", task.path))


def _duplicates_under_other_indexes(
    facts: Facts, legal: LegalOutcomes, happened: list[Entry]
) -> Iterator[Finding]:
    groups: defaultdict[tuple[Task, str, str], list[Entry]] = defaultdict(list)
    for entry in happened:
        effect = entry.effect
        groups[_family(effect.task), effect.name, canonical(effect.arguments)].append(entry)
    for (family, _, _), entries in groups.items():
        tasks = {entry.effect.task for entry in entries}
        if len(tasks) == 1 or legal.is_verbatim or legal.unknowable:
            continue
        passes = 1 + sum(not tasks <= edit.started.kept for edit in facts.edits)
        allowed = max(
            (len(_alike(one.outcome.effects, entries[0].effect)) for one in _all(facts, legal)),
            default=0,
        )
        if 0 < allowed * passes < len(entries):
            yield from _duplicates(facts, entries, family, allowed * passes, same_arguments=True)


def _are_siblings(entries: list[Entry], facts: Facts, legal: LegalOutcomes) -> bool:
    """Whether these are different members of a list, which had one index on different branches."""
    effects = [entry.effect for entry in entries]
    if _family(effects[0].task) == effects[0].task:
        return False
    if len({canonical(effect.arguments) for effect in effects}) < len(effects):
        return False
    known = [effect for one in _all(facts, legal) for effect in one.outcome.effects]
    patterns = [{canonical(each.arguments) for each in _alike(known, one)} for one in effects]
    return all(patterns) and sum(map(len, patterns)) == len(set().union(*patterns))


def _all(facts: Facts, legal: LegalOutcomes) -> Iterator[Legal]:
    """An input that comes twice is one request, so to serve it twice allows no more effects."""
    return (one for one in legal.before(len(facts.history.events)) if not one.repeats_a_turn)


def _alike(patterns: Iterable[Effect], effect: Effect) -> list[Effect]:
    family = _family(effect.task)
    return [each for each in patterns if _is(each, effect) and _family(each.task) == family]


def _duplicates(
    facts: Facts, entries: list[Entry], task: Task, allowed: int, same_arguments: bool
) -> Iterator[Finding]:
    effect = entries[0].effect
    label = describe_effect(effect) if same_arguments else effect.name
    calls = ", ".join(str(entry.call.number) for entry in entries)
    causes = [
        _why_repeated(facts, first, second)
        for first, second in pairwise(entries)
        if first.execution != second.execution
    ]
    for cause in dict.fromkeys(causes):
        yield Finding(
            "duplicate-effect",
            effect.name,
            cause,
            expected=f"{label} runs {times(allowed)} in `{task.path}`",
            observed=f"it ran {times(len(entries))}, in calls {calls}"
            + ("" if same_arguments else ", with differing arguments"),
        )


def _why_repeated(facts: Facts, first: Entry, second: Entry) -> str:
    inside = first.effect.task.path + "/"
    # Whichever call then takes up the repeated turn.
    if first.call is not second.call and any(
        call.started.is_unmarked_repeat and call.accepted and call.start < second.index
        for call in facts.calls.values()
        if call.started.turn == second.effect.task.turn
        and (call is second.call or call.start > first.index)
    ):
        return INPUT_SERVED_TWICE
    if second.call.started.pinned:
        return "a run from an earlier checkpoint repeats a task that came before it"
    if first.call is second.call:
        return "a retry within one call"
    # A question that was answered, and is asked all the same, is no part of that design.
    answered = [one.question for _, one in facts.each(Answered) if one.call == first.call.number]
    if any(
        asked.call == first.call.number
        and asked.question not in answered
        and index > first.index
        and (asked.question.task.path + "/").startswith(inside)
        for index, asked in facts.each(Asked)
    ):
        return RERUN_AFTER_QUESTION
    if not first.call.ok and not first.call.overlaps(second.call):
        return "a call that broke off is run again"
    if facts.raced_before(second.index):
        return "racing calls"
    return "a later call runs a finished task again"


def check_tools_ask_before_they_act(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """What a tool does above its `interrupt()` changes nothing the second time.

    Only lone calls count, since a change cannot be traced to one of two that overlap.
    """
    first_calls: dict[tuple[Task, int, str], Call] = {}
    for _, acted in () if facts.edits else facts.each(ActedBeforeAsking):
        call = facts.calls[acted.call]
        if not (call.ok and facts.alone(call)):
            continue
        first = first_calls.setdefault((acted.task, acted.position, acted.tool), call)
        if first is not call:
            yield Finding(
                "duplicate-effect",
                acted.tool,
                RERUN_AFTER_QUESTION,
                expected=f"{acted.tool} acts once in `{acted.task.path}`",
                observed=f"it {acted.how} before it asks, in calls {first.number}, {call.number}",
            )


def check_no_lost_effect(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Whatever a successful call or a finished thread stands for has really happened."""
    if legal.unknowable:
        yield Unknown(legal.unknowable)
        return
    if facts.history.stored is None:
        yield Unknown("the run broke off")
        return
    happened = [entry.effect for entry in ledger(facts)]
    claims = [
        (one.outcome for one in legal.before(call.end) if fits_call(one.outcome, call.ended))
        for call in facts.calls.values()
        if call.ok and call.ended and call.started.kind != "delete"
    ]
    if (read := facts.final_read) and read.finished:
        end = len(facts.history.events)
        fitting = any(fits_read(one.outcome, read) for one in legal.settled_by(end))
        # If the state is wrong too, any way of finishing has effects that must have run.
        claims.append(
            one.outcome
            for one in legal.settled_by(end)
            if (fits_read(one.outcome, read) if fitting else one.outcome.finished)
        )
    for outcomes in claims:
        missing: Effect | None = None
        for outcome in outcomes:
            if (lacking := first_missing(outcome.effects, happened)) is None:
                break
            missing = missing or lacking
        else:
            if missing is not None:
                undisturbed = all(call.ok for call in facts.calls.values() if call.accepted)
                yield Finding(
                    "lost-effect",
                    missing.name,
                    "skipped" if undisturbed else "skipped after a call broke off",
                    expected=f"{describe_effect(missing)} runs in `{missing.task.path}`",
                    observed="callers heard success, and it never ran",
                )


def first_missing(wanted: Iterable[Effect], happened: list[Effect]) -> Effect | None:
    left = list(happened)
    for effect in wanted:
        found = [one for one in left if _is(effect, one)]
        if not found:
            return effect
        left.remove(next((one for one in found if one.task == effect.task), found[0]))
    return None


def check_no_unapproved_effect(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Each effect is one that the answers accepted so far lead to."""
    if legal.unknowable:
        yield Unknown(legal.unknowable)
        return
    for entry in ledger(facts):
        if not any(
            _is(effect, entry.effect)
            for one in legal.before(entry.index)
            for effect in one.outcome.effects
        ):
            if _answers_a_stray_question(facts, legal, entry.index):
                yield Unknown("a caller answered a question that no serial order asks")
                return
            yield Finding(
                "unapproved-effect",
                entry.effect.name,
                f"no answer leads to it in {node_of(entry.effect.task)}",
                expected=f"no accepted call leads to {describe_effect(entry.effect)}",
                observed=f"{entry.call} ran it in `{entry.effect.task.path}`",
            )


def _answers_a_stray_question(facts: Facts, legal: LegalOutcomes, index: int) -> bool:
    """That the question came up is the finding. What its answer sets off was approved."""
    due = [question for one in legal.before(index) for question in one.outcome.pending]
    return any(
        not any(matches(one.payload, asked.payload) for one in due)
        for call in facts.calls.values()
        if call.accepted and call.start < index
        for asked, _ in call.started.answers
    )


def _is(pattern: Effect, effect: Effect) -> bool:
    return pattern.name == effect.name and matches(pattern.arguments, effect.arguments)


def describe_effect(effect: Effect) -> str:
    if not isinstance(effect.arguments, dict):
        return f"{effect.name}({shown(effect.arguments, 80)})"
    listed = ", ".join(f"{name}={shown(value, 60)}" for name, value in effect.arguments.items())
    return f"{effect.name}({listed})"
