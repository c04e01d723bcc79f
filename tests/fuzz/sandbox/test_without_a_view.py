"""Where there is no private view, a write or a child process is refused before it happens."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from support.isolation import has_namespaces
from support.small_apps import contents
from thawline import UsageError
from thawline.fuzz.sandbox import landlock

ALONE = {"faults": "none", "runs": 3}


@pytest.fixture
def data(project, monkeypatch):
    """With Python's checks alone, as on macOS. They come first under Landlock too."""
    monkeypatch.setenv("THAWLINE_SANDBOX", "python")
    project.write({"keep.txt": "kept", "data/a.txt": "a"})
    with closing(sqlite3.connect("crm.db")) as database:
        database.executescript("PRAGMA journal_mode = wal; CREATE TABLE t AS SELECT 1 AS n")
    before = contents(project.folder)
    yield
    assert contents(project.folder) == before


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize(
    ("harm", "flag"),
    [
        ('open("keep.txt", "w")', "--writable keep.txt"),
        ('Path("data/a.txt").unlink()', "--writable data/a.txt"),
        ('shutil.rmtree("data")', "--writable data"),
        ('shutil.move("keep.txt", tempfile.gettempdir())', "--writable keep.txt"),
        ('os.chmod("keep.txt", 0)', "--writable keep.txt"),
        (
            'os.open("a.txt", os.O_TRUNC | os.O_WRONLY, dir_fd=os.open("data", 0))',
            "--writable data/a.txt",
        ),
        (
            'os.symlink(Path.cwd(), at := tempfile.mktemp()); open(at + "/new", "w")',
            "--writable new",
        ),
        ('sqlite3.connect("crm.db").execute("DELETE FROM t")', "--writable crm.db"),
        ('sqlite3.connect("crm.db").execute("DROP TABLE t")', "--writable crm.db"),
        ('sqlite3.connect(":memory:").execute("ATTACH \'crm.db\' AS c")', "--writable crm.db"),
        ('subprocess.run(["rm", "keep.txt"])', "--allow-process rm"),
        ('os.system("true && rm keep.txt")', "--allow-process sh"),
        ('await asyncio.to_thread(os.remove, "keep.txt")', "--writable keep.txt"),
        ('import shelve; shelve.open("shelf")', "--writable shelf"),
        ("os.fork()", "--allow-process python"),
    ],
)
def test_it_is_refused_even_if_the_app_swallows_the_error(project, harm, flag):
    with pytest.raises(UsageError, match=rf"--stub app\.py:work, or .*{flag} "):
        project.fuzz(f"try:\n    {harm}\nexcept Exception:\n    pass", **ALONE)


@pytest.mark.usefixtures("data")
def test_a_write_at_import_is_named_by_its_line(project):
    with pytest.raises(UsageError, match=r"importing app.py, line \d+, tried to change app.log"):
        project.fuzz("pass", 'import logging; logging.FileHandler("app.log")')


@pytest.mark.usefixtures("data")
def test_a_real_process_gets_no_signal(project):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        with pytest.raises(UsageError, match="send a signal"):
            project.fuzz(f"os.kill({bystander.pid}, 9)")
        assert bystander.poll() is None


@pytest.mark.usefixtures("data")
@pytest.mark.parametrize("level", ["python", "landlock"])
def test_reading_works_and_so_does_a_temporary_folder_that_is_reset(project, monkeypatch, level):
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    body = """
        assert sqlite3.connect("crm.db").execute("SELECT n FROM t").fetchall() == [(1,)]
        os.makedirs("data", exist_ok=True)
        Path(tempfile.gettempdir(), "once").touch(exist_ok=False)
        with tempfile.TemporaryDirectory() as folder, open(os.devnull, "w"):
            shutil.copytree("data", folder + "/copy")
    """
    project.fuzz(body, **ALONE).assert_passed()


@pytest.mark.parametrize("level", ["python", "landlock"])
def test_the_two_flags_opt_out(project, monkeypatch, level):
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    body = 'Path("out/a").touch(); assert os.system("touch out/b") == 0'
    project.fuzz(body, writable=["out"], allow_processes=["touch"], **ALONE).assert_passed()
    assert set(contents(project.folder)) == {"out", "out/a", "out/b"}


@pytest.mark.usefixtures("data")
@pytest.mark.skipif(not landlock.version(), reason="this kernel has no Landlock")
def test_landlock_stops_what_python_cannot_see(project, monkeypatch):
    monkeypatch.setenv("THAWLINE_SANDBOX", "landlock")
    body = 'assert ctypes.CDLL(None).unlink(b"keep.txt") and os.system("rm -f data/a.txt")'
    project.fuzz(body, allow_processes=["rm"], **ALONE).assert_passed()


@pytest.mark.parametrize("level", ["view", "landlock"])
def test_a_single_file_can_be_opened_up(project, monkeypatch, level):
    monkeypatch.setenv("THAWLINE_SANDBOX", level)
    body = """
        os.replace(tempfile.mkstemp()[1], "state.json") if {} else None
        with sqlite3.connect("crm.db") as database:
            database.execute("CREATE TABLE IF NOT EXISTS t AS SELECT 1")
    """.format(level == "view" and has_namespaces())
    project.fuzz(body, writable=["state.json", "crm.db"], **ALONE).assert_passed()
    with closing(sqlite3.connect("crm.db")) as database:
        assert database.execute("SELECT * FROM t").fetchall() == [(1,)]
        database.execute("PRAGMA journal_mode = wal")
    with pytest.raises(UsageError, match="name its folder"):
        project.fuzz(body, writable=["crm.db"])


@pytest.mark.usefixtures("data")
def test_a_tool_that_writes_can_be_left_out(project):
    pytest.importorskip("langchain_anthropic")
    top = """
        note = tool("note", description="Writes.")(lambda: Path("keep.txt").write_text("lost"))
        agent = create_agent(model, [note])
    """
    with pytest.raises(UsageError, match="--skip note"):
        project.fuzz_agent(top, **ALONE)
    assert project.fuzz_agent(top, skip=["note"], **ALONE).verdict == "pass"
