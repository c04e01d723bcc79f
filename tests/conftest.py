import itertools
import threading
from contextlib import closing

import psycopg
import pytest
import trio
from hypothesis import settings
from psycopg.conninfo import make_conninfo

from support.workers import SharedWorkers
from thawline.fuzz.driver.background import background_testbed
from thawline.fuzz.postgres.server import scratch_database

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

_database_numbers = itertools.count()


def pytest_addoption(parser):
    parser.addoption(
        "--update-reports", action="store_true", help="rewrite expected reports and cases' stories"
    )


@pytest.fixture(scope="session")
def server():
    """The DSN of one embedded Postgres for the whole test run."""
    started, ended, found = threading.Event(), threading.Event(), []

    async def serve():
        try:
            async with scratch_database(None) as scratch:
                found.append(scratch.dsn)
                started.set()
                await trio.to_thread.run_sync(ended.wait)
        finally:
            started.set()

    thread = threading.Thread(target=trio.run, args=(serve,), daemon=True)
    thread.start()
    started.wait()
    yield found[0]
    ended.set()
    thread.join()


@pytest.fixture
def dsn(server):
    """A fresh, empty database."""
    name = f"test_{next(_database_numbers)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name}")
        yield make_conninfo(server, dbname=name)
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture(scope="session")
def workers(server):
    """Real workers, which stay up from test to test for as long as the target is the same."""
    with background_testbed(server) as testbed, closing(SharedWorkers(testbed)) as shared:
        yield shared


@pytest.fixture
def testbed(workers):
    """The same testbed with no runner open, for code that opens its own."""
    workers.close()
    return workers.testbed
