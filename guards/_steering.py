"""The answers and edits that act on a checkpoint, which no checkpoint records by itself."""

from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.checkpoint.serde.types import RESUME
from langgraph.types import Command

from thawline.guards._call import Call, namespace_of
from thawline.guards._fingerprints import fingerprint
from thawline.guards._internals import NULL_TASK_ID, writes_of
from thawline.guards._questions import graph_input
from thawline.guards._records import task_records
from thawline.guards._saver import Put


def answers_at(saved: CheckpointTuple, call: Call) -> list[str]:
    """Those on record, and those that the call brings."""
    given = graph_input(call.input)
    resume = given.resume if isinstance(given, Command) else None
    answered = []
    for task in task_records(saved).values():
        answers = list(task.answers)
        for question in task.questions if resume is not None and not task.finished else ():
            if isinstance(resume, dict) and question.id in resume:
                answers.append(resume[question.id])
            elif not _is_by_id(resume):
                answers.append(resume)
        if answers:
            answered.append(([question.value for question in task.questions], answers))
    # Task ids differ between branches. A payload may too, so it serves only to tell tasks apart.
    return sorted(fingerprint(each if len(answered) > 1 else each[1]) for each in answered)


def _is_by_id(resume: Any) -> bool:
    return isinstance(resume, dict) and all(
        isinstance(key, str) and len(key) == 32 and key.isalnum() for key in resume
    )


def edits_at(saved: CheckpointTuple, call: Call) -> list[str]:
    """What a `Command` with `update` or `goto` has written, or is about to."""
    writes = list(saved.pending_writes or ())
    if isinstance(call.input, Command) and not namespace_of(saved.config):
        writes += writes_of(call.input)
    return sorted(
        {
            fingerprint([channel, value])
            for task_id, channel, value in writes
            if task_id == NULL_TASK_ID and channel != RESUME
        }
    )


def is_edit(put: Put) -> bool:
    """An `update_state` that only chooses the next node leaves each action as it was."""
    changes_state = any(not name.startswith(("branch:", "join:")) for name in put.new_versions)
    return put.metadata.get("source") == "update" and changes_state
