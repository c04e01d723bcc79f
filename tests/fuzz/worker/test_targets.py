import json
import socket
import socketserver
import threading

import psycopg
import pytest

from thawline import Schedule, UsageError
from thawline.fuzz.cli.commands import run
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models import moves

ACT = {"effects": ["faulty.py:act"]}
UNASKED = {"answers": [], "faults": "none"}
RACE = Schedule().invoke().resume("A", "yes").freeze("effect").resume("B", "yes")


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


def was_reached(listener):
    try:
        listener.accept()[0].close()
    except BlockingIOError:
        return False
    return True


@pytest.mark.parametrize(
    ("target", "options", "said"),
    [
        ("awkward.py:not_a_graph", {}, "gives a int, not a graph"),
        ("awkward.py:absent", {}, "has no `absent`"),
        ("absent.py:graph", {}, "no such file"),
        ("awkward.py:rejecting", {}, r"KeyError: 'missing' \(awkward.py, line \d+: return"),
        ("awkward.py:quitting", {}, "SystemExit: enough"),
        ("faulty.py:approval", {"answers": []}, '"Publish\\?" needs an --answer'),
        ("faulty.py:approval", {"effects": ["awkward.py:not_a_graph"]}, "not a function"),
        ("faulty.py:approval", {"handlers": "fixes.py:misnamed"}, "takes `reply`; it may take"),
        ("faulty.py:approval", {"schedule": Schedule().invoke().freeze("nowhere")}, "It has: get"),
        ("faulty.py:approval", {"schedule": Schedule().invoke().thaw(7)}, "move 2 .* not apply"),
        ("approval", {}, "is a built-in app"),
    ],
)
def test_an_unusable_target_is_named_with_its_cause(check, target, options, said):
    with pytest.raises(UsageError, match=said):
        check(target, **options)


def test_a_failed_import_shows_the_users_line_and_none_of_ours(check, tmp_path):
    (tmp_path / "broken.py").write_text("import os\nos.environ['NOT_SET']\n")
    with pytest.raises(UsageError, match=r"KeyError: 'NOT_SET' \(.*broken.py, line 2") as raised:
        check(f"{tmp_path}/broken.py:graph")
    assert "zygote" not in str(raised.value)


def test_langgraph_json_names_the_graph_and_its_env_yields_to_ours(check, tmp_path):
    (tmp_path / "made.py").write_text(
        "import os\nfrom faulty import approval\nassert os.environ['A'] + os.environ['B'] == 'xz'"
    )
    (tmp_path / ".env").write_text("A=x\nB='y'\n")
    manifest = {"graphs": {"one": "./made.py:approval", "two": "./absent.py:g"}, "env": ".env"}
    (tmp_path / "langgraph.json").write_text(json.dumps(manifest))
    check(f"{tmp_path}/langgraph.json:one", env={"B": "z"}, faults="none").assert_passed()
    with pytest.raises(UsageError, match=r"one, two"):
        check(f"{tmp_path}/langgraph.json:three")


def test_a_connection_is_refused_even_if_the_app_swallows_the_error(check, listener):
    port = listener.getsockname()[1]
    with pytest.raises(UsageError, match=r"--stub awkward\.py:dials"):
        check("awkward.py:dialling", env={"PORT": str(port)})
    assert not was_reached(listener)
    options = {"env": {"PORT": str(port)}, "allow": [f"127.0.0.1:{port}"], "faults": "none"}
    check("awkward.py:dialling", runs=1, answers=[], **options).assert_passed()
    assert was_reached(listener)


def test_an_async_app_keeps_a_connection_to_an_allowed_address(check):
    class Echo(socketserver.StreamRequestHandler):
        def handle(self):
            for line in self.rfile:
                self.wfile.write(line)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Echo) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        port = server.server_address[1]
        options = {"env": {"PORT": str(port)}, "allow": [f"127.0.0.1:{port}"], "faults": "none"}
        try:
            check("awkward.py:conversing", runs=3, answers=[], **options, **ACT).assert_passed()
        finally:
            server.shutdown()


def test_an_effect_is_replaced_under_each_name_of_its_module(check, monkeypatch, tmp_path):
    (tmp_path / "shop").mkdir()  # With no __init__.py, it has two ways in.
    (tmp_path / "shop" / "till.py").write_text("def ring():\n    raise AssertionError\n")
    (tmp_path / "shop" / "flow.py").write_text(
        "import till\nfrom shop.till import ring\nfrom . import till as sibling\n"
        "from langgraph.func import entrypoint\n"
        "@entrypoint()\ndef flow(_):\n    return [ring(), till.ring(), sibling.ring()]\n"
    )
    monkeypatch.chdir(tmp_path)
    report = check("shop/flow.py:flow", effects=["shop/till.py:ring"], runs=1, **UNASKED)
    assert (report.verdict, report.notes) == ("pass", ())


