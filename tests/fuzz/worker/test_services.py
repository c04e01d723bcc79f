"""Whole services, and work that goes on after the reply."""

import socketserver
import subprocess
import threading

import pytest

from support.doors import needs_redis
from support.small_apps import ACT, subjects
from thawline import UsageError
from thawline.fuzz.redis.resp import Client
from thawline.fuzz.redis.server import find_redis

ONCE = {"contract": "at-most-once", "max_findings": 1}


@pytest.fixture
def service(check):
    return lambda **options: check(
        "doors.py:graph", effects=["doors.py:charge"], answers=["yes"], **options
    )


@pytest.mark.parametrize(
    "way", [{"handlers": "service.py:in_background"}, {"server": "service.py:app"}]
)
def test_a_service_runs_with_its_lifespan(service, way):
    assert subjects(service(**way, **ONCE)) == {"charge"}


def test_a_4xx_in_an_undisturbed_run_is_wrong_usage(service):
    with pytest.raises(UsageError, match="POST /nowhere/<thread> gives 404"):
        service(handlers="service.py:mistyped")


def test_a_5xx_is_an_error_unless_a_fault_caused_it(service):
    raced = service(handlers="service.py:raises_500", contract="at-least-once", runs=40)
    assert any(
        "gives 500" in one.story for one in raced.findings if one.anomaly == "unexpected-error"
    )
    faulty = service(handlers="service.py:raises_500", faults="saver-error", runs=20)
    assert "unexpected-error" not in {one.anomaly for one in faulty.findings}


LATER = {
    "task": "await asyncio.sleep(0)\nkept.append(asyncio.create_task(later()))",
    "timer": "threading.Timer(SECONDS, act).start()",
}


def later(seconds):
    return f"""
        import threading
        SECONDS, kept = {seconds}, []
        async def later():
            await asyncio.sleep(SECONDS)
            act()
        """


@pytest.mark.parametrize("how", LATER)
def test_an_effect_after_the_reply_counts(project, how):
    report = project.fuzz(LATER[how], later(45), **ACT, **ONCE)
    assert subjects(report) == {"act"} and "its work goes on" in report.findings[0].story, str(
        report
    )
    project.fuzz(LATER[how], later(45), faults="none", **ACT).assert_passed()


def test_a_crash_loses_it(project):
    assert subjects(
        project.fuzz(LATER["timer"], later(1), faults="crash", **ACT), "lost-effect"
    ) == {"act"}


def test_one_that_is_put_off_for_longer_is_untested(project):
    assert project.fuzz(LATER["timer"], later(61), **ACT, **ONCE).verdict == "inconclusive"


def test_an_unknown_protocol_is_held_at_each_request(project):
    seen = set()

    class Register(socketserver.StreamRequestHandler):
        def handle(self):
            for verb, name in map(bytes.split, self.rfile):
                self.wfile.write(b"y" if name in seen else b"n")
                seen.update([name] * (verb == b"add"))

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Register) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        top = f"""
            def knows(verb, config):
                with socket.create_connection({server.server_address}) as to:
                    to.sendall(f"{{verb}} {{config['configurable']['thread_id']}}\\n".encode())
                    return to.recv(1) == b"y"
            """
        options = {"allow": [f"127.0.0.1:{server.server_address[1]}"], **ACT, **ONCE}
        racy = project.fuzz("knows('has', config) or (knows('add', config), act())", top, **options)
        right = project.fuzz("knows('add', config) or act()", top, **options)
        server.shutdown()
    assert (racy.verdict, right.verdict) == ("fail", "pass")


@needs_redis
def test_a_redis_that_thawline_did_not_start_is_never_emptied_or_expired(check, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("r") / "s")
    command = [find_redis(), "--port", "0", "--unixsocket", path, "--save", ""]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            next(line for line in server.stdout if "ready to accept" in line.lower())
            (client := Client(path)).ask("SET", "precious", "1", "EX", "600")
            options = {"env": {"REDIS_URL": f"unix://{path}"}, "allow": [path], "answers": ["yes"]}
            options |= {"effects": ["doors.py:charge"], "handlers": "doors.py:redis_lock"}
            report = check("doors.py:graph", faults="overlap,lease-expiry", **options)
            assert report.verdict == "inconclusive" and "{redis}" in report.reason
            assert client.ask("GET", "precious") == b"1"
        finally:
            server.terminate()


def test_a_missing_redis_is_named(check, monkeypatch):
    monkeypatch.setenv("PATH", "")
    with pytest.raises(UsageError, match="apt install redis-server"):
        check("doors.py:graph", env={"REDIS_URL": "{redis}"})


@needs_redis
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("r.set('k', 1, px=300); time.sleep(0.2)", 1),
        ("r.set('k', 1, px=300); time.sleep(0.4)", 0),
        ("r.set('k', 1, ex=30); time.sleep(20); r.expire('k', 30); time.sleep(20)", 1),
        ("r.set('k', 1, exat=int(time.time()) + 60); time.sleep(50)", 1),
        ("r.set('k', 1, exat=int(time.time()) + 60); time.sleep(70)", 0),
        ("r.set('k', 1, ex=5); assert r.blpop('none', 4) is None", 1),
        ("r.set('k', 1, ex=3); assert r.blpop('none', 4) is None", 0),
        (
            "p = r.pubsub(); p.subscribe('c'); next(p.listen()); r.publish('c', 1);"
            " r.set('k', next(p.listen())['data'])",
            1,
        ),
        (
            "threading.Timer(1, r.xadd, ('s', {'a': 1})).start();"
            " r.xread({'s': '$'}, block=2000) and r.set('k', 1)",
            1,
        ),
    ],
)
def test_redis_keeps_virtual_time(project, steps, expected):
    top = "import redis, threading\nr = redis.Redis.from_url(os.environ['REDIS_URL'])"
    body = f"{steps}\nassert r.exists('k') == {expected}"
    project.fuzz(body, top, env={"REDIS_URL": "{redis}"}, faults="none", runs=2).assert_passed()
