"""Bugs that once passed, each beside the correct app that must not be blamed."""

import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from support.small_apps import ACT, approval, subjects
from thawline import Schedule
from thawline.fuzz.cli.commands import run

LOCKED = {"guard": "advisory-lock"}
BOOKING = """
    import logging, psycopg, urllib.request as web
    from langgraph.config import get_store

    def sql(statement):
        with psycopg.connect(os.environ["URL"]) as database:
            database.execute(statement)

    def post(headers):
        web.urlopen(web.Request(os.environ["SITE"], b"1", headers)).close()

    sql("CREATE TABLE IF NOT EXISTS rooms (n int UNIQUE, at timestamptz)")
    os.chdir(tempfile.gettempdir())
    logging.basicConfig(filename="rooms.log")
    lite = sqlite3.connect("rooms.db", isolation_level=None, check_same_thread=False)
    lite.execute("CREATE TABLE IF NOT EXISTS rooms (n UNIQUE)")

    @tool
    def book() -> str:
        "Books, then asks."
        {}
        return interrupt("Mail too?")
"""


@pytest.fixture(scope="module")
def site():
    class Accepting(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(1)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Accepting) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize(
    ("act", "repeats"),
    [
        ('with open("booked", "a") as file: file.write("1")', True),
        ('Path("booked").write_text("1")', False),
        ('lite.execute("INSERT INTO rooms VALUES (NULL)")', True),
        ('lite.execute("REPLACE INTO rooms VALUES (1)")', False),
        ('sql("INSERT INTO rooms VALUES (NULL)")', True),
        ('sql("INSERT INTO rooms VALUES (1) ON CONFLICT (n) DO UPDATE SET at = now()")', False),
        ('get_store().put(("rooms",), str(len(get_store().search(("rooms",)))), {})', True),
        ('get_store().put(("rooms",), "one", {})', False),
        ('logging.error("about to ask")', False),
        ("post({})", True),
        ('post({"Idempotency-Key": "1"})', False),
    ],
)
def test_a_tool_that_acts_and_then_asks(project, site, act, repeats):
    top = BOOKING.replace("{}", act)
    env = {"URL": "{dsn}", "SITE": f"http://{site}"}
    report = project.fuzz("book.invoke({})", top, env=env, allow=[site], faults="none", runs=2)
    assert (subjects(report), report.verdict) == (
        ({"book"}, "fail") if repeats else (set(), "pass")
    )
    assert "`book`: its body is entered twice" in str(report)


@pytest.mark.parametrize("faults", ["overlap", "crash"])
@pytest.mark.parametrize(
    ("key", "repeats"),
    [("int(time.time())", True), ("time.strftime('%F', time.gmtime())", True), ("'A-17'", False)],
)
def test_a_key_must_not_depend_on_the_time(project, key, repeats, faults):
    options = {"effect_keys": {"act": "key"}, "contract": "at-most-once", "faults": faults}
    report = project.fuzz(f"act(key={key})", runs=8, **options, **ACT)
    assert report.verdict == ("fail" if repeats else "pass")
    if repeats and faults == "overlap":
        assert "a second passes" in report.findings[0].story
        assert run(["replay", str(report.findings[0].case)]) == 1


def test_an_app_may_count_days(project):
    start = "lambda state: {'result': time.gmtime().tm_yday}"
    app = approval("act(); return {'result': time.gmtime().tm_yday != state['result']}")
    app = app.replace('START, "ask")', f'"start", "ask").add_node("start", {start})')
    project.write({"app.py": app + 'graph.add_edge(START, "start")'})
    project.check("app.py:graph", runs=60, **LOCKED, **ACT).assert_passed()


def test_a_large_database_is_watched_too(project):
    top = BOOKING.replace("{}", 'lite.execute("UPDATE rooms SET n = n + 1 WHERE n < 9")') + (
        '    lite.execute("INSERT OR IGNORE INTO rooms VALUES (1), (zeroblob(3000000))")'
    )
    report = project.fuzz("book.invoke({})", top, env={"URL": "{dsn}"}, faults="none", runs=1)
    assert "changes rooms.db" in report.findings[0].story


