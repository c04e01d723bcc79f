"""The guards' tables, and the migrations that make them.

The version counts changes that older guards cannot work with, and they refuse a later one. A
revision only adds to a version, so older guards run beside newer ones in a rolling deploy.
"""

import psycopg

from thawline.guards._database import Database, Session

VERSION = 1

_TABLES = """
    CREATE TABLE IF NOT EXISTS thawline_migrations (v int PRIMARY KEY);
    CREATE TABLE thawline_claims (
        id text PRIMARY KEY,
        thread_id text,
        effect text NOT NULL,
        executed_at timestamptz,
        finished_at timestamptz,
        result_type text,
        result bytea
    );
    CREATE TABLE thawline_leases (
        thread_id text PRIMARY KEY,
        token text NOT NULL,
        expires_at timestamptz NOT NULL
    );
    CREATE TABLE thawline_tips (
        thread_id text,
        checkpoint_ns text,
        checkpoint_id text NOT NULL,
        out_of_order boolean NOT NULL,
        PRIMARY KEY (thread_id, checkpoint_ns)
    );
    CREATE TABLE thawline_answers (
        thread_id text,
        interrupt_id text,
        exchange_type text NOT NULL,
        exchange bytea NOT NULL,
        delivered boolean NOT NULL DEFAULT false,
        raised boolean NOT NULL DEFAULT false,
        PRIMARY KEY (thread_id, interrupt_id)
    );
    INSERT INTO thawline_migrations VALUES (1);
"""

# Tables are locked in the order in which running calls lock them, so the two cannot deadlock.
_REVISION_1 = """
    ALTER TABLE thawline_migrations ADD COLUMN revision int;
    ALTER TABLE thawline_tips ADD COLUMN highest_id text;
    ALTER TABLE thawline_answers ADD COLUMN caller text;
    ALTER TABLE thawline_claims
        ADD COLUMN token text,
        ADD COLUMN answers_used int NOT NULL DEFAULT 0,
        ADD COLUMN raised boolean NOT NULL DEFAULT false;
    CREATE INDEX thawline_claims_thread_id ON thawline_claims (thread_id)
        WHERE thread_id IS NOT NULL;
    CREATE TABLE thawline_origins (
        thread_id text,
        turn text,
        subject text,
        origin jsonb NOT NULL,
        PRIMARY KEY (thread_id, turn, subject)
    );
    DO $$ DECLARE role text; BEGIN
        FOR role IN
            SELECT CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END
            FROM pg_class, aclexplode(relacl)
            WHERE oid = 'thawline_claims'::regclass AND privilege_type = 'INSERT'
        LOOP
            EXECUTE 'GRANT SELECT, INSERT, UPDATE, DELETE ON thawline_origins TO ' || role;
        END LOOP;
    END $$;
    UPDATE thawline_migrations SET revision = 1;
"""

# One script for each revision, from 0. A released script never changes: append another.
MIGRATIONS = (_TABLES, _REVISION_1)

# A role that may create tables gets its own, even if its search path shows those of another schema.
_EXISTS = """
    SELECT pg_backend_pid(), EXISTS (
        SELECT FROM pg_class JOIN pg_namespace AS schema ON schema.oid = relnamespace
        WHERE relname = 'thawline_migrations' AND CASE
            WHEN has_schema_privilege(current_schema(), 'CREATE') THEN nspname = current_schema()
            ELSE nspname = ANY(current_schemas(false))
        END
    )
"""
_LATEST = """
    SELECT v, coalesce(to_jsonb(migration) ->> 'revision', '0')::int
    FROM thawline_migrations AS migration ORDER BY v DESC LIMIT 1
"""

_SETUP_LOCK = int.from_bytes(b"thawline")


async def migrate(database: Database) -> None:
    """Where the tables are up to date, it only reads."""
    async with database.session() as session, session.transaction():
        await session.query("SELECT pg_advisory_xact_lock(%(lock)s)", lock=_SETUP_LOCK)
        [(backend_pid, exists)] = await session.query(_EXISTS)
        database.note_backend(session, backend_pid)
        try:
            for script in MIGRATIONS[await _scripts_applied(session) if exists else 0 :]:
                await session.query(script)
        except psycopg.errors.InsufficientPrivilege as error:
            error.add_note("Run setup() once as a role that may create and alter these tables.")
            raise


async def _scripts_applied(session: Session) -> int:
    for version, revision in await session.query(_LATEST):
        if version > VERSION:
            raise RuntimeError(
                f"the guards' tables have version {version}, and this thawline knows only up to "
                f"{VERSION}: upgrade thawline"
            )
        return int(revision) + 1
    return 0
