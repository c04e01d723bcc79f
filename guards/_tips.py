"""A pointer to each lineage's last checkpoint.

The saver takes the highest id for the latest, and ids come from the writer's clock, so it never
sees the work of a writer whose clock is behind.
"""

from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig

from thawline.guards._call import namespace_of, thread_of
from thawline.guards._database import Database, Session
from thawline.guards._saver import Put

_MOVE = """
    INSERT INTO thawline_tips AS tip (thread_id, checkpoint_ns, checkpoint_id, out_of_order)
    VALUES (%(thread_id)s, %(namespace)s, %(checkpoint_id)s, %(out_of_order)s)
    ON CONFLICT (thread_id, checkpoint_ns) DO UPDATE SET
        checkpoint_id = excluded.checkpoint_id,
        out_of_order = tip.out_of_order OR excluded.out_of_order
"""
_READ = """
    SELECT checkpoint_id, out_of_order FROM thawline_tips
    WHERE thread_id = %(thread_id)s AND checkpoint_ns = %(namespace)s
"""
_FORGET = "DELETE FROM thawline_tips WHERE thread_id = %(thread_id)s"


@dataclass(frozen=True)
class Tip:
    checkpoint_id: str
    out_of_order: bool
    """Whether some checkpoint of the lineage has a lower id than its parent."""


class Tips:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, config: RunnableConfig) -> Tip | None:
        rows = await self._database.query(
            _READ, thread_id=thread_of(config), namespace=namespace_of(config)
        )
        return Tip(*rows[0]) if rows else None

    async def move(self, session: Session, put: Put) -> None:
        parent_id = put.config["configurable"].get("checkpoint_id") or ""
        await session.query(
            _MOVE,
            thread_id=thread_of(put.config),
            namespace=namespace_of(put.config),
            checkpoint_id=put.checkpoint["id"],
            out_of_order=put.checkpoint["id"] < parent_id,
        )

    async def forget(self, session: Session, thread_id: str) -> None:
        await session.query(_FORGET, thread_id=thread_id)
