"""Looks into the run's Postgres, past the saver."""

import psycopg
from psycopg import sql

from thawline.models.store.ops import CHANNELS

_TEXT_COLUMNS = """
    SELECT c.relname, array_agg(a.attname::text) FILTER (
        WHERE a.atttypid IN ('text'::regtype, 'varchar'::regtype))
    FROM pg_class c JOIN pg_attribute a ON a.attrelid = c.oid AND a.attnum > 0
    WHERE c.relkind IN ('r', 'p') AND pg_table_is_visible(c.oid) AND NOT a.attisdropped
        AND c.relnamespace <> 'pg_catalog'::regnamespace AND c.relname !~ '^thawline_'
    GROUP BY 1 ORDER BY 1
"""


class Tables:
    """Finds the tables that a saver made, and the rows that it left in them."""

    def __init__(self, dsn: str) -> None:
        self._connection = psycopg.connect(dsn, autocommit=True, prepare_threshold=None)
        # A saver may leave a table locked. That is for its own calls to show.
        self._connection.execute("SET lock_timeout = '200ms'")

    def exist(self) -> bool:
        return bool(self._connection.execute(_TEXT_COLUMNS).fetchall())

    def holding(self, thread_id: str) -> tuple[str, ...]:
        """Those with a row that names the thread and a channel. A tombstone names no channel."""
        found = []
        for table, columns in self._connection.execute(_TEXT_COLUMNS).fetchall():
            if not columns:
                continue
            # CASE keeps the server from rendering the rows of other threads.
            query = sql.SQL(
                "SELECT FROM {} r WHERE CASE WHEN %s IN ({}) THEN r::text ~ %s END LIMIT 1"
            ).format(sql.Identifier(table), sql.SQL(", ").join(map(sql.Identifier, columns)))
            try:
                if self._connection.execute(query, [thread_id, "|".join(CHANNELS)]).rowcount:
                    found.append(table)
            except psycopg.errors.LockNotAvailable:
                continue
        return tuple(found)
