"""An error that the app handles stays handled."""

from collections.abc import Iterator

from thawline.models.anomalies import Finding, Result
from thawline.models.checks.facts import Call, Facts, node_of
from thawline.models.checks.legal import LegalOutcomes
from thawline.models.faults import DISTURBANCE_NEEDS
from thawline.models.history import Disturbed, TaskEnded


def check_handled_errors_stay_handled(facts: Facts, legal: LegalOutcomes) -> Iterator[Result]:
    """Only of a lone call with one fault, since any other would explain its error."""
    faults = {
        at: one for at, one in facts.each(Disturbed) if DISTURBANCE_NEEDS[one.how] - {"preempt"}
    }
    for index, fault in facts.handleable.items():
        call = facts.calls[fault.call]
        ended, own = call.ended, [one for one in faults.values() if one.call == call.number]
        if not (ended and ended.status == "unknown" and ended.error and facts.alone(call)):
            continue
        if len(own) > 1 or fault.how == "drain":
            continue
        if why := _handler_ran(facts, call, index) or (
            len(faults) == 1 and _handled_undisturbed(facts, legal, call, index)
        ):
            yield Finding(
                "unexpected-error",
                call.started.kind,
                "an error that the app handles escapes",
                expected=f"{call} returns, since {why}",
                observed=f"it raised {ended.error}: {ended.message}",
            )


def _handler_ran(facts: Facts, call: Call, since: int) -> str | None:
    """And no task failed after it, or with another error."""
    assert call.ended is not None
    ends = [one for at, one in facts.each(TaskEnded) if one.call == call.number and at > since]
    failed = [one for one in ends if one.error and one.error != "GraphInterrupt"]
    if not (failed and failed[0].error == call.ended.error):
        return None
    graph, slash, node = node_of(failed[0].task).rpartition("/")
    handlers = (
        f"{graph}{slash}__error_handler__{node}",
        f"{graph}{slash}__default_error_handler__",
    )
    has_run = any(node_of(one.task) in handlers and not one.error for one in ends)
    if has_run and all(f"{failed[0].task.path}/".startswith(f"{one.task.path}/") for one in failed):
        return f"the error handler of `{node}` ran to its end"
    return None


def _handled_undisturbed(facts: Facts, legal: LegalOutcomes, call: Call, index: int) -> str | None:
    earlier = [one for one in facts.calls.values() if one.start < call.start and one.accepted]
    if facts.edits or not all(one.ok and facts.alone(one) for one in earlier):
        return None
    for alternative, orders in legal.alternatives:
        if alternative.faults == {index}:
            served = orders.as_served(call.start + 1)
            is_handled = served and served.outcome.faults_met and not served.outcome.error
            return "it does with the same error and no other disturbance" if is_handled else None
    return None
