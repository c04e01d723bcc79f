"""The answers of a thread's unfinished resume. LangGraph stores one only after its node has run."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

from langgraph.types import Interrupt

from thawline.guards._call import Call
from thawline.guards._callers import caller_hash
from thawline.guards._database import Database, Row
from thawline.guards._leases import HOLDS, taken_over
from thawline.guards._questions import Resume
from thawline.guards._riders import IF_HELD, Rider

# The lease's row stays locked until the statement ends, as in any fenced write.
_FENCED = f"EXISTS ({HOLDS} FOR UPDATE)"
_OWN = f"thread_id = %(thread_id)s AND {_FENCED}"

_STORE = f"""
    INSERT INTO thawline_answers (thread_id, caller, interrupt_id, exchange_type, exchange)
    SELECT %(thread_id)s, %(caller)s, *
    FROM unnest(%(ids)s::text[], %(types)s::text[], %(exchanges)s::bytea[])
    WHERE {_FENCED}
    ON CONFLICT (thread_id, interrupt_id) DO UPDATE SET caller = excluded.caller
    RETURNING true
"""
_LOAD = """
    SELECT interrupt_id, exchange_type, exchange, delivered, raised, caller FROM thawline_answers
    WHERE thread_id = %(thread_id)s ORDER BY interrupt_id
"""
_MARK_DELIVERED = f"""
    UPDATE thawline_answers SET delivered = true
    WHERE thread_id = %(thread_id)s AND interrupt_id = ANY(%(ids)s) AND {IF_HELD}
"""
_MARK_RAISED = f"""
    UPDATE thawline_answers SET raised = true, caller = coalesce(caller, %(caller)s) WHERE {_OWN}
"""
_FORGET = f"DELETE FROM thawline_answers WHERE {_OWN}"
_FORGET_UNDELIVERED = f"{_FORGET} AND NOT delivered"

FORGET_WITH_LEASE = Rider(
    f"DELETE FROM thawline_answers WHERE thread_id = %(thread_id)s AND {IF_HELD}"
)


@dataclass(frozen=True)
class StoredAnswer:
    question: Interrupt
    answer: Any
    delivered: bool
    """LangGraph has it on record. Given again, it would answer the node's next question."""
    raised: bool
    """The app raised an error while it ran with this answer."""
    caller: str | None
    """A salted hash of who gave it. Revision 0 of the tables has none."""


class Answers:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def load(self, call: Call) -> list[StoredAnswer]:
        stored = []
        rows = await self._database.query(_LOAD, thread_id=call.thread_id)
        for interrupt_id, exchange_type, exchange, *rest in rows:
            payload, answer = call.graph.checkpointer.serde.loads_typed((exchange_type, exchange))
            stored.append(StoredAnswer(Interrupt(payload, interrupt_id), answer, *rest))
        return stored

    async def store(self, call: Call, resume: Resume) -> None:
        serde = call.graph.checkpointer.serde
        dumps = [serde.dumps_typed([question.value, answer]) for question, answer in resume.answers]
        if not await self._write(
            _STORE,
            call,
            caller=caller_hash(call),
            ids=[question.id for question, _ in resume.answers],
            types=[exchange_type for exchange_type, _ in dumps],
            exchanges=[exchange for _, exchange in dumps],
        ):
            raise taken_over(call.thread_id)

    def mark_delivered(self, ids: Collection[str]) -> Rider:
        return Rider(_MARK_DELIVERED, {"ids": list(ids)})

    async def mark_raised(self, call: Call) -> None:
        await self._write(_MARK_RAISED, call, caller=caller_hash(call))

    async def forget(self, call: Call) -> None:
        await self._write(_FORGET, call)

    async def forget_undelivered(self, call: Call) -> None:
        await self._write(_FORGET_UNDELIVERED, call)

    async def _write(self, statement: str, call: Call, **values: Any) -> list[Row]:
        return await self._database.query(
            statement, thread_id=call.thread_id, token=call.token, **values
        )
