"""Runs every checker on a history."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass

from thawline.models.anomalies import ANOMALIES, Finding, Result, Unknown
from thawline.models.checks import answers, effects, lineage, progress, state
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes, TooManyOutcomes
from thawline.models.history import History
from thawline.models.reference import Reference

Check = Callable[[Facts, LegalOutcomes], Iterator[Result]]

_ALWAYS = (
    answers.check_answers_reach_their_questions,
    effects.check_no_duplicate_effect,
    effects.check_tools_ask_before_they_act,
    effects.check_no_unapproved_effect,
    lineage.check_no_fork,
    lineage.check_no_lost_write,
    lineage.check_lineage_is_whole,
    state.check_invariants_hold,
)
# After a misrouted answer these would only report its consequences. Every contract that counts
# one of them also counts the misrouted answer.
_IF_ANSWERS_ARRIVED = (
    answers.check_answers_are_kept,
    effects.check_no_lost_effect,
    state.check_results_and_reads,
    progress.check_no_unexpected_error,
    progress.check_thread_can_finish,
)


@dataclass(frozen=True)
class Judgement:
    findings: tuple[Finding, ...]
    """One for each signature, gravest first."""
    unknowns: frozenset[str]


def judge(history: History, reference: Reference) -> Judgement:
    facts = Facts(history)
    legal = LegalOutcomes(facts, reference)
    results = _run(_ALWAYS, facts, legal)
    if not any(isinstance(r, Finding) and r.anomaly == "misrouted-answer" for r in results):
        results += _run(_IF_ANSWERS_ARRIVED, facts, legal)
    first = {r.signature: r for r in reversed(results) if isinstance(r, Finding)}
    return Judgement(
        tuple(sorted(first.values(), key=lambda f: (ANOMALIES.index(f.anomaly), f.signature))),
        frozenset(result.reason for result in results if isinstance(result, Unknown)),
    )


def _run(checks: Iterable[Check], facts: Facts, legal: LegalOutcomes) -> list[Result]:
    results: list[Result] = []
    for check in checks:
        try:
            results += check(facts, legal)
        except TooManyOutcomes:
            results.append(Unknown("the calls had too many serial orders"))
    return results
