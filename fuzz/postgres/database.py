"""The driver's own connection to the scratch database: its clock and its reset."""

from contextlib import suppress
from typing import Any

import psycopg
from psycopg import sql

from thawline.fuzz.postgres.backends import Backends
from thawline.fuzz.postgres.server import Scratch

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
_TABLE_IDS = "SELECT sum(oid::int8) FROM pg_class WHERE relkind = 'r' AND relpersistence <> 't'"
# Without time stamps, which a write that is safe to repeat may set each time.
_CONTENT_QUERIES = f"""
    SELECT format(
        'SELECT sum(hashtextextended(ROW(%%s)::text, 0))::text FROM ONLY %%s',
        string_agg(quote_ident(attname), ','), c.oid::regclass
    )
    FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
        JOIN pg_attribute ON attrelid = c.oid
    WHERE relkind = 'r' AND nspname IN ({_OWN_SCHEMAS}) AND relname !~ '^(checkpoint|thawline_)'
        AND attnum > 0 AND NOT attisdropped
        AND atttypid NOT IN ('timestamp'::regtype, 'timestamptz'::regtype)
    GROUP BY c.oid ORDER BY c.oid
"""

_Table = tuple[int, str, list[int], list[str]]


class Database:
    """Puts the database back before each run. Its calls block, since the driver waits anyway."""

    def __init__(self, scratch: Scratch, pooler_dsn: str | None) -> None:
        self._scratch = scratch
        self._connection = psycopg.connect(
            scratch.dsn,
            autocommit=True,
            application_name=f"{scratch.name}_driver",
            client_encoding="UTF8",
        )
        self._empty = self._truncate = self._refill = ""
        self._remembered: set[int] = set()
        self._table_ids: object = None
        self._empty_late_tables = self._content_query = ""
        self._resets = 0
        if scratch.schema is None:
            database = sql.Identifier(self._connection.info.dbname)
            self._connection.execute(
                sql.SQL("ALTER DATABASE {} SET search_path = public, pg_catalog").format(database)
            )
        # Only now, since a session that began earlier would not see the virtual clock.
        self._pooler_clients = [
            psycopg.connect(pooler_dsn, prepare_threshold=None)
            for _ in range(_POOLED_SESSIONS)
            if pooler_dsn
        ]
        self.backends = Backends(scratch.dsn)

    def close(self) -> None:
        for client in self._pooler_clients:
            client.close()
        self.backends.close()
        self._connection.close()

    def check(self) -> None:
        """Raise if the server has gone or restarted since this connected."""
        self._connection.execute("SELECT")

    def value(self, query: str, *parameters: str) -> Any:
        ((value,),) = self._connection.execute(query, parameters, prepare=True).fetchall()
        return value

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
        tables = _parents_first(execute(_TABLES, {"schema": self._scratch.schema}).fetchall())
        self._remembered, refill = {table[0] for table in tables}, []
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
        self._empty = self._prepared("empty", _in_order(deletes, tables))
        self._truncate = f"TRUNCATE {', '.join(names)};" if names else ""
        self._refill = self._prepared("refill", _in_order(refill, tables) + self._sequences())

    def _sequences(self) -> list[str]:
        rows = self._connection.execute(_SEQUENCES, {"schema": self._scratch.schema}).fetchall()
        return [sql.SQL("SELECT setval({},{},{})").format(*row).as_string() for row in rows]

    def _prepared(self, name: str, statements: list[str]) -> str:
        """A script that runs them. Half of a reset's time would go into parsing and planning."""
        for number, statement in enumerate(statements):
            self._connection.execute(f"PREPARE thawline_{name}_{number} AS {statement}")
        return "".join(f"EXECUTE thawline_{name}_{number};" for number in range(len(statements)))

    def reset(self) -> None:
        self._resets += 1
        # Deleting is quicker, but nothing vacuums what it leaves.
        empty = self._empty if self._resets % _RUNS_PER_TRUNCATE else self._truncate
        self._connection.execute(self._empty_late_tables + empty + self._refill, prepare=False)

    def note_new_tables(self) -> None:
        """An app may create a table in the middle of a run. It then stays, but is emptied."""
        execute, where = self._connection.execute, {"schema": self._scratch.schema}
        if (table_ids := execute(_TABLE_IDS, prepare=True).fetchone()) == self._table_ids:
            return
        self._table_ids = table_ids
        late = [row[1] for row in execute(_TABLES, where) if row[0] not in self._remembered]
        truncate = f"TRUNCATE {', '.join(late)} RESTART IDENTITY CASCADE;"
        self._empty_late_tables = truncate if late else ""
        parts = [f"({query})" for (query,) in execute(_CONTENT_QUERIES, where)]
        self._content_query = f"SELECT ARRAY[{', '.join(parts)}]::text[]::text"

    def digest(self) -> str:
        """Changes with the rows of the app's tables and of its Store."""
        try:
            with self._connection.transaction():
                self._connection.execute("SET LOCAL lock_timeout = 1")  # A held call may have one.
                self.note_new_tables()
                return str(self._connection.execute(self._content_query).fetchone())
        except (psycopg.errors.LockNotAvailable, psycopg.errors.UndefinedColumn):
            self._table_ids = None
            return "unreadable"

    def renew_pooled_sessions(self) -> None:
        """Leave PgBouncer a stack of idle sessions, without the locks that their clients left.

        It hands out the session that came back last. One that it had to open in mid-run would
        join the stack at a moment of its own, and the run could not be repeated.
        """
        for client in self._pooler_clients:
            client.execute("SELECT pg_advisory_unlock_all()")
        for client in self._pooler_clients:
            client.commit()


def _in_order(changes: list[str], tables: list[_Table]) -> list[str]:
    """Foreign keys in a cycle allow no order, but are checked only when a statement ends."""
    if changes and _has_cycle(tables):
        parts = ",".join(f"change{n} AS ({change})" for n, change in enumerate(changes))
        return [f"WITH {parts} SELECT"]
    return changes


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
