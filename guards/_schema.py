"""The guards' tables, and the migrations that make them."""

from thawline.guards._database import Database

# One script for each version, from 1. A released script never changes: append another.
MIGRATIONS = (
    """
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
    """,
)

_SETUP_LOCK = int.from_bytes(b"thawline")


async def migrate(database: Database) -> None:
    async with database.session() as session, session.transaction():
        # A stricter level would hide the work of the process that held the lock before us.
        await session.query("SET TRANSACTION ISOLATION LEVEL READ COMMITTED")
        await session.query("SELECT pg_advisory_xact_lock(%(lock)s)", lock=_SETUP_LOCK)
        await session.query("CREATE TABLE IF NOT EXISTS thawline_migrations (v int PRIMARY KEY)")
        [(found,)] = await session.query("SELECT coalesce(max(v), 0) FROM thawline_migrations")
        if found > len(MIGRATIONS):
            raise RuntimeError(
                f"the guards' tables have version {found}, and this thawline knows only up to "
                f"{len(MIGRATIONS)}: upgrade thawline"
            )
        for version, script in enumerate(MIGRATIONS[found:], start=found + 1):
            for statement in filter(str.strip, script.split(";")):
                await session.query(statement)
            await session.query("INSERT INTO thawline_migrations VALUES (%(v)s)", v=version)
