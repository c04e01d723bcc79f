import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import trio
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.runs import CORPUS, RACE, effect_calls, planted
from support.workers import SharedWorkers
from thawline.fuzz.driver.testbed import in_testbed
from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres import server as servers
from thawline.fuzz.postgres.database import Database

CONTENTS = """
    SELECT ARRAY(SELECT nspname::text FROM pg_namespace WHERE nspname !~ '^pg_' ORDER BY 1),
        ARRAY(SELECT relname::text FROM pg_class WHERE relnamespace = 'public'::regnamespace),
        ARRAY(SELECT proname::text FROM pg_proc WHERE pronamespace = 'public'::regnamespace),
        ARRAY(SELECT (xmin, thread_id)::text FROM public.checkpoints),
        ARRAY(SELECT datname::text FROM pg_database WHERE pg_get_userbyid(datdba) = current_user)
"""


@pytest.mark.parametrize("mode", ["database", "schema"])
def test_dsn_leaves_what_was_there_untouched(dsn, mode):
    role = f"may_create_a_{mode}"
    with psycopg.connect(dsn, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN {'CREATEDB' * (mode == 'database')}")
        admin.execute(f"ALTER DATABASE {conninfo_to_dict(dsn)['dbname']} OWNER TO {role}")
    users_dsn = make_conninfo(dsn, user=role)
    with psycopg.connect(users_dsn, autocommit=True) as user:
        user.execute("CREATE TABLE checkpoints AS SELECT 'precious' AS thread_id")
        before = user.execute(CONTENTS).fetchone()

        def approve(testbed):
            with closing(SharedWorkers(testbed)) as workers:
                played, _ = workers.play("approval", guard="claim")
                return played, user.execute(CONTENTS).fetchone()

        played, during = in_testbed(users_dsn, approve)

        assert effect_calls(played) == [2]
        grown = [len(now) - len(then) for now, then in zip(during, before, strict=True)]
        assert grown == ([0, 0, 0, 0, 1] if mode == "database" else [1, 0, 0, 0, 0])
        assert user.execute(CONTENTS).fetchone() == before


@pytest.mark.skipif(servers.find_pgbouncer() is None, reason="PgBouncer is not installed")
def test_transaction_pooling_defeats_a_session_lock(workers):
    direct, _ = workers.play("approval", *RACE, guard=planted("SessionLock"))
    pooled, _ = workers.play("approval", *RACE, guard=planted("SessionLock"), pgbouncer=True)
    assert (effect_calls(direct), effect_calls(pooled)) == ([2], [3, 2])


@pytest.mark.skipif(servers.find_pgbouncer() is None, reason="PgBouncer is not installed")
def test_the_first_pooled_session_is_on_the_virtual_clock(dsn):
    async def seconds_now():
        scratch = servers.Scratch(dsn, "pooled")
        async with servers.pgbouncer(scratch) as pooler:
            with closing(Database(scratch, pooler)) as database, psycopg.connect(pooler) as client:
                database.clear(60)
                return client.execute("SELECT extract(epoch FROM now())").fetchone()

    assert trio.run(seconds_now) == (60,)


def test_a_missing_pgbouncer_is_named(workers, monkeypatch):
    workers.close()
    monkeypatch.setattr(servers, "find_pgbouncer", lambda: None)
    with pytest.raises(UsageError, match=r"not installed.*apt install pgbouncer"):
        workers.play("approval", pgbouncer=True)


@pytest.mark.skipif(servers.find_pgbouncer() is None, reason="PgBouncer is not installed")
def test_servers_stop_under_a_shell_that_ignores_sigquit():
    case = CORPUS / "approval-double-deletion.json"
    command = [Path(sys.executable).with_name("thawline"), "replay", "--pgbouncer", case]
    in_background = ["sh", "-c", '"$@" & wait $!', "sh", *command]
    assert subprocess.run(in_background, capture_output=True, timeout=120).returncode == 1
