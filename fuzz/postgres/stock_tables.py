"""Reads the stock saver's checkpoints from its tables, without its help."""

from thawline.fuzz.postgres.database import Database
from thawline.models.history import Checkpoint

_STORED = """
    SELECT json_agg(json_build_array(
        checkpoint_ns, checkpoint_id, nullif(parent_checkpoint_id, checkpoint_id),
        coalesce((metadata ->> 'step')::int, -1),
        ARRAY(
            SELECT jsonb_object_keys(checkpoint -> 'channel_values')
            UNION SELECT b.channel FROM checkpoint_blobs b
            WHERE (b.thread_id, b.checkpoint_ns) = (c.thread_id, c.checkpoint_ns)
                AND b.version = checkpoint -> 'channel_versions' ->> b.channel AND b.type <> 'empty'
        )
    ) ORDER BY checkpoint_id) FROM checkpoints c WHERE thread_id = %s
"""


def stored(database: Database, thread_id: str) -> tuple[Checkpoint, ...]:
    return tuple(
        Checkpoint(ns, id, parent, step, frozenset(channels))
        for ns, id, parent, step, channels in database.value(_STORED, thread_id) or ()
    )