def test_psycopg_reaches_the_runs_database_and_no_other(check, listener, dsn):
    check("awkward.py:querying", env={"DATABASE_URL": "{dsn}"}, **UNASKED).assert_passed()
    elsewhere = f"postgresql://127.0.0.1:{listener.getsockname()[1]}/production"
    for url in (elsewhere, dsn):  # The second is another database on the run's own server.
        with pytest.raises(UsageError, match=r"refused.*DATABASE_URL=\{dsn\}"):
            check("awkward.py:querying", env={"DATABASE_URL": url})
    assert not was_reached(listener)
    assert psycopg.connect(dsn).execute("SELECT 1").fetchone()


def test_a_pool_opened_at_import_does_not_reach_production(check, listener, tmp_path):
    url = f"postgresql://127.0.0.1:{listener.getsockname()[1]}/production"
    (tmp_path / "pooled.py").write_text(
        f"import psycopg_pool\npsycopg_pool.ConnectionPool({url!r}, open=True).wait()\n"
    )
    with pytest.raises(UsageError, match=r"PoolTimeout.*thawline refused"):
        check(f"{tmp_path}/pooled.py:graph")
    assert not was_reached(listener)


def test_a_stub_replaces_a_function_however_it_is_held(check):
    stubs = ["awkward.py:rate=7", "awkward.py:cached_rate=8"]
    check("awkward.py:rating", stubs=stubs, **UNASKED).assert_passed()


def test_repeats_with_one_idempotency_key_count_once(check):
    options = {"effects": ['awkward.py:charge={"id": "r1"}'], "contract": "at-most-once"}
    assert check("awkward.py:charging", schedule=RACE, **options).verdict == "fail"
    keys = {"charge": "request_id"}
    check("awkward.py:charging", schedule=RACE, effect_keys=keys, **options).assert_passed()


def test_an_invariant_sees_the_ledger_and_the_state(check):
    options = ACT | {"faults": "none", "contract": "at-most-once", "runs": 3}
    holds, breaks = "awkward.py:published_what_was_said", "awkward.py:nothing_published"
    check("faulty.py:approval", invariants=[holds], **options).assert_passed()
    assert "something was published" in str(
        check("faulty.py:approval", invariants=[breaks], **options)
    )


def test_a_target_that_goes_different_ways_is_inconclusive(check):
    report = check("awkward.py:tossing", **ACT)
    assert report.verdict == "inconclusive"
    assert "not deterministic" in report.reason and "`publish`" in report.reason


def test_printing_is_called_out(check):
    report = check("awkward.py:printing", runs=2, **UNASKED)
    assert report.verdict == "pass" and "chatter from a node" in str(report)


@pytest.mark.parametrize(("graph", "said"), [("exiting", "exits"), ("spinning", "hangs")])
def test_a_node_that_exits_or_hangs_in_a_race_is_reported(check, graph, said):
    race = Schedule().invoke().resume("A", "yes").freeze("effect").resume("A", "yes")
    report = check(f"awkward.py:{graph}", schedule=race, hang_time=3, **ACT)
    (finding,) = report.findings
    assert finding.anomaly == "stuck-thread" and f"a worker {said} (after `node " in finding.story


def test_an_undisturbed_run_that_breaks_off_is_never_the_reference(check):
    report = check("awkward.py:exiting_on_no")
    assert (report.verdict, report.findings) == ("inconclusive", ())
    assert 'answered with "no", a worker exits' in report.reason


def test_a_node_that_never_returns_even_undisturbed_is_inconclusive(check):
    report = check("awkward.py:waiting")
    assert report.verdict == "inconclusive" and "waits for ever" in report.reason


def test_a_streaming_caller_may_answer_before_the_question_is_stored(check):
    hasty = (
        Schedule().invoke().delay("put (step 0)").freeze("chunk __interrupt__").resume("B", "yes")
    )
    assert check("faulty.py:approval", stream=True, schedule=hasty, **ACT).verdict == "fail"
    check("faulty.py:approval", stream=True, faults="none", **ACT).assert_passed()


def test_secrets_stay_out_of_cases_and_reports(check, capsys):
    secrets = ["swordfish", "s-91ab77", "770912"]
    report = check(
        "awkward.py:telling",
        config={"configurable": {"api_key": secrets[0]}},
        context={"session": secrets[1], "role": "admin"},
        env={"PIN": secrets[2]},
        faults="none",
        runs=1,
        **ACT,
    )
    (finding,) = report.findings
    written = finding.case.read_text() + str(report)
    assert "admin" in written and not any(secret[:5] in written for secret in secrets)
    assert run(["replay", str(finding.case)]) == 1


def test_what_a_target_prints_is_heard_again_after_it_was_taken(testbed, check):
    target = Target("awkward.py:printing", inputs=({"topic": "tea"},), answers=("yes",))
    with testbed.runner(Plan(target)) as runner:
        evaluator = GraphEvaluator(testbed, runner, Plan(target))
        testbed.take_output()
        evaluator.run(moves.Schedule(moves.Setup()))
        assert testbed.take_output().startswith("chatter from a node")
