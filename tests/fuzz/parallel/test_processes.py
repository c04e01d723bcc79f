"""`--jobs` and `--cluster`, with real processes."""

import os
import signal
import socket
from pathlib import Path
from xml.etree import ElementTree

import psutil
import pytest

from support.commands import PATIENCE_SECONDS, anomalies, descendants, load, read_until, started
from thawline.fuzz.cases.store import write_case

JOB = "from thawline.fuzz.parallel.job import serve; serve()"


def test_jobs_outlive_a_killed_one_and_report_on_sigterm(race_cases):
    write_case(Path(".thawline/old.json"), race_cases["duplicate-effect"])
    reports = "--json r.json --junit r.xml --html r.html --markdown r.md"
    with started(f"fuzz --jobs 2 --contract at-most-once --time 600 {reports}") as command:
        read_until(command, "duplicate-effect")
        descendants(command, JOB)[0].kill()
        read_until(command, "died uninvited")
        family = command.children(recursive=True)
        command.send_signal(signal.SIGTERM)
        command.communicate(timeout=PATIENCE_SECONDS)
    assert (command.returncode, anomalies("r.json")) == (1, ["duplicate-effect"])
    assert ElementTree.parse("r.xml").getroot().get("failures") == "1"
    assert "died uninvited" in Path("r.md").read_text()
    assert Path("r.html").read_text().endswith("</html>\n")
    assert psutil.wait_procs(family, PATIENCE_SECONDS)[1] == []


@pytest.fixture
def cluster():
    distributed = pytest.importorskip("distributed")
    settings = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 50}
    with distributed.LocalCluster(n_workers=2, threads_per_worker=1, **settings) as local:
        yield local


def test_losing_a_dask_worker_loses_only_its_batch(cluster):
    line = f"fuzz --faults none --seed 1 --runs 20 --cluster {cluster.scheduler_address}"
    with started(f"{line} --json r.json") as command:
        read_until(command, "Fuzzing")
        os.kill(cluster.workers[0].pid, signal.SIGKILL)
        printed, _ = command.communicate(timeout=PATIENCE_SECONDS)
    assert "died uninvited; its batch is handed out again" in printed
    assert (command.returncode, load("r.json")["runs"] >= 20) == (0, True)


@pytest.mark.parametrize(
    "options", ["--shard 0/2", "--shard 3/2", "--shard half", "--jobs 0", "--jobs 2 --cluster x"]
)
def test_a_bad_split_gets_one_line(command, options):
    code, printed = command(f"fuzz {options}")
    assert (code, printed.count("\n")) == (2, 1)


def test_a_scheduler_that_is_not_there_gets_one_line(command, monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr("thawline.fuzz.parallel.dask._CONNECT_SECONDS_MAX", 0.2)
    with socket.socket() as unheard:
        unheard.bind(("127.0.0.1", 0))
        code, printed = command(f"fuzz --cluster tcp://127.0.0.1:{unheard.getsockname()[1]}")
    assert (code, printed.count("\n"), "cannot reach" in printed) == (2, 1, True)
