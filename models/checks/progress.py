"""Calls end without surprises, and the thread can be finished."""

from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result, Unknown
from thawline.models.checks.effects import ledger
from thawline.models.checks.facts import Facts, node_of
from thawline.models.checks.legal import CUT_SHORT, LegalOutcomes
from thawline.models.history import CallEnded, Disturbed, Outlasted, Stuck, TaskStarted
from thawline.models.reference import Answers


def check_no_unexpected_error(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """A call raises only a refusal, an injected fault, or what the app raises on its own."""
    for index, ended in facts.each(CallEnded):
        if ended.status != "error":
            continue
        if any(one.outcome.error == ended.error for one in legal.before(index)):
            continue
        call = facts.calls[ended.call]
        if legal.unknowable not in (None, CUT_SHORT):  # It may choke on a state it never made.
            yield Unknown(str(legal.unknowable))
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
    """With all faults lifted, a patient caller gets somewhere, whatever came before."""
    for index, stuck in facts.each(Stuck):
        last = facts.calls[max(facts.calls)].ended if facts.calls else None
        has_raised = last and last.status == "error" and facts.history.stored is not None
        if last and has_raised and _rejects_an_answer(last.error, index, legal):
            yield Unknown("the app raises on the answer that it got, even undisturbed")
            continue
        yield Finding(
            "stuck-thread",
            "thread",
            stuck.cause,
            expected="with all faults lifted, the thread can be finished",
            observed=stuck.cause + (f" ({stuck.detail})" if stuck.detail else ""),
        )


def _rejects_an_answer(error: str, index: int, legal: LegalOutcomes) -> bool:
    states = legal.before(index)
    return any(one.outcome.error == error and isinstance(one.script[-1], Answers) for one in states)


def check_timeouts_hold(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """An outside call that never answers does not outlast a timeout that the app has set."""
    for _, late in facts.each(Outlasted):
        yield Finding(
            "stuck-thread",
            late.gate.name or "model call",
            f"it outlasts a timeout: {late.how}",
            expected=f"{facts.calls[late.call]} stops waiting when its timeout runs out",
            observed=f"it waited for as long as `{late.gate.label}` did not answer",
        )


def check_cancelled_calls_stop(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Once a cancelled call has ended it starts no task, but for work that the app detached."""
    cancelled = {e.call for _, e in facts.each(Disturbed) if e.how in ("cancel", "disconnect")}
    ends = {one.call: at for at, one in facts.each(CallEnded) if one.call in cancelled}
    for index, started in facts.each(TaskStarted) if ends else ():
        call = facts.calls[started.call]
        if index > ends.get(call.number, index) and not (started.is_detached or call.ok):
            late = [e.effect.name for e in ledger(facts) if e.call is call and e.execution >= index]
            yield Finding(
                "unapproved-effect",
                late[0] if late else node_of(started.task),
                "a cancelled call goes on",
                expected=f"{call} starts no task once it has ended as cancelled",
                observed=f"it started `{started.task.path}`"
                + f", and ran {', '.join(dict.fromkeys(late))}" * bool(late),
            )
            return
