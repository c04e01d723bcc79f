"""What makes a run quicker must change nothing that it shows."""

import os
import subprocess
import sys
import threading
from contextlib import closing
from dataclasses import replace

import psycopg
import pytest

from support.runs import ALL, ASK, LAST_PUT, RACE, answer
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.affinity import SharedCore
from thawline.fuzz.driver.world import World
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.postgres.server import Scratch
from thawline.fuzz.protocol.control import EPOCH
from thawline.models.moves import Disturb, Schedule, Setup

INSIDE_PUT = f"sql INSERT checkpoints in {LAST_PUT}"
needs_two_cores = pytest.mark.skipif(
    sys.platform != "linux" or len(os.sched_getaffinity(0)) < 2, reason="needs Linux and two cores"
)


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize(
    "moves",
    [
        RACE,
        (ASK, answer(2), Disturb("freeze", INSIDE_PUT), answer(3, "B")),
        (ASK, answer(2), Disturb("crash", INSIDE_PUT)),
        (ASK, answer(2), Disturb("fail-after", LAST_PUT)),
        (ASK, answer(2), Disturb("partition", LAST_PUT), answer(3, "B")),
    ],
)
def test_batched_writes_give_the_run_that_single_statements_give(
    workers, monkeypatch, moves, use_async
):
    evaluator = workers.evaluator(Plan(Target("approval"), faults=ALL))
    schedule = Schedule(Setup(use_async=use_async), moves)
    batched, _ = evaluator.run(schedule)
    assert batched.moves == moves
    never = property(lambda stage: False, lambda stage, value: None)
    monkeypatch.setattr(World, "may_batch", never, raising=False)
    assert evaluator.run(schedule)[0] == batched


@pytest.fixture
def empty_database(dsn):
    with closing(Database(Scratch(dsn, "shortcuts"), None)) as database:
        database.clear(EPOCH)
        yield database


@pytest.fixture
def database(empty_database, dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute("CREATE TABLE notes AS SELECT 'first' AS note")
    empty_database.remember()
    return empty_database


def ask(dsn, query):
    with psycopg.connect(dsn) as connection:
        return connection.execute(query).fetchall()


def test_tables_that_refer_to_each_other_are_reset(empty_database, dsn):
    add = "WITH page AS (INSERT INTO pages VALUES ({0}, {0})) INSERT INTO edits VALUES ({0}, {0})"
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE pages (id int PRIMARY KEY, latest int);"
            "CREATE TABLE edits (id int PRIMARY KEY, page int REFERENCES pages);"
            "ALTER TABLE pages ADD FOREIGN KEY (latest) REFERENCES edits;" + add.format(1)
        )
        empty_database.remember()
        connection.execute(add.format(2))
    empty_database.reset()
    assert ask(dsn, "SELECT * FROM pages, edits") == [(1, 1, 1, 1)]


def test_inherited_rows_come_back_once_and_in_their_own_table(empty_database, dsn):
    with psycopg.connect(dsn, autocommit=True) as connection:
        connection.execute(
            "CREATE TABLE links (note text);"
            "CREATE TABLE drafts (note text PRIMARY KEY);"
            "CREATE TABLE notes (note text);"
            "ALTER TABLE drafts INHERIT notes;"
            "ALTER TABLE links ADD FOREIGN KEY (note) REFERENCES drafts;"
            "INSERT INTO drafts VALUES ('first'); INSERT INTO links VALUES ('first')"
        )
    empty_database.remember()
    empty_database.reset()
    rows = ask(dsn, "SELECT tableoid::regclass::text, note FROM notes")
    assert rows == [("drafts", "first")]


def test_a_run_on_another_day_has_that_day_in_postgres_too(workers, database, dsn):
    pool = workers.evaluator(Plan(Target("approval"))).runner.pool
    days = []
    for randomness in (0, 1, 0):
        World(pool, database, Setup(), "thread", randomness).start()
        days.append(ask(dsn, "SELECT now()"))
    assert days[0] == days[2] != days[1]


@pytest.fixture
def process():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        yield child.pid


def cores_after(process, *steps):
    """In a thread of its own, since the one that uses a `SharedCore` moves too."""
    counts = []

    def work():
        core = SharedCore(lambda: [process])
        for step in steps:
            step(core)
            assert os.sched_getaffinity(process) == os.sched_getaffinity(0)
            counts.append(len(os.sched_getaffinity(process)))

    thread = threading.Thread(target=work)
    thread.start()
    thread.join()
    return counts


def quick_gates(core):
    core.note_run(gates=1000, seconds=1)


@needs_two_cores
def test_a_job_shares_one_core_until_it_ends(process):
    assert cores_after(process, quick_gates, SharedCore.release) == [
        1,
        len(os.sched_getaffinity(0)),
    ]


@needs_two_cores
@pytest.mark.parametrize("is_shared", [True, False])
def test_a_new_worker_joins_the_others_at_once(process, is_shared):
    everywhere = os.sched_getaffinity(0)

    def replace_worker(core):
        os.sched_setaffinity(process, everywhere)
        core.take_in_new()

    counts = cores_after(process, *[quick_gates] * is_shared, replace_worker)
    assert counts[-1] == (1 if is_shared else len(everywhere))


@needs_two_cores
def test_an_app_that_computes_between_gates_gets_all_cores_back(process):
    counts = cores_after(process, quick_gates, lambda core: core.note_run(gates=10, seconds=1))
    assert counts == [1, len(os.sched_getaffinity(0))]


@needs_two_cores
def test_the_users_own_threads_keep_their_cores(workers, monkeypatch):
    monkeypatch.setattr("thawline.fuzz.driver.affinity._REVIEW_SECONDS", 0)
    monkeypatch.setattr("thawline.fuzz.driver.affinity._SECONDS_PER_GATE_MAX", 10)
    before, evaluator = os.sched_getaffinity(0), workers.evaluator(Plan(Target("approval")))
    evaluator.run(Schedule(Setup()))
    assert len(os.sched_getaffinity(evaluator.runner.pool._processes()[0])) == 1
    assert os.sched_getaffinity(0) == before


def test_no_process_of_a_users_server_is_moved(workers):
    runner = workers.evaluator(Plan(Target("approval"))).runner
    assert runner.database.own_processes() == []
    database = runner.database
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(database, "_scratch", replace(database._scratch, is_embedded=True))
        assert database.own_processes()
