"""The driver's own hold on the scratch database: its clock, its reset, and what it stores."""

import json
from contextlib import suppress

import psycopg
from psycopg import pq, sql

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.postgres.errands import Errands
from thawline.fuzz.postgres.refill import THREAD_SETTING, Refill
from thawline.fuzz.postgres.server import Scratch
from thawline.models.history import Checkpoint

# They shadow the built-in functions, because pg_catalog comes last in the search path.
_CLOCK_FUNCTIONS = ("now", "clock_timestamp", "statement_timestamp", "transaction_timestamp")
_RUNS_PER_TRUNCATE = 250
# More than the calls of a run hold at once.
_POOLED_SESSIONS = 10

_OWN_SCHEMAS = """
    SELECT nspname FROM pg_namespace
    WHERE CASE WHEN %(schema)s::text IS NULL
        THEN nspname !~ '^pg_' AND nspname <> 'information_schema' ELSE nspname = %(schema)s END
"""
_TABLES = f"""
    SELECT c.oid, c.oid::regclass::text,
        ARRAY(SELECT confrelid FROM pg_constraint WHERE conrelid = c.oid AND contype = 'f'),
        ARRAY(SELECT attname FROM pg_attribute WHERE attrelid = c.oid
            AND attnum > 0 AND NOT attisdropped AND attgenerated = '' ORDER BY attnum)
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
    WHERE relkind = 'r' AND nspname IN ({_OWN_SCHEMAS}) ORDER BY c.oid
"""
_SEQUENCES = f"""
    SELECT format('%%I.%%I', schemaname, sequencename), coalesce(last_value, start_value),
        last_value IS NOT NULL
    FROM pg_sequences WHERE schemaname IN ({_OWN_SCHEMAS})
"""
# What a session holds, or a trigger would do, cannot be copied.
_HAS_MORE_THAN_ROWS = """
    SELECT EXISTS (SELECT FROM pg_trigger WHERE NOT tgisinternal) OR EXISTS (
        SELECT FROM pg_locks JOIN pg_stat_activity USING (pid)
        WHERE application_name ^@ ANY(%s::text[])
    )
"""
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
    ) ORDER BY checkpoint_id) FROM checkpoints c WHERE thread_id = $1
