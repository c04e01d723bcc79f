"""What a call must do about an approval whose own call did not finish."""

from enum import Enum, auto
from typing import Any

from langgraph.checkpoint.base import CheckpointTuple
from langgraph.types import Interrupt

from thawline.guards._answers import StoredAnswer
from thawline.guards._call import Call
from thawline.guards._callers import is_anonymous, is_same_caller
from thawline.guards._modes import Mode
from thawline.guards._questions import Resume, is_among
from thawline.guards._records import read_tip, shown_questions, task_records
from thawline.guards._refusals import UnfinishedWork
from thawline.guards._standing import Standing, standing_of
from thawline.guards._wire import same_value


class Recovery(Enum):
    NONE = auto()
    """Nothing is left of the work, or the call is the way out of it."""
    IS_THE_CALL = auto()
    FIRST = auto()
    SAVE_FIRST = auto()
    """Only after a missing checkpoint is written can one see whether any work is left."""


async def plan_recovery(
    mode: Mode, call: Call, stored: list[StoredAnswer]
) -> tuple[Recovery, Resume | None]:
    """Also gives the answers that are still to be delivered.

    Raises `UnfinishedWork` if there is work that this call may not do.
    """
    tip = await read_tip(mode, call)
    shown = {question.id for question in shown_questions(tip)}
    owed = [each for each in stored if not each.delivered and each.question.id in shown]
    resume = Resume(*((each.question, each.answer) for each in owed)) if owed else None
    return await _choose(mode, call, stored, tip, owes_answers=bool(owed)), resume


async def _choose(
    mode: Mode,
    call: Call,
    stored: list[StoredAnswer],
    tip: CheckpointTuple | None,
    owes_answers: bool,
) -> Recovery:
    is_same_work = call.is_continue or _repeats(call.input, stored)
    # Without a caller, the mark may also stand for a graceful shutdown.
    has_error = any(task.raised for task in task_records(tip).values())
    has_failed = any(each.raised and (each.caller or has_error) for each in stored)
    # A new input or an edit is the way out of an answer on which the app always fails.
    if has_failed and not (call.is_continue or isinstance(call.input, Resume)):
        return Recovery.NONE

    standing = await standing_of(mode, call, tip, lambda shown: is_stored(shown, stored))
    if standing is Standing.UNCLEAR and owes_answers:
        standing = Standing.CUT_SHORT
    is_approver = call.as_approver or all(_may_act_for(call, each, is_same_work) for each in stored)
    if standing in (Standing.FINISHED, Standing.ASKING):
        return Recovery.IS_THE_CALL if is_same_work and is_approver else Recovery.NONE
    if standing is Standing.AT_BREAKPOINT:
        return Recovery.NONE
    if is_approver and (standing.can_carry_on or call.is_continue):
        return Recovery.IS_THE_CALL if is_same_work else Recovery.FIRST
    if standing is Standing.UNSAVED:
        return Recovery.SAVE_FIRST
    raise unfinished(call)


def unfinished(call: Call) -> UnfinishedWork:
    return UnfinishedWork(
        f"thread {call.thread_id!r} has approved work that is not finished, and this call may not "
        "finish it. Continue it as the caller who approved it: invoke(graph, None, config) with "
        "that caller's context and config. If those have changed since, add as_approver=True"
    )


def is_stored(question: Interrupt, stored: list[StoredAnswer]) -> bool:
    """A task cannot ask again before its answer is delivered, so until then the id is enough."""
    return any(
        is_among(question, [each.question]) if each.delivered else each.question.id == question.id
        for each in stored
    )


def _may_act_for(call: Call, stored: StoredAnswer, is_same_work: bool) -> bool:
    if stored.caller is None:
        return is_same_work or is_anonymous(call)
    return is_same_caller(call, stored.caller)


def _repeats(given: Any, stored: list[StoredAnswer]) -> bool:
    return isinstance(given, Resume) and all(
        any(is_stored(question, [each]) and same_value(answer, each.answer) for each in stored)
        for question, answer in given.answers
    )
