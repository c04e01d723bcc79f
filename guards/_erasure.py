"""Removes what the guards hold of a thread, when its checkpoints go."""

import json

from langgraph.checkpoint.base import CheckpointTuple

from thawline.guards._database import Session
from thawline.guards._marks import stored_mark
from thawline.guards._records import sends_of

# The id stays. It is a hash, and without it the effect could run again.
_BLANK_CLAIMS = """
    UPDATE thawline_claims SET thread_id = NULL, effect = '', result_type = NULL, result = NULL
    WHERE thread_id = %(thread_id)s
"""
_BLANK_CLAIMS_OF_TURNS = f"""
    {_BLANK_CLAIMS} AND starts_with(effect, %(of_thread)s)
    AND NOT coalesce(starts_with(effect, %(of_kept_turn)s), false)
"""
_FORGET_ORIGINS = "DELETE FROM thawline_origins WHERE thread_id = %(thread_id)s"
_FORGET_ANSWERS = "DELETE FROM thawline_answers WHERE thread_id = %(thread_id)s"
_FORGET_TIPS = "DELETE FROM thawline_tips WHERE thread_id = %(thread_id)s"


async def erase_thread(session: Session, thread_id: str) -> None:
    for statement in (_FORGET_TIPS, _FORGET_ANSWERS, _BLANK_CLAIMS, _FORGET_ORIGINS):
        await session.query(statement, thread_id=thread_id)


async def erase_past(session: Session, thread_id: str, tip: CheckpointTuple) -> None:
    """For a thread that was pruned to its tip. An unfinished turn keeps what it needs to finish.

    So do business keys, which other threads share.
    """
    turn = stored_mark(tip.checkpoint, tip.metadata).turn if _has_tasks(tip) else None
    if turn is None:
        await session.query(_FORGET_ANSWERS, thread_id=thread_id)
    await session.query(
        _BLANK_CLAIMS_OF_TURNS,
        thread_id=thread_id,
        of_thread=_start_of_key(thread_id),
        of_kept_turn=turn and _start_of_key(thread_id, turn),
    )
    await session.query(
        f"{_FORGET_ORIGINS} AND turn IS DISTINCT FROM %(turn)s", thread_id=thread_id, turn=turn
    )


def _start_of_key(*parts: str) -> str:
    return json.dumps(parts).removesuffix("]") + ","


def _has_tasks(tip: CheckpointTuple) -> bool:
    channels = tip.checkpoint["channel_values"]
    is_triggered = any(name == "__start__" or name.startswith("branch:") for name in channels)
    has_barrier = any(name.startswith("join:") and value for name, value in channels.items())
    return is_triggered or has_barrier or bool(tip.pending_writes or sends_of(tip.checkpoint))