"""

_Table = tuple[int, str, list[int], list[str]]


class Database:
    """The driver waits for each answer anyway, so these calls block, unless they work ahead."""

    def __init__(self, scratch: Scratch, pooler_dsn: str | None) -> None:
        self._scratch = scratch
        self._pooler_clients = [
            psycopg.connect(pooler_dsn, prepare_threshold=None)
            for _ in range(_POOLED_SESSIONS)
            if pooler_dsn
        ]
        self._connection = psycopg.connect(
            scratch.dsn,
            autocommit=True,
            application_name=f"{scratch.name}_driver",
            client_encoding="UTF8",
        )
        self._errands = Errands(self._connection)
        self._prepared: dict[str, str] = {}
        self._scripts: dict[Refill, str] = {}
        self._empty = self._remembered = Refill(())
        self._truncate = ""
        self._tables: list[_Table] = []
        self._resets = 0
        if scratch.schema is None:
            database = sql.Identifier(self._connection.info.dbname)
            self._connection.execute(
                sql.SQL("ALTER DATABASE {} SET search_path = public, pg_catalog").format(database)
            )
        self.backends = Backends(scratch.dsn)

    def close(self) -> None:
        with suppress(psycopg.Error):
            self._errands.finish()  # Or a reset could deadlock with the next target's `clear`.
        for client in self._pooler_clients:
            client.close()
        self.backends.close()
        self._connection.close()

    def check(self) -> None:
        """Raise if the server has gone or restarted since this connected."""
        self._errands.finish()
        self._connection.execute("SELECT")

    def own_processes(self) -> list[int]:
        """The server's processes that serve the workers. None of a server that is the user's."""
        if self._scratch.is_embedded:
            with suppress(psycopg.Error):  # A server that has died is noticed by the next run.
                return self.backends.processes(f"{self._scratch.name}_w")
        return []

    def clear(self, now: float) -> None:
        """Drop what an earlier target made, and install the virtual clock."""
        execute, schema = self._connection.execute, self._scratch.schema
        for (name,) in execute(_OWN_SCHEMAS, {"schema": schema}).fetchall():
            execute(sql.SQL("DROP SCHEMA {} CASCADE").format(sql.Identifier(name)))
        execute("DISCARD TEMP")
        home = sql.Identifier(schema or "public")
        execute(sql.SQL("CREATE SCHEMA {0}; CREATE SEQUENCE {0}.thawline_clock").format(home))
        for function in _CLOCK_FUNCTIONS:
            execute(
                sql.SQL(
                    "CREATE FUNCTION {0}.{1}() RETURNS timestamptz LANGUAGE sql STABLE"
                    " AS 'SELECT to_timestamp(last_value / 1e6) FROM {0}.thawline_clock'"
                ).format(home, sql.Identifier(function))
            )
        self.backends.set_clock(now)

    def remember(self) -> None:
        """Make the present rows and sequences those that `reset` goes back to."""
        execute = self._connection.execute
        tables = self._tables = self._list_tables()
        refill = []
        for oid, table, _, names in tables:
            columns = sql.SQL(", ").join(map(sql.Identifier, names)).as_string(self._connection)
            copy = f"thawline_rows_{oid}"
            own_rows = f"SELECT {columns} FROM ONLY {table}"
            if execute(f"CREATE TEMP TABLE {copy} AS {own_rows}").rowcount:
                refill.append(
                    f"INSERT INTO {table} ({columns}) OVERRIDING SYSTEM VALUE SELECT * FROM {copy}"
                )
        names = [table[1] for table in tables]
        deletes = [f"DELETE FROM ONLY {name}" for name in reversed(names)]
        self._empty = Refill(self._in_order(deletes))
        self._truncate = f"TRUNCATE {', '.join(names)};" if names else ""
        self._remembered = Refill(self._in_order(refill) + self._sequences())

    def copy_rows(self, worker_tags: list[str], thread_id: str) -> Refill | None:
        """For `reset` to bring back the present state, if rows are all."""
        self._errands.finish()
        execute = self._connection.execute
        ((has_more,),) = execute(_HAS_MORE_THAN_ROWS, [worker_tags]).fetchall()
        if has_more or self._list_tables() != self._tables:
            return None
        refill = []
        for _, table, _, names in self._tables:
            columns = [sql.Identifier(name).as_string() for name in names]
            literals = " || ',' || ".join(self._as_literal(name, thread_id) for name in columns)
            if rows := execute(f"SELECT {literals} FROM ONLY {table} ORDER BY ctid").fetchall():
                values = ",".join(f"\n({row})\n" for (row,) in rows)
                refill.append(
                    f"INSERT INTO {table} ({','.join(columns)})"
                    f" OVERRIDING SYSTEM VALUE VALUES {values}"
                )
        return Refill(self._in_order(refill) + self._sequences(), thread_id)

    def _as_literal(self, column: str, thread_id: str) -> str:
        setting = self._quoted(f"current_setting('{THREAD_SETTING}')")
        return (
            f"CASE WHEN pg_typeof({column}) IN ('text'::regtype, 'varchar'::regtype)"
            f" AND {column}::text = {self._quoted(thread_id)}"
            f" THEN {setting} ELSE quote_nullable({column}::text) END"
        )

    def _in_order(self, changes: list[str]) -> tuple[str, ...]:
        """Foreign keys in a cycle allow no order, but are checked only when a statement ends."""
        if changes and _has_cycle(self._tables):
            parts = ",".join(f"change{n} AS ({change})" for n, change in enumerate(changes))
            return (f"WITH {parts} SELECT",)
        return tuple(changes)

    def _list_tables(self) -> list[_Table]:
        where = {"schema": self._scratch.schema}
        return _parents_first(self._connection.execute(_TABLES, where).fetchall())

    def _sequences(self) -> tuple[str, ...]:
        rows = self._connection.execute(_SEQUENCES, {"schema": self._scratch.schema}).fetchall()
        return tuple(sql.SQL("SELECT setval({},{},{})").format(*row).as_string() for row in rows)

    def reset(self, refill: Refill | None = None, thread_id: str = "") -> None:
        self._errands.run(self._resetting(refill or self._remembered, thread_id))
        self._resets += 1

    def reset_ahead(self, refill: Refill, thread_id: str) -> None:
        """Begin the `reset` that is likely to come next."""
        self._errands.send(self._resetting(refill, thread_id))

    def _resetting(self, refill: Refill, thread_id: str) -> str:
        # Deleting is quicker, but nothing vacuums what it leaves.
        deletes = (self._resets + 1) % _RUNS_PER_TRUNCATE
        empty = self._script(self._empty) if deletes else self._truncate
        return empty + refill.renamed(self._script(refill), thread_id)

    def _script(self, refill: Refill) -> str:
        """Half of a reset's time would go into parsing and planning it."""
        if refill not in self._scripts:
            parts = [
                statement if refill.spells_out_thread(statement) else self._executing(statement)
                for statement in refill.statements
            ]
            if refill.thread_id:
                parts.insert(0, f"SET LOCAL {THREAD_SETTING} = {self._quoted(refill.thread_id)}")
            self._scripts[refill] = "".join(f"{part};" for part in parts)
        return self._scripts[refill]

    def _executing(self, statement: str) -> str:
        if statement not in self._prepared:
            name = f"thawline_{len(self._prepared)}"
            self._errands.run(f"PREPARE {name} AS {statement}")
            self._prepared[statement] = f"EXECUTE {name}"
        return self._prepared[statement]

    def _quoted(self, text: str) -> str:
        return pq.Escaping(self._connection.pgconn).escape_literal(text.encode()).decode()

    def renew_pooled_sessions(self) -> None:
        """Leave PgBouncer a stack of idle sessions, without the locks that their clients left.

        It hands out the session that came back last. One that it had to open in mid-run would
        join the stack at a moment of its own, and the run could not be repeated.
        """
        for client in self._pooler_clients:
            client.execute("SELECT pg_advisory_unlock_all()")
        for client in self._pooler_clients:
            client.commit()

    def stored(self, thread_id: str) -> tuple[Checkpoint, ...]:
        """The stock saver's checkpoints, read from its tables without its help."""
        rows = json.loads(self._errands.run(self._listing(thread_id)) or "[]")
        return tuple(
            Checkpoint(ns, id, parent, step, frozenset(channels))
            for ns, id, parent, step, channels in rows
        )

    def list_ahead(self, thread_id: str) -> None:
        """Begin `stored`. Call it again whenever the thread may have changed since."""
        self._errands.send(self._listing(thread_id))

    def _listing(self, thread_id: str) -> str:
        return f"{self._executing(_STORED)}({self._quoted(thread_id)})"


def _has_cycle(parents_first: list[_Table]) -> bool:
    places = {table[0]: place for place, table in enumerate(parents_first)}
    return any(
        places.get(parent, 0) > places[table[0]] for table in parents_first for parent in table[2]
    )


def _parents_first(tables: list[_Table]) -> list[_Table]:
    by_oid = {table[0]: table for table in tables}
    ordered: list[_Table] = []

    def place(oid: int) -> None:
        if table := by_oid.pop(oid, None):
            for parent in table[2]:
                place(parent)
            ordered.append(table)

    for oid in list(by_oid):
        place(oid)
    return ordered
