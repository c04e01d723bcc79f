"""A pointer to each lineage's last checkpoint.

The saver takes the highest id for the latest, and ids come from the writer's clock, so it never
sees the work of a writer whose clock is behind. A writer without the guard moves no pointer, so
each read also looks for checkpoints that have come since the pointer last moved.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import CheckpointTuple, get_checkpoint_id

from thawline.guards._call import Call, namespace_of, thread_of
from thawline.guards._database import Database
from thawline.guards._leases import HOLDS, taken_over
from thawline.guards._riders import IF_HELD, Rider
from thawline.guards._saver import Put

_LINEAGE = "thread_id = %(thread_id)s AND checkpoint_ns = %(namespace)s"
_HIGHEST_ID = f"SELECT max(checkpoint_id) FROM checkpoints WHERE {_LINEAGE}"

_MOVE = f"""
    INSERT INTO thawline_tips AS tip
        (thread_id, checkpoint_ns, checkpoint_id, out_of_order, highest_id)
    SELECT %(thread_id)s, %(namespace)s, %(checkpoint_id)s, %(out_of_order)s,
        greatest(%(checkpoint_id)s, ({_HIGHEST_ID}))
    WHERE {IF_HELD}
    ON CONFLICT (thread_id, checkpoint_ns) DO UPDATE SET
        checkpoint_id = excluded.checkpoint_id,
        out_of_order = tip.out_of_order OR excluded.out_of_order,
        highest_id = excluded.highest_id
"""
# Parents have no index. The limit bounds the cost of a read, however long the thread is.
_READ = f"""
    SELECT
        EXISTS ({HOLDS}), tip.checkpoint_id, out_of_order, highest_id, ({_HIGHEST_ID}),
        tip.checkpoint_id IN (
            SELECT parent_checkpoint_id FROM checkpoints WHERE {_LINEAGE}
            ORDER BY checkpoint_id DESC LIMIT 100
        )
    FROM (SELECT) AS one_row LEFT JOIN thawline_tips AS tip ON {_LINEAGE}
"""
_LINKS = f"SELECT checkpoint_id, parent_checkpoint_id FROM checkpoints WHERE {_LINEAGE}"
_NAMESPACES = """
    SELECT checkpoint_ns FROM thawline_tips
    WHERE thread_id = %(thread_id)s
        AND (out_of_order OR checkpoint_id < highest_id OR checkpoint_ns = '')
"""

Links = Mapping[str, str | None]
"""Each checkpoint's parent."""


@dataclass(frozen=True)
class Tip:
    checkpoint_id: str
    out_of_order: bool
    """Whether some checkpoint of the lineage has a lower id than its parent."""
    is_highest: bool
    """Whether the saver takes it for the latest too."""


class Tips:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def read(self, config: RunnableConfig, call: Call | None = None) -> Tip | None:
        """None for a lineage without a pointer. With `call`, it also confirms that call's lease."""
        lineage = {"thread_id": thread_of(config), "namespace": namespace_of(config)}
        [row] = await self._database.query(_READ, token=call.token if call else "", **lineage)
        holds, pointer, out_of_order, highest_then, highest, has_child = row
        if call and not holds:
            raise taken_over(call.thread_id)
        if pointer is None or highest is None:
            return None
        has_newer = highest > max(pointer, highest_then or "")
        if has_newer or has_child:
            links: Links = dict(await self._database.query(_LINKS, **lineage))
            if has_newer and highest not in _ancestors(links, pointer):
                pointer = highest
            pointer = _last_descendant(links, pointer)
            out_of_order = any(child < (parent or "") for child, parent in links.items())
        return Tip(pointer, out_of_order, pointer == highest)

    async def namespaces_in_doubt(self, thread_id: str) -> list[str]:
        """Those in which the saver may take another checkpoint for the latest."""
        return [each for (each,) in await self._database.query(_NAMESPACES, thread_id=thread_id)]

    def move(self, put: Put) -> Rider:
        parent_id = put.config["configurable"].get("checkpoint_id") or ""
        values = {
            "namespace": namespace_of(put.config),
            "checkpoint_id": put.checkpoint["id"],
            "out_of_order": put.checkpoint["id"] < parent_id,
        }
        return Rider(_MOVE, values)


def newest_first(checkpoints: list[CheckpointTuple], tip: Tip) -> list[CheckpointTuple]:
    """By id, but with the tip first and each checkpoint before its parent."""
    ranks: dict[str | None, tuple[str, int]] = {}
    for saved in sorted(checkpoints, key=lambda saved: saved.metadata.get("step", -1)):
        parent_id = get_checkpoint_id(saved.parent_config) if saved.parent_config else None
        highest, distance = ranks.get(parent_id, ("", 0))
        ranks[saved.checkpoint["id"]] = max((saved.checkpoint["id"], 0), (highest, distance + 1))

    def rank(saved: CheckpointTuple) -> tuple[bool, tuple[str, int]]:
        return saved.checkpoint["id"] == tip.checkpoint_id, ranks[saved.checkpoint["id"]]

    return sorted(checkpoints, key=rank, reverse=True)


def _ancestors(links: Links, checkpoint_id: str) -> Iterator[str]:
    while (parent := links.get(checkpoint_id)) and parent != checkpoint_id:
        yield (checkpoint_id := parent)


def _last_descendant(links: Links, checkpoint_id: str) -> str:
    children = {parent: child for child, parent in sorted(links.items()) if child != parent}
    while checkpoint_id in children:
        checkpoint_id = children[checkpoint_id]
    return checkpoint_id
