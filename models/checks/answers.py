"""Each answer reaches the question that it was given for, and only that one."""

from collections import Counter
from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result
from thawline.models.checks.facts import Call, Facts, node_of, shown
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.history import Answered, Loaded, TaskStarted
from thawline.models.reference import Question, Task
from thawline.models.values import Json, canonical, matches


def check_answers_reach_their_questions(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Questions are compared by task and payload: parallel tools trade positions."""
    used: dict[tuple[int, Task], Counter[str]] = {}
    reported: list[tuple[Question, Json]] = []
    for index, event in enumerate(facts.history.events):
        if isinstance(event, TaskStarted):
            used[event.call, event.task] = Counter()
        if not isinstance(event, Answered):
            continue
        call, question = facts.calls[event.call], event.question
        given = [
            (giver, asked, answer)
            for giver in facts.calls.values()
            if giver.accepted and giver.start < index
            for asked, answer in giver.started.answers
        ]
        own = [answer for asked, answer in call.started.answers if asked == question]
        if call.started.pinned and own and not _delivers(own[0], event.value):
            yield _finding(event, call, "an earlier answer wins at an old checkpoint", own[0])
            continue
        positions = {
            asked.position
            for _, asked, answer in given
            if _delivers(answer, event.value) and _same(asked, question, legal, index)
        }
        uses = used.setdefault((event.call, question.task), Counter())
        uses[canonical([question.payload, event.value])] += 1
        if uses[canonical([question.payload, event.value])] <= len(positions):
            continue
        if (question, event.value) in reported:  # Each rerun of the node gets it again.
            continue
        reported.append((question, event.value))
        meant = [(giver, asked) for giver, asked, answer in given if _delivers(answer, event.value)]
        stored = [pair for pair in meant if _left_bare_answer(facts, pair[0], call)]
        giver, asked = (stored or meant)[-1] if meant else (call, question)
        yield Finding(
            "misrouted-answer",
            node_of(question.task),
            _why_misrouted(facts, call, giver, asked, question) if meant else "nobody gave it",
            expected=f"{shown(event.value)} answers only {shown(asked.payload)}, once"
            if meant
            else f"{shown(question.payload)} gets an answer that a caller gave",
            observed=f"in {call}, {shown(question.payload)} received {shown(event.value)}",
        )


def _left_bare_answer(facts: Facts, giver: Call, call: Call) -> bool:
    """A bare answer stays with the root checkpoint, until another bare answer replaces it."""
    loads = {event.call: event.checkpoint for _, event in facts.each(Loaded)}
    at_the_same_checkpoint = loads.get(giver.number) == loads.get(call.number)
    return at_the_same_checkpoint and call.started.by_id and not giver.started.by_id


def _finding(event: Answered, call: Call, cause: str, wanted: Json) -> Finding:
    payload = shown(event.question.payload)
    return Finding(
        "misrouted-answer",
        node_of(event.question.task),
        cause,
        expected=f"{payload} receives {shown(wanted)}",
        observed=f"in {call} it received {shown(event.value)}",
    )


def _delivers(answer: Json, received: Json) -> bool:
    """A response schema may fill in defaults."""
    if isinstance(answer, dict) and isinstance(received, dict):
        return all(key in received and _delivers(v, received[key]) for key, v in answer.items())
    return bool(answer == received)


def _same(seen: Question, asked: Question, legal: LegalOutcomes, index: int) -> bool:
    if seen.task != asked.task:
        # An edit may renumber the visits.
        return bool(legal.is_verbatim or legal.unknowable) and (
            node_of(seen.task),
            seen.payload,
        ) == (
            node_of(asked.task),
            asked.payload,
        )
    if seen.payload == asked.payload:
        return True
    # A payload may hold a random part, which is drawn afresh when the node reruns.
    return seen.position == asked.position and any(
        question.task == asked.task
        and matches(question.payload, seen.payload)
        and matches(question.payload, asked.payload)
        for one in legal.before(index)
        for question in one.outcome.pending
    )


def _why_misrouted(facts: Facts, call: Call, giver: Call, meant: Question, got: Question) -> str:
    if not facts.alone(giver) or not facts.alone(call):
        return "a racing resume lands on another question"
    earlier = [c for c in facts.calls.values() if c.start < giver.start and c.accepted]
    if any(asked == meant for other in earlier for asked, _ in other.started.answers):
        return "a repeated resume lands on another question"
    if giver is not call and not giver.started.by_id:
        return "a stored bare answer is used again"
    if meant.task != got.task:
        return "it goes to another task's question"
    return "the node's questions shift between its runs"


def check_answers_are_kept(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """An answer that a successful call delivered is the one that the node gets from then on."""
    if facts.edits or facts.buried:
        return
    delivered: list[tuple[Call, Answered]] = []
    for index, event in facts.each(Answered):
        call = facts.calls[event.call]
        delivers = call.ok and (event.question, event.value) in call.started.answers
        for earlier, first in delivered:
            changed = first.question == event.question and first.value != event.value
            # Of two racing answers that both succeed one is lost, whichever call ends first.
            if changed and (delivers or earlier.end < index) and facts.raced_before(index):
                yield Finding(
                    "lost-write",
                    "put_writes",
                    "a racing answer overwrites an accepted one",
                    expected=f"{shown(first.question.payload)} keeps {shown(first.value)},"
                    f" which {earlier} gave with success",
                    observed=f"in {call} it received {shown(event.value)}",
                )
        if delivers:
            delivered.append((call, event))
