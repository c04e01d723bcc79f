"""Runs every checker on a history."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from thawline.models.anomalies import ANOMALIES, Finding, Result, Signature, Unknown
from thawline.models.checks import (
    answers,
    effects,
    fallbacks,
    lineage,
    progress,
    reading_back,
    state,
    store,
    threads,
    updates,
)
from thawline.models.checks.branches import rival_branches
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.checks.orders import TooManyOutcomes
from thawline.models.history import CallEnded, Disturbed, History, Strayed
from thawline.models.reference import Alternative, Outcome, Reference

Check = Callable[[Facts, LegalOutcomes], Iterator[Result]]

_ALWAYS = (
    effects.check_no_duplicate_effect,
    effects.check_tools_ask_before_they_act,
    lineage.check_no_fork,
    lineage.check_no_lost_write,
    lineage.check_lineage_is_whole,
    progress.check_timeouts_hold,
    progress.check_cancelled_calls_stop,
)
# After a misrouted answer the rest would only report its consequences. Every contract that counts
# one of them also counts the misrouted answer.
_IF_ANSWERS_ARRIVED = (answers.check_answers_are_kept, progress.check_thread_can_finish)
_OF_ERRORS = (progress.check_no_unexpected_error, fallbacks.check_handled_errors_stay_handled)
_OF_VALUES = (
    effects.check_no_lost_effect,
    state.check_results_and_reads,
    store.check_store_is_serial,
)
# These speak only where the reference has not shown the same anomaly, and explained it better.
_WITHOUT_REFERENCE = (
    updates.check_handoffs_apply,
    updates.check_saved_updates_apply,
    updates.check_routes_are_taken,
    reading_back.check_reads_follow_results,
    reading_back.check_checkpoints_read_back,
)


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    """One for each signature, gravest first."""
    unknowns: frozenset[str]
    by_value: frozenset[Signature] = frozenset()
    """The findings that compare values, and so are wrong if those vary more than is known."""


def judge(
    history: History,
    reference: Reference,
    alternatives: Sequence[Alternative] = (),
    other_reference: Reference | None = None,
) -> Judgement:
    """`other_reference` is for the second thread, if the history has one."""
    facts = Facts(history.of_thread(0))
    legal = LegalOutcomes(facts, reference, alternatives)
    if not history.has_other_thread:
        return _judgement(*_of_thread(facts, legal, by_its_values=True))
    assert other_reference is not None
    whole, other = Facts(history), Facts(history.of_thread(1))
    if any(whole.each(Strayed)):
        return Judgement((), frozenset({"a consumer took the job of the other thread"}))
    sharing, orders = threads.Sharing(whole), _serial_orders(facts, legal)
    is_independent = not sharing.exists and all(map(_is_alike, orders, orders[1:]))
    certain, by_value = _of_thread(facts, legal, by_its_values=is_independent)
    theirs, their_values = _of_thread(
        other, LegalOutcomes(other, other_reference), by_its_values=False
    )
    raised = {one.error for _, one in other.each(CallEnded) if one.status == "error"}
    if raised & {order.other_error for order in orders}:  # It does so behind the first thread too.
        theirs = _without_stuck(theirs)
        their_values = []
    is_stuck = "stuck-thread" in _anomalies(certain + theirs)
    if is_stuck and (_is_shut_out(facts, other) or _is_shut_out(other, facts)):
        unknown = Unknown("the app refuses one thread once the other has finished")
        certain, theirs = [*_without_stuck(certain), unknown], _without_stuck(theirs)
    is_plain = whole.is_orderly and not (whole.edits or whole.handleable or legal.unknowable)
    # The serial orders of the threads have the parallel tasks of each in only one order.
    is_plain &= not (
        any(one.how in ("delay", "preempt") for _, one in whole.each(Disturbed))
        and rival_branches(whole)
    )
    if orders and is_plain and not raised and history.stored is not None:
        known = {one.anomaly for one in by_value if isinstance(one, Finding)}
        found = threads.check_threads_are_serial(whole, sharing, *orders)
        by_value += [one for one in found if one.anomaly not in known]
    elif not is_independent:
        by_value.append(Unknown("two threads that share data met another fault"))
    return _judgement(certain + theirs, by_value + their_values)


def _of_thread(
    facts: Facts, legal: LegalOutcomes, by_its_values: bool
) -> tuple[list[Result], list[Result]]:
    """The results that hold whatever values the app has, and the others."""
    certain = _run(_ALWAYS, facts, legal)
    first: list[Check] = [answers.check_answers_reach_their_questions, state.check_invariants_hold]
    by_value = _run(first + [effects.check_no_unapproved_effect] * by_its_values, facts, legal)
    if "misrouted-answer" not in _anomalies(by_value):
        certain += _run(_IF_ANSWERS_ARRIVED, facts, legal)
        by_value += _run(_OF_ERRORS + _OF_VALUES * by_its_values, facts, legal)
        for check in _WITHOUT_REFERENCE:
            known = _anomalies(certain + by_value)
            certain += [one for one in check(facts, legal) if not _anomalies([one]) & known]
    return certain, by_value


def _is_shut_out(thread: Facts, by: Facts) -> bool:
    """As when both are about one order, and a fix lets that be decided only once."""
    is_refused = bool(thread.calls) and not thread.calls[max(thread.calls)].accepted
    return is_refused and bool(by.final_read and by.final_read.finished)


def _without_stuck(results: list[Result]) -> list[Result]:
    return [one for one in results if getattr(one, "anomaly", "") != "stuck-thread"]


def _serial_orders(facts: Facts, legal: LegalOutcomes) -> list[Outcome]:
    """With the first thread leading, and with the second."""
    found = {one.other_thread: orders for one, orders in legal.alternatives if one.other_thread}
    end = len(facts.history.events)
    states = [found[when].as_served(end) for when in ("after", "before") if when in found]
    outcomes = [one.outcome for one in states if one]
    return outcomes if len(outcomes) == 2 else []


def _is_alike(one: Outcome, other: Outcome) -> bool:
    """Each thread did the same, whichever led. Where both use the Store, it is judged for both."""
    return one == other and not one.store


def _anomalies(results: Iterable[Result]) -> set[str]:
    return {one.anomaly for one in results if isinstance(one, Finding)}


def _judgement(certain: list[Result], by_value: list[Result]) -> Judgement:
    results = certain + by_value
    first = {r.signature: r for r in reversed(results) if isinstance(r, Finding)}
    return Judgement(
        tuple(sorted(first.values(), key=lambda f: (ANOMALIES.index(f.anomaly), f.signature))),
        frozenset(result.reason for result in results if isinstance(result, Unknown)),
        frozenset(result.signature for result in by_value if isinstance(result, Finding)),
    )


def _run(checks: Iterable[Check], facts: Facts, legal: LegalOutcomes) -> list[Result]:
    results: list[Result] = []
    for check in checks:
        try:
            results += check(facts, legal)
        except TooManyOutcomes:
            results.append(Unknown("the calls had too many serial orders"))
    return results
