"""In the private view an app may do as it likes, and nothing real changes."""

import socket
import sqlite3
import subprocess
from contextlib import closing

import psutil
import pytest

from support.commands import descendants
from support.isolation import has_namespaces
from support.small_apps import ACT, approval, contents
from thawline import Schedule
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.events import Advanced, Notice
from thawline.fuzz.search.campaign import fuzz

pytestmark = pytest.mark.skipif(not has_namespaces(), reason="this system offers no private view")

ALONE = {"faults": "none", "runs": 4}
FILES = {"keep.txt": "kept", "data/a.txt": "a", "data/deep/b.txt": "b", "logs/old.log": "old"}
# Each run first checks that it finds the folder as the import left it.
AS_IMPORTED = """
    def listing():
        found = (p for p in Path().rglob("*") if "__pycache__" not in p.parts)
        return {p: (p.lstat().st_mode, p.is_file() and p.read_bytes()) for p in found}

    Path("logs/made-at-import").write_text("new")
    shutil.rmtree("data/deep", ignore_errors=True)
    os.mkdir("data/deep")
    BEFORE = listing()
"""


@pytest.mark.parametrize(
    "harm",
    [
        'os.remove("keep.txt"); shutil.rmtree("data"); open("logs/old.log", "a").write("x")',
        'os.rename("data", "moved"); os.chmod("keep.txt", 0o400); os.link("logs/old.log", "twin")',
        'shutil.rmtree("logs"); os.symlink(os.path.abspath("data"), "logs"); os.mkdir("data/new")',
        'shutil.rmtree("data"); os.makedirs("data/deep/b.txt"); os.remove("logs/made-at-import")',
        'os.replace(tempfile.mkstemp()[1], "keep.txt"); open("/dev/shm/thawline-test", "x")',
        'subprocess.run("rm -r data logs && echo x > keep.txt", shell=True, check=True)',
        'assert ctypes.CDLL(None).unlink(b"keep.txt") == 0',
    ],
)
def test_each_run_finds_the_files_as_they_were_and_the_real_ones_never_change(project, harm):
    project.write(FILES)
    before = contents(project.folder)
    project.fuzz(f"assert listing() == BEFORE\n{harm}", AS_IMPORTED, **ALONE).assert_passed()
    assert contents(project.folder) == before


@pytest.mark.parametrize("journal", ["delete", "wal"])
@pytest.mark.parametrize("opened", ["connect()", "kept", "lazily()"])
def test_rows_in_sqlite_come_back_however_the_app_holds_it(project, journal, opened):
    with closing(sqlite3.connect("crm.db")) as database:
        database.executescript(
            f"PRAGMA journal_mode = {journal}; CREATE TABLE t (n); INSERT INTO t VALUES (1), (2)"
        )
    before = contents(project.folder)
    top = """
        import functools
        connect = functools.partial(sqlite3.connect, "crm.db", check_same_thread=False)
        lazily, kept = functools.cache(connect), connect()
    """
    body = f"""
        with {opened} as database:
            assert database.execute("SELECT sum(n) FROM t").fetchone() == (3,)
            database.execute("UPDATE t SET n = ?", [random.randint(5, 99)])
    """
    project.fuzz(body, top, faults="none", runs=8).assert_passed()
    assert contents(project.folder) == before


def test_a_folder_that_a_worker_makes_once_is_there_in_each_of_its_runs(project):
    top = "import functools; folder = functools.cache(tempfile.mkdtemp)"
    project.fuzz('Path(folder(), "note").touch(exist_ok=False)', top, **ALONE).assert_passed()


def test_a_worker_that_replaces_a_crashed_one_keeps_what_its_import_made(project):
    top = "OWN = Path(tempfile.mkdtemp())"
    options = {"faults": "crash", "contract": "at-least-once", "runs": 12}
    project.fuzz('(OWN / "note").touch(); act()', top, **options, **ACT).assert_passed()


def test_the_workers_share_the_view_so_a_file_can_be_a_claim(project):
    body = """
        try:
            open("claimed", "x").close()
        except FileExistsError:
            return
        act()
    """
    race = Schedule().invoke().resume("A", "yes").freeze("effect").resume("B", "yes")
    project.fuzz(body, schedule=race, contract="at-most-once", **ACT).assert_passed()


def test_writable_paths_are_real_and_their_neighbours_are_not(project):
    body = 'Path("out/real").write_text("x"); Path("private").write_text("x")'
    project.fuzz(body, writable=["out"], **ALONE).assert_passed()
    assert contents(project.folder) == {"out": False, "out/real": b"x"}


@pytest.mark.parametrize("family", ["AF_INET", "AF_UNIX"])
def test_a_child_process_reaches_only_an_allowed_address(project, family, tmp_path_factory):
    path = str(tmp_path_factory.mktemp("s") / "s")
    where = ("127.0.0.1", 0) if family == "AF_INET" else path
    with socket.create_server(where, family=getattr(socket, family)) as server:
        address = server.getsockname()
        child = f"import socket; socket.socket(socket.{family}).connect({address!r})"
        body = f"subprocess.run([sys.executable, '-S', '-c', {child!r}], stderr=-3)"
        report = project.fuzz(body, **ALONE)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
        assert family == "AF_UNIX" or "tried to connect, and was stopped" in report.reason
        allowed = path if family == "AF_UNIX" else f"localhost:{address[1]}"
        project.fuzz(body, allow=[allowed], **ALONE).assert_passed()
        server.settimeout(60)
        server.accept()[0].close()


def test_datagrams_reach_an_allowed_address(project):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        port = server.getsockname()[1]
        body = f"socket.socket(type=socket.SOCK_DGRAM).sendto(b'hit', ('127.0.0.1', {port}))"
        project.fuzz(body, allow=[f"127.0.0.1:{port}"], **ALONE).assert_passed()
        server.settimeout(60)
        assert server.recv(9) == b"hit"


def test_a_real_process_cannot_be_killed(project):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        body = f"subprocess.run('kill -9 {bystander.pid}', shell=True, stderr=-3)"
        project.fuzz(body, **ALONE).assert_passed()
        assert bystander.poll() is None


@pytest.mark.parametrize(
    "wait",
    [
        'subprocess.run(["sleep", "0.1"], timeout=30, check=True)',
        'child = subprocess.Popen(["sleep", "0.1"])\nwhile child.poll() is None: time.sleep(0.01)',
        'child = await asyncio.create_subprocess_shell("sleep 0.1; seq 99999", stdout=-1)\n'
        "await asyncio.wait_for(child.communicate(), 30)",
        'try: subprocess.run(["sleep", "99"], timeout=0.1); assert False\n'
        "except subprocess.TimeoutExpired: pass",
    ],
)
def test_waiting_for_a_child_process_is_no_finding(project, wait):
    project.fuzz(f"{wait}\nact()", guard="advisory-lock", runs=4, **ACT).assert_passed()


def test_progress_shows_from_the_start_and_a_sandbox_that_dies_is_built_again(project, testbed):
    project.write({"app.py": approval("Path('note').touch(exist_ok=False)")})
    events = []

    def hear(event):
        events.append(event)
        if isinstance(event, Advanced) and event.runs == 1:
            ours = descendants(psutil.Process(), "thawline.fuzz.sandbox.supervisor")
            next(one for one in ours if not one.children()).kill()

    plan = Plan(Target("app.py:graph", "advisory-lock", answers=("yes",)))
    assert fuzz(testbed, plan, Limits(1, None, 4, durabilities=("async",)), hear).verdict == "pass"
    assert events[1].first_runs == 1
    assert any(isinstance(one, Notice) and "died uninvited" in one.text for one in events)
