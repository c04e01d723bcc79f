"""A replaced function never runs, under any name. Nor is the app's own cache or database used."""

import json
import sqlite3
import subprocess
import sys
from contextlib import closing

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict, make_conninfo

from support.runs import SUPPORT
from support.small_apps import approval, subjects
from thawline import Schedule, UsageError

ALONE = {"faults": "none", "runs": 2}
RACE = Schedule().invoke().resume("A", "yes").freeze("effect ring in work").resume("B", "yes")
RING = "def ring(door='front'):\n    raise AssertionError\n"


@pytest.mark.parametrize("spec", ["src/bell/world.py", "bell.world", "src/bell/__init__.py"])
def test_in_a_src_package(project, check, spec):
    project.write(
        {
            "langgraph.json": json.dumps({"graphs": {"bell": "./src/bell/flow.py:graph"}}),
            "src/bell/__init__.py": "from bell.flow import graph, ring",
            "src/bell/world.py": RING,
            "src/bell/flow.py": approval("ring()", "from bell.world import ring"),
        }
    )
    assert subjects(check("langgraph.json", effects=[f"{spec}:ring"], schedule=RACE)) == {"ring"}


TOOL = """
class Bell(BaseTool):
    name: str = "bell"
    description: str = "Ring."
    def _run(self, door: str): raise AssertionError
    async def _arun(self, door: str): raise AssertionError
ring = Bell()
"""
HIDING = """
table = {}
def listed(function):
    table["bell"] = function
    return lambda: None
"""
PARTIAL_TOOL = """
import functools
from langchain_core.tools import StructuredTool
ring = StructuredTool(name="bell", args_schema={"type": "object"}, func=functools.partial(act, 1))
"""
IN_THREAD = """
import functools
def in_thread(function):
    async def wrapper(): return await asyncio.to_thread(function)
    return functools.wraps(function)(wrapper)
"""
TO_THE_END = """
import functools
def to_the_end(function): return functools.wraps(function)(lambda: asyncio.run(function()))
"""
OBJECT = """
class Bell:
    def __call__(self): raise AssertionError
table = [Bell()]
ring = table[0]
"""


@pytest.mark.parametrize(
    ("top", "body"),
    [
        (TOOL, "await ring.ainvoke('front')"),
        (TOOL, "ring.invoke('front')"),
        (f"{RING}ring()", "ring()"),
        (f"import functools\n@functools.cache\n{RING}", "ring.__wrapped__()"),
        (f"{HIDING}@listed\n{RING}", "table['bell']()"),
        (f"from langgraph.func import task\n@task\n{RING}", "ring().result()"),
        (PARTIAL_TOOL, "ring.invoke({})"),
        (f"{IN_THREAD}@in_thread\n{RING}", "await ring()"),
        (f"{TO_THE_END}@to_the_end\nasync {RING}", "ring()"),
        (OBJECT, "table[0]()"),
        ("import functools\ntable = [functools.partial(act)]\nring = table[0]", "table[0]()"),
        (
            f"{RING}from importlib.util import *\nspec = spec_from_file_location('twin', __file__)",
            "spec.loader.exec_module(twin := module_from_spec(spec)); twin.ring()",
        ),
    ],
    ids=[
        "_arun",
        "_run",
        "import",
        "unwrapped",
        "hidden",
        "task",
        "tool of a partial",
        "made async",
        "made sync",
        "object",
        "partial",
        "copy",
    ],
)
def test_however_it_is_reached(project, top, body):
    project.fuzz(body, top, effects=["app.py:ring"], **ALONE).assert_passed()


def test_naming_one_body_of_a_tool_replaces_both(project):
    body = "await ring.ainvoke('front')"
    project.fuzz(body, TOOL, effects=["app.py:Bell._run"], **ALONE).assert_passed()


def test_a_library_function_is_replaced_before_any_spec_imports_the_app(project):
    options = {"stubs": ["app.py:act"], "effects": ["os:remove"]}
    project.fuzz("table[0]('absent')", "table = [os.remove]", **options, **ALONE).assert_passed()


def test_a_copy_that_cannot_be_replaced_stops_the_command(project):
    project.write({"world.py": RING})
    with pytest.raises(UsageError, match="`ring` could not be replaced"):
        project.fuzz("runpy.run_path('world.py')", "import runpy", effects=["world.py:ring"])


