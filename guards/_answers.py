"""The answers of a thread's unfinished resume. LangGraph stores one only after its node has run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from langgraph.types import Interrupt

from thawline.guards._call import Call
from thawline.guards._database import Database, Session
from thawline.guards._questions import Resume

_STORE = """
    INSERT INTO thawline_answers (thread_id, interrupt_id, exchange_type, exchange)
    VALUES (%(thread_id)s, %(interrupt_id)s, %(type)s, %(exchange)s)
"""
_LOAD = """
    SELECT interrupt_id, exchange_type, exchange, delivered, raised FROM thawline_answers
    WHERE thread_id = %(thread_id)s ORDER BY interrupt_id
"""
_MARK_DELIVERED = """
    UPDATE thawline_answers SET delivered = true
    WHERE thread_id = %(thread_id)s AND interrupt_id = ANY(%(ids)s)
"""
_MARK_RAISED = "UPDATE thawline_answers SET raised = true WHERE thread_id = %(thread_id)s"
_FORGET = "DELETE FROM thawline_answers WHERE thread_id = %(thread_id)s"
_FORGET_UNDELIVERED = f"{_FORGET} AND NOT delivered"


@dataclass(frozen=True)
class StoredAnswer:
    question: Interrupt
    answer: Any
    delivered: bool
    """LangGraph has it on record. Given again, it would answer the node's next question."""
    raised: bool
    """The app raised an error while it ran with this answer."""


class Answers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, call: Call) -> list[StoredAnswer]:
        stored = []
        rows = await self._database.query(_LOAD, thread_id=call.thread_id)
        for interrupt_id, exchange_type, exchange, delivered, raised in rows:
            payload, answer = call.graph.checkpointer.serde.loads_typed((exchange_type, exchange))
            stored.append(StoredAnswer(Interrupt(payload, interrupt_id), answer, delivered, raised))
        return stored

    async def store(self, session: Session, call: Call, resume: Resume) -> None:
        serde = call.graph.checkpointer.serde
        for question, answer in resume.answers:
            exchange_type, exchange = serde.dumps_typed([question.value, answer])
            await session.query(
                _STORE,
                thread_id=call.thread_id,
                interrupt_id=question.id,
                type=exchange_type,
                exchange=exchange,
            )

    async def mark_delivered(self, session: Session, thread_id: str, ids: Collection[str]) -> None:
        await session.query(_MARK_DELIVERED, thread_id=thread_id, ids=list(ids))

    async def mark_raised(self, session: Session, thread_id: str) -> None:
        await session.query(_MARK_RAISED, thread_id=thread_id)

    async def forget(self, session: Session, thread_id: str) -> None:
        await session.query(_FORGET, thread_id=thread_id)

    async def forget_undelivered(self, session: Session, thread_id: str) -> None:
        await session.query(_FORGET_UNDELIVERED, thread_id=thread_id)
