"""Calls end without surprises, and the thread can be finished."""

from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result, Unknown
from thawline.models.checks.facts import Facts
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.history import CallEnded, Stuck


def _is_the_apps_own(error: str, index: int, legal: LegalOutcomes) -> bool:
    return any(one.outcome.error == error for one in legal.before(index))


def check_no_unexpected_error(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """A call raises only a refusal, an injected fault, or what the app raises on its own."""
    for index, ended in facts.each(CallEnded):
        if ended.status != "error" or _is_the_apps_own(ended.error, index, legal):
            continue
        call = facts.calls[ended.call]
        if legal.unknowable:  # The app may rightly choke on a state that it never made.
            yield Unknown(legal.unknowable)
            return
        yield Finding(
            "unexpected-error",
            call.started.kind,
            ended.error,
            expected=f"{call} returns, or is refused",
            observed=f"it raised {ended.error}: {ended.message}",
        )
        return  # Each later call is likely to meet the same error.


def check_thread_can_finish(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """With all faults lifted, a patient caller gets somewhere."""
    for index, stuck in facts.each(Stuck):
        last = facts.calls[max(facts.calls)].ended if facts.calls else None
        if last and last.status == "error" and facts.history.stored is not None:
            if _is_the_apps_own(last.error, index, legal):
                continue
            if legal.unknowable:
                yield Unknown(legal.unknowable)
                continue
        yield Finding(
            "stuck-thread",
            "thread",
            stuck.cause,
            expected="with all faults lifted, the thread can be finished",
            observed=stuck.cause + (f" ({stuck.detail})" if stuck.detail else ""),
        )