def test_a_file_lock_is_a_fix(project):
    top = """
        import fcntl, thawline
        from langgraph.types import Command

        def locked(graph, config, input):
            with open(Path(tempfile.gettempdir(), "thread.lock"), "w") as file:
                fcntl.flock(file, fcntl.LOCK_EX)
                graph.invoke(input, config)

        handlers = thawline.Handlers(
            invoke=locked,
            resume=lambda graph, config, answer: locked(graph, config, Command(resume=answer)),
        )
    """
    project.fuzz("act()", top, handlers="app.py:handlers", runs=20, **ACT).assert_passed()


def test_an_invariant_sees_ids_and_times_as_the_effect_got_them(project):
    top = """
        import datetime, uuid
        def same(ledger, state): return ledger[0]["arguments"]["what"] == state["result"]
    """
    body = """
        thread = config["metadata"]["thread_id"]
        what = [state["topic"], uuid.uuid4(), datetime.datetime.now(), thread]
        act(*what)
        return {"result": what}
    """
    inputs = [{"topic": "550e8400-e29b-41d4-a716-446655440001"}]
    report = project.fuzz(body, top, inputs=inputs, invariants=["app.py:same"], **LOCKED, **ACT)
    report.assert_passed()


@pytest.mark.parametrize("source", ["random", "random.SystemRandom()"])
def test_a_question_may_be_worded_at_random(project, source):
    question = f"' '.join({source}.sample('shall I go on with it now or not'.split(), 9))"
    project.fuzz("act()", question=question, runs=20, **LOCKED, **ACT).assert_passed()
    report = project.fuzz("act()", question=question, contract="at-most-once", runs=2, **ACT)
    assert subjects(report) == {"act"}


def test_a_slow_node_is_no_hang(project, monkeypatch):
    monkeypatch.setattr("thawline.fuzz.driver.hang_time.USUAL_SECONDS", 0.1)
    body = "import select; select.select([], [], [], 0.3)"
    report = project.fuzz(body, runs=3, **LOCKED)
    assert (report.verdict, report.notes) == ("pass", ())
    report = project.fuzz("while True: pass", hang_time=1)
    assert report.verdict == "inconclusive" and "--hang-time" in report.reason


def test_one_seed_gives_the_same_thread_ids_and_another_seed_others(project):
    def first_id(seed):
        body = "print(config['metadata']['thread_id'][::-1])"
        return project.fuzz(body, faults="none", runs=1, seed=seed).notes

    assert first_id(1) == first_id(1) != first_id(2)


def test_an_app_may_treat_a_rare_thread_apart(project):
    body = "return {'result': config['metadata']['thread_id'].endswith('15')}"
    project.fuzz(body, runs=20, **LOCKED).assert_passed()


def test_a_run_that_is_taken_up_without_a_handler_is_not_held_to_what_handlers_return(project):
    top = """
        import thawline
        from langgraph.types import Command

        def invoke(graph, input, config): graph.invoke(input, config)
        def resume(graph, answer, config): graph.invoke(Command(resume=answer), config)
        handlers = thawline.Handlers(invoke=invoke, resume=resume)
    """
    broken_off = Schedule().invoke().crash("node ask").proceed("B")
    report = project.fuzz("pass", top, handlers="app.py:handlers", schedule=broken_off)
    assert report.verdict == "pass"


def test_the_app_logs_as_it_would_anywhere(project):
    top = """
        import logging
        logging.basicConfig(filename=Path(tempfile.gettempdir(), "audit.log"), level="INFO")
    """
    body = """
        logging.info("approved")
        assert "approved" in Path(tempfile.gettempdir(), "audit.log").read_text()
    """
    assert project.fuzz(body, top, faults="none", runs=3).verdict == "pass"
