"""The real command, with its own Postgres, in a folder whose path has a space."""

import json
import os
import pwd
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
import pytest

from thawline.fuzz.cases.store import read_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.campaign import fuzz

COMMAND = [sys.executable, "-u", "-c", "from thawline.fuzz.cli.main import main; main()"]
PATIENCE_SECONDS = 120


@pytest.fixture
def folder():
    # Not under tmp_path, which only its owner may enter.
    with tempfile.TemporaryDirectory(prefix="my project ", dir="/tmp") as name:
        os.chmod(name, 0o777)
        yield Path(name)


@contextmanager
def searching(folder, arguments, **options):
    """Gives the command once it searches. Then checks that all it started goes with it."""
    with subprocess.Popen(
        [*COMMAND, "fuzz", *arguments.split(), "--json", "report.json"],
        cwd=folder,
        stdout=subprocess.PIPE,
        text=True,
        start_new_session=True,
        **options,
    ) as command:
        try:
            assert command.stdout.readline().startswith("Fuzzing")
            family = psutil.Process(command.pid).children(recursive=True)
            (postgres,) = [process for process in family if "-D" in arguments_of(process)]
            server_folder = Path(postgres.cwd()).parent
            assert sum("thawline.fuzz.worker.main" in arguments_of(p) for p in family) >= 2
            yield command
        finally:
            command.kill()
    for process in family:
        wait_until_dead(process)
    assert not server_folder.exists()


def arguments_of(process):
    with suppress(psutil.Error):
        return process.cmdline()
    return []


def wait_until_dead(process):
    """A container may have no init to reap an orphan, so a zombie counts as dead."""
    for _ in range(PATIENCE_SECONDS * 20):
        try:
            if process.status() == psutil.STATUS_ZOMBIE:
                return
            process.wait(0.05)
            return
        except psutil.NoSuchProcess:
            return
        except psutil.TimeoutExpired:
            continue
    pytest.fail(f"{process.cmdline()} outlived the command")


def report_in(folder):
    return json.loads((folder / "report.json").read_text())


@pytest.mark.parametrize(
    ("number", "status"),
    [(signal.SIGINT, 3), (signal.SIGTERM, 3), (signal.SIGHUP, 3), (signal.SIGKILL, -9)],
)
def test_a_signal_leaves_nothing_behind_and_is_never_a_pass(folder, number, status):
    with searching(folder, "approval --guard claim --contract at-most-once --time 600") as command:
        # Ctrl-C goes to the whole foreground group.
        (os.killpg if number == signal.SIGINT else os.kill)(command.pid, number)
        command.communicate(timeout=PATIENCE_SECONDS)
    assert command.returncode == status
    if number != signal.SIGKILL:
        assert report_in(folder)["verdict"] == "inconclusive"


@pytest.mark.parametrize(("arguments", "status"), [("--help", 0), ("--faults typo", 2)])
def test_a_command_that_never_searches_leaves_nothing_behind(folder, arguments, status):
    """The workers' parent is started before the arguments are read."""
    environment = os.environ | {"TMPDIR": str(folder)}
    command = [*COMMAND, "fuzz", *arguments.split()]
    ended = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
    assert ended.returncode == status
    assert not list(folder.iterdir())
    assert not [one for one in psutil.process_iter() if str(folder) in " ".join(arguments_of(one))]


def test_a_seed_gives_the_same_findings_in_another_process_and_under_ci(folder, testbed, tmp_path):
    environment = os.environ | {"CI": "true", "PYTHONHASHSEED": "12345"}
    with searching(folder, "chat --seed 7 --runs 200 --max-findings 2", env=environment) as command:
        printed, _ = command.communicate(timeout=PATIENCE_SECONDS)
    here = fuzz(
        testbed,
        Plan(Target("chat")),
        Limits(7, None, runs=200, findings=2, corpus=tmp_path),
        lambda event: None,
    )

    report = report_in(folder)
    assert (command.returncode, report["format"], report["verdict"]) == (1, 1, "fail")
    assert (report["runs"], report["distinct_schedules"]) == (here.runs, here.distinct_schedules)
    cases = [read_case(folder / finding["case"]) for finding in report["findings"]]
    assert cases == [found.case for found in here.findings]
    assert {case.finding.anomaly for case in cases} == {"forked-lineage", "lost-write"}
    assert "\x1b" not in printed
    assert {path.name for path in folder.iterdir()} == {".thawline", "report.json"}
    assert (folder / ".thawline" / ".gitignore").read_text() == "*\n"


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests already run as an ordinary user")
def test_it_works_for_an_ordinary_user_too(folder):
    nobody = pwd.getpwnam("nobody")
    user = {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
    needed = (Path(sys.prefix), Path(sys.executable).resolve(), Path(__file__))
    if not all(parent.stat().st_mode & 0o001 for path in needed for parent in path.parents):
        pytest.skip("`nobody` cannot reach this installation")
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder)}
    with searching(
        folder, "approval --faults none --seed 1 --runs 5", env=environment, **user
    ) as command:
        command.communicate(timeout=PATIENCE_SECONDS)
    assert (command.returncode, report_in(folder)["verdict"]) == (0, "pass")
