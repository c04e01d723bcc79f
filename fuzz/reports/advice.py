"""What a finding means, and what would stop it."""

from thawline.fuzz.cases.case import Case, GraphCase, SaverCase
from thawline.models.anomalies import Anomaly
from thawline.models.checks import reading_back, store, threads, updates
from thawline.models.checks.effects import RERUN_AFTER_QUESTION

_MEANINGS: dict[Anomaly, str] = {
    "duplicate-effect": "An action on the outside world ran more often than it should.",
    "lost-effect": "An action on the outside world never ran, though callers heard success.",
    "unapproved-effect": "An action on the outside world ran, though no answer allowed it.",
    "misrouted-answer": "An answer reached a question that it was not given for.",
    "forked-lineage": "The thread's checkpoints split into branches, and nobody asked for that.",
    "lost-write": "Work that was saved is no longer part of the thread.",
    "broken-lineage": "The thread's stored checkpoints are incomplete, or have changed.",
    "state-mismatch": "A caller got a state that no serial order of the calls gives.",
    "stuck-thread": "The thread cannot be finished, even with every fault lifted.",
    "unexpected-error": "A call raised an error that the app does not raise on its own.",
}


_REMEDIES = {
    RERUN_AFTER_QUESTION: (
        "This is LangGraph's design, not a race. Move the effect below the node's last"
        " interrupt(), into a node of its own, or into a LangGraph task."
    ),
    store.PARALLEL_TASKS: (
        "The Store has no transactions. Give each task a key of its own, or let one later node"
        " write what they all return."
    ),
    store.OTHER_THREAD: (
        "A lock for each thread cannot stop this. Give each thread a key of its own, or lock the"
        " item."
    ),
    threads.BOTH_FIRST: (
        "A lock for each thread cannot stop this. Make the check and the change one step, as with"
        " a conditional UPDATE or a unique key."
    ),
    updates.HANDOFF_DROPPED: (
        "LangGraph passes on only one such Command in a step. Let the model call one of these"
        " tools at a time, or hand off from a later node."
    ),
    f"{updates.ROUTE_DROPPED} by update_state": (
        "update_state plans the next step from edges alone. Route with an edge, or pass as_node."
    ),
    reading_back.READ_DIFFERS: (
        "A node may change its state in place, which is never saved. Return the change instead."
        " Or the value does not survive the saver's serializer."
    ),
}


def meaning(case: Case) -> str:
    """Of its anomaly. A saver's cause says all that there is to say."""
    return _MEANINGS[case.finding.anomaly] if case.finding and isinstance(case, GraphCase) else ""


def what_passing_means(case: Case) -> str:
    if isinstance(case, SaverCase):
        return "The saver does as the store model says"
    return f"No anomaly that `{case.contract}` counts"


def guard_for(case: Case) -> str | None:
    """The lightest shipped guard behind which the case was replayed, and held."""
    return (case.stopped_by or None) if isinstance(case, GraphCase) else None


def guard_advice(case: Case) -> str | None:
    """What is known of the guards. With `guard_for`, it leads up to a command."""
    if case.finding is None or isinstance(case, SaverCase):  # No guard mends a saver.
        return None
    if guard := case.stopped_by:
        needs_key = guard == "once" and case.finding.anomaly == "duplicate-effect"
        proviso = ", if the receiver takes an idempotency key" * needs_key
        return f"`{guard}` stopped it in a replay{proviso}. To see that:"
    if remedy(case):
        return None
    if "node" in case.versions:
        return "thawline's guards are for Python. docs/javascript.md shows a fix in JavaScript."
    if case.target.has_handlers:
        return "None was tried, since --guard cannot reach inside handlers. Add one, and replay."
    if guard is None:
        return "None was tried. To try one, replay with --guard."
    return "No guard of thawline's stops it."


def remedy(case: Case) -> str | None:
    """What to change in the app, where the fault lies there."""
    if case.finding is None or isinstance(case, SaverCase):
        return None
    if known := [text for cause, text in _REMEDIES.items() if case.finding.cause.startswith(cause)]:
        return known[0]
    if case.finding.anomaly == "misrouted-answer" and not case.faults:
        return (
            "LangGraph matches answers to questions by position. Ask the same questions in the"
            " same order on every run of a node, and answer parallel ones by id."
        )
    return None
