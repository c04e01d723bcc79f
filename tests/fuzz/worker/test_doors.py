"""Behind each door a racy fix fails, with both statements in its story, and a right one passes."""

import pytest

import thawline
from support.doors import REDIS, needs_redis

SQL = ("`SELECT decided`", "INSERT decided")
COMMANDS = ("`EXISTS decided:<thread>`", "SET decided:<thread>")
DOORS = [
    *(
        pytest.param(door, SQL, id=door)
        for door in (
            *("asyncpg", "psycopg2", "pg8000", "sqlite", "aiosqlite"),
            *("sqlalchemy_asyncpg", "sqlalchemy_psycopg2", "sqlalchemy_pg8000"),
        )
    ),
    *(
        pytest.param(door, COMMANDS, marks=needs_redis, id=door)
        for door in ("redis", "async_redis")
    ),
]
QUEUES = ["queue", "table", pytest.param("list", marks=needs_redis)]


@pytest.fixture
def behind(check):
    def search(handlers, **options):
        options = {"answers": ["yes"], "contract": "at-most-once", "runs": 40} | options
        options |= REDIS if "redis" in handlers or "list" in handlers else {}
        return check(
            "doors.py:graph",
            effects=["doors.py:charge"],
            handlers=f"doors.py:{handlers}",
            **options,
        )

    return search


@pytest.mark.parametrize(("door", "statements"), DOORS)
def test_a_check_and_then_a_write_fails(behind, door, statements):
    (finding,) = behind(f"racy_{door}", max_findings=1).findings
    story = " ".join(finding.story.replace("│", " ").split())
    assert finding.anomaly == "duplicate-effect"
    assert story.count(statements[0]) == 2 and statements[1] in story


@pytest.mark.parametrize(("door", "statements"), DOORS)
def test_one_atomic_statement_passes(behind, door, statements):
    behind(f"right_{door}", contract="exactly-once").assert_passed()


@pytest.mark.parametrize("door", ["asyncpg", "psycopg2", "sqlalchemy_pg8000", "sqlalchemy_asyncpg"])
def test_a_cut_or_a_crash_is_no_finding_by_itself(behind, door):
    behind(f"right_{door}", faults="overlap,partition,crash", runs=30).assert_passed()


@pytest.mark.parametrize("door", ["asyncpg", "psycopg2"])
def test_a_statement_that_meets_a_lock_waits(behind, door):
    schedule = thawline.Schedule().invoke("A").resume("A", "yes").freeze("sql COMMIT")
    behind(
        f"right_{door}", schedule=schedule.resume("B", "yes"), contract="exactly-once"
    ).assert_passed()
    (finding,) = behind(
        f"racy_{door}", schedule=schedule.resume("B", "yes").thaw(2).freeze("effect").thaw(3)
    ).findings
    assert "call 3 waits" in finding.story


@needs_redis
def test_a_lock_with_a_time_limit_holds_until_it_expires(behind):
    behind("redis_lock", contract="exactly-once").assert_passed()
    (finding,) = behind(
        "redis_lock", faults="overlap,lease-expiry", runs=200, max_findings=1
    ).findings
    assert "lease-expiry" in finding.faults


@pytest.mark.parametrize("kind", QUEUES)
def test_consumers_race_each_other(behind, kind):
    (finding,) = behind(f"racy_{kind}", max_findings=1).findings
    assert finding.anomaly == "duplicate-effect"


@pytest.mark.parametrize("kind", QUEUES)
def test_a_consumer_that_claims_its_job_passes(behind, kind):
    behind(f"right_{kind}", contract="exactly-once", answers=["yes", "no"]).assert_passed()
