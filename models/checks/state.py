"""What callers get back and what they read, against the outcomes that the model allows."""

from collections.abc import Iterable, Iterator
from itertools import takewhile

from thawline.models.anomalies import INVARIANT_BROKEN, Finding, Result, Unknown
from thawline.models.checks.facts import Call, Facts, node_of, shown
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.checks.orders import Legal
from thawline.models.history import UNSEEN, CallEnded, Read, Violated
from thawline.models.reference import Outcome, Question
from thawline.models.values import Json, canonical, matches


def fits_call(outcome: Outcome, ended: CallEnded) -> bool:
    return (
        outcome.error is None
        and ended.value != UNSEEN
        and (outcome.returned == UNSEEN or matches(outcome.returned, ended.value))
        and _same_questions(outcome.pending, ended.pending)
    )


def fits_read(outcome: Outcome, read: Read) -> bool:
    return (
        outcome.finished == read.finished
        and matches(outcome.values, read.values)
        and _same_questions(outcome.pending, read.pending)
    )


def _same_questions(patterns: tuple[Question, ...], questions: tuple[Question, ...]) -> bool:
    return len(patterns) == len(questions) and all(
        any(matches(pattern.payload, question.payload) for question in questions)
        for pattern in patterns
    )


def check_results_and_reads(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """The first result or read that is wrong; what follows it is wrong as a consequence."""
    for _, read in facts.each(Read):
        if read.pending and not read.next:
            yield Finding(
                "state-mismatch",
                node_of(read.pending[0].task),
                "a question is pending and `next` is empty",
                expected=f"get_state().next names `{node_of(read.pending[0].task)}`",
                observed=f"it is empty, while {shown(read.pending[0].payload)} is pending",
            )
            break
    if legal.unknowable:
        yield Unknown(legal.unknowable)
        return
    latest: Call | None = None
    for index, event in enumerate(facts.history.events):
        finding = None
        if isinstance(event, CallEnded):
            latest = facts.calls[event.call]
            finding = _check_result(facts, legal, latest, event)
        elif isinstance(event, Read) and latest and event.checkpoint is not None:
            finding = _check_read(facts, legal, index, event, latest)
        if finding:
            yield finding
            return


def _check_result(
    facts: Facts, legal: LegalOutcomes, call: Call, ended: CallEnded
) -> Finding | None:
    # A resume that finds no thread has nothing to return.
    found_nothing = facts.last_checkpoints.get(call.number, "") is None
    has_no_result = call.started.kind in ("update", "delete") or ended.value == UNSEEN
    if not call.ok or has_no_result or found_nothing:
        return None
    if any(fits_call(one.outcome, ended) for one in legal.settled_by(call.end, call.start)):
        return None
    # An order that ends with an edit has no result to show as the expected one.
    settled = legal.settled_by(call.end, call.start)
    nearest = _furthest(
        one for one in settled if one.outcome.returned is not None or not facts.edits
    )
    how = _circumstances(facts, call.end)
    if nearest and not how:
        how = _difference(nearest.returned, nearest.pending, ended.value, ended.pending)
    due, got = where_they_differ(nearest and nearest.returned, ended.value)
    return Finding(
        "state-mismatch",
        call.started.kind,
        f"a wrong result{how}",
        expected=_state(due, nearest.pending) if nearest else "no such result",
        observed=f"{call} returned {_state(got, ended.pending)}",
    )


def _check_read(
    facts: Facts, legal: LegalOutcomes, index: int, read: Read, latest: Call
) -> Finding | None:
    at_rest = latest.ok and facts.alone(latest) and not facts.buried and not facts.edits
    if not (read.finished or at_rest):
        return None
    writer = facts.writers.get(("", read.checkpoint or ""))
    # The call that finished the thread saw the very state that is now read.
    finished_by_it = writer and facts.last_checkpoints[writer.number] == read.checkpoint
    # In an undisturbed run the model knows the one right state, and says more below.
    suspect = read.finished and finished_by_it and _circumstances(facts, index)
    if suspect and writer and writer.ok and writer.ended:
        ended = writer.ended
        told = [one for one in legal.before(index) if fits_call(one.outcome, ended)]
        if told and not any(fits_read(one.outcome, read) for one in told):
            return Finding(
                "state-mismatch",
                "get_state",
                f"the tip is not what its writer returned{_circumstances(facts, index)}",
                expected=f"{shown(ended.value)}, as {writer} returned",
                observed=f"the thread reads {_state(read.values, read.pending)}",
            )
    if any(fits_read(one.outcome, read) for one in legal.settled_by(index)):
        return None
    nearest = _furthest(legal.settled_by(index))
    how = _circumstances(facts, index)
    if nearest and not how:
        how = _difference(nearest.values, nearest.pending, read.values, read.pending)
    due, got = where_they_differ(nearest and nearest.values, read.values)
    return Finding(
        "state-mismatch",
        "get_state",
        f"a wrong read{how}",
        expected=_state(due, nearest.pending) if nearest else "no such state",
        observed=f"the thread reads {_state(got, read.pending)}"
        + (", finished" if read.finished else ""),
    )


def check_invariants_hold(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    for _, violated in facts.each(Violated):
        yield Finding(
            "state-mismatch",
            violated.invariant,
            INVARIANT_BROKEN,
            expected=f"{violated.invariant} holds of the ledger and the final state",
            observed=violated.how,
        )


def _furthest(outcomes: Iterable[Legal]) -> Outcome | None:
    furthest = max(outcomes, key=lambda one: len(one.script), default=None)
    return furthest.outcome if furthest else None


def _circumstances(facts: Facts, index: int) -> str:
    earlier = [call for call in facts.calls.values() if call.start < index and call.accepted]
    if any(call.is_edit for call in earlier):
        return " after an edit"
    if facts.raced_before(index):
        return " after racing calls"
    return "" if all(call.ok for call in earlier) else " after a call broke off"


def _difference(
    pattern: Json, due: tuple[Question, ...], values: Json, pending: tuple[Question, ...]
) -> str:
    """With no fault to blame, what is wrong is all that tells one bug from another."""
    if any(not any(matches(one.payload, got.payload) for one in due) for got in pending):
        return ": it lists a question that is not pending"
    if not _same_questions(due, pending):
        return (
            ": it leaves out a question" if len(pending) < len(due) else ": it repeats a question"
        )
    if isinstance(pattern, dict) and isinstance(values, dict):
        for key in sorted({*pattern, *values}):
            if not matches(pattern.get(key), values.get(key)):
                return f": `{key}` {_how_it_differs(pattern.get(key), values.get(key))}"
    return ""


def _how_it_differs(pattern: Json, value: Json) -> str:
    if not (isinstance(pattern, list) and isinstance(value, list)):
        return "differs"
    if len(pattern) != len(value):
        return "is too long" if len(value) > len(pattern) else "is too short"
    same_items = sorted(map(canonical, pattern)) == sorted(map(canonical, value))
    return "is out of order" if same_items else "differs"


def where_they_differ(pattern: Json, value: Json) -> tuple[Json, Json]:
    """Two long states would read alike once cut short, so what they share is left out."""
    if shown(pattern) != shown(value) or matches(pattern, value):
        return pattern, value
    if isinstance(pattern, dict) and isinstance(value, dict):
        due, got = dict(pattern), dict(value)
        for key in pattern.keys() & value.keys():
            is_same = matches(pattern[key], value[key])
            due[key], got[key] = ("…", "…") if is_same else where_they_differ(due[key], got[key])
        return due, got
    if isinstance(pattern, list) and isinstance(value, list):
        shared = len(list(takewhile(bool, map(matches, pattern, value))))
        return ["…"] * (shared > 0) + pattern[shared:], ["…"] * (shared > 0) + value[shared:]
    return pattern, value


def _state(values: Json, pending: tuple[Question, ...]) -> str:
    asking = " and ".join(shown(question.payload, 120) for question in pending)
    return shown(values) + (f", asking {asking}" if pending else "")