@pytest.mark.parametrize("level", ["view", "python"])
def test_the_node_cache_is_the_runs_own_and_works(project, monkeypatch, level):
    pytest.importorskip("langgraph.cache.sqlite")
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    with closing(sqlite3.connect("cache.db")) as cache:
        cache.executescript(
            "CREATE TABLE cache (ns, key, expiry, encoding, val); INSERT INTO cache (ns) VALUES (1)"
        )
    top = """
        from langgraph.cache.sqlite import SqliteCache
        from langgraph.types import CachePolicy
        inner = StateGraph(State).add_node("dear", lambda s: act(), cache_policy=CachePolicy())
        inner = inner.add_edge(START, "dear").compile(False, cache=SqliteCache(path="cache.db"))
        def once(ledger): return len(ledger) == 1
    """
    options = {"effects": ["app.py:act"], "invariants": ["app.py:once"], "writable": ["."]}
    project.fuzz("inner.invoke({}); inner.invoke({})", top, **options, **ALONE).assert_passed()
    with closing(sqlite3.connect("cache.db")) as cache:
        assert cache.execute("SELECT ns FROM cache").fetchall() == [(1,)]


def test_a_table_that_a_node_creates_is_emptied_too(project):
    body = """
        with psycopg.connect(os.environ["URL"]) as database:
            database.execute("CREATE TABLE IF NOT EXISTS paid (id serial, n int PRIMARY KEY)")
            added = database.execute("INSERT INTO paid (n) VALUES (1) RETURNING id")
            assert added.fetchone() == (1,)
    """
    project.fuzz(body, "import psycopg", env={"URL": "{dsn}"}, **ALONE).assert_passed()


@pytest.fixture
def restricted(dsn):
    """The DSN of a role that may not create databases, whose `orders` must stay whole."""
    role = f"owner_of_{conninfo_to_dict(dsn)['dbname']}"
    with psycopg.connect(dsn, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN")
        admin.execute(f"ALTER DATABASE {conninfo_to_dict(dsn)['dbname']} OWNER TO {role}")
        admin.execute(f"SET ROLE {role}; CREATE TABLE public.orders AS SELECT 1 AS id")
        yield make_conninfo(dsn, user=role)
        assert admin.execute("SELECT * FROM public.orders").fetchall() == [(1,)]


@pytest.mark.parametrize(
    ("connection", "options"),
    [
        ("psycopg.connect(os.environ['URL'], autocommit=True)", {"env": {"URL": "{dsn}"}}),
        ("None", {"saver": "app.py:act"}),
    ],
)
def test_with_only_a_schema_the_apps_own_sql_is_refused(project, restricted, connection, options):
    top = "import psycopg"
    with pytest.raises(UsageError, match="CREATEDB"):
        project.fuzz(
            f"{connection}.execute('DELETE FROM public.orders')", top, dsn=restricted, **options
        )


def test_with_only_a_schema_an_app_without_sql_still_runs(project, restricted):
    top = "from langgraph.config import get_store"
    options = {"dsn": restricted, "guard": "once", "saver": "postgres-pool", "runs": 4}
    project.fuzz("get_store().put(('a',), 'b', {})", top, **options).assert_passed()


def test_no_driver_reaches_the_users_server_at_its_real_address(project, server):
    path = f"{conninfo_to_dict(server)['host']}/.s.PGSQL.5432"
    with pytest.raises(UsageError, match="tried to connect"):
        project.fuzz(f"socket.socket(socket.AF_UNIX).connect({path!r})")


@pytest.fixture
def over_tcp(server):
    """A port of this machine that leads to the tests' server."""
    path = f"{conninfo_to_dict(server)['host']}/.s.PGSQL.5432"
    command = [sys.executable, SUPPORT / "tcp_proxy.py", path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as proxy:
        yield f"postgresql://postgres@localhost:{int(proxy.stdout.readline())}/postgres"
        proxy.kill()


@pytest.mark.parametrize("level", ["view", "landlock"])
def test_a_server_on_tcp_stays_reachable(project, monkeypatch, over_tcp, level):
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    body = "psycopg.connect(os.environ['URL']).execute('SELECT').connection.close(); act()"
    options = {"env": {"URL": "{dsn}"}, "effects": ["app.py:act"], "guard": "advisory-lock"}
    project.fuzz(body, "import psycopg", dsn=over_tcp, **options).assert_passed()
