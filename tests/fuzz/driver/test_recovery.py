import errno
import os
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from support.commands import descendants
from thawline.fuzz.cases.store import read_case, write_case
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import in_testbed
from thawline.fuzz.errors import UsageError
from thawline.fuzz.events import Advanced, Notice
from thawline.fuzz.search.campaign import fuzz

ZYGOTE = "thawline.fuzz.worker.main"


@pytest.mark.parametrize("calm_runs", [0, 60], ids=["at once", "once runs begin early"])
def test_deaths_that_nobody_asked_for_are_no_findings(calm_runs):
    me = psutil.Process()
    others = set(me.children(recursive=True))
    notices = []

    def ours(argument):
        return [process for process in descendants(me, argument) if process not in others]

    def workers():
        return [process for process in ours(ZYGOTE) if process.ppid() != me.pid]

    def postgres():
        (server,) = ours("-D")
        return [*server.children(), server]

    victims = {4: workers, 8: postgres, 12: lambda: ours(ZYGOTE)}

    def emit(event):
        if isinstance(event, Notice):
            notices.append(event.text)
        elif isinstance(event, Advanced):
            doomed = victims.pop(event.runs - calm_runs, list)()
            for process in doomed:
                process.suspend()  # Or the server would notice its children go.
            for process in doomed:
                process.kill()

    plan = Plan(Target("approval", guard="advisory-lock"))
    limits = Limits(1, seconds=None, runs=calm_runs + 16)
    end = in_testbed(None, lambda testbed: fuzz(testbed, plan, limits, emit))
    assert (end.verdict, end.runs, victims) == ("pass", limits.runs, {})
    for said in ("lost a worker", "Postgres died", "parent process died"):
        assert any(said in notice for notice in notices), notices


def test_a_full_disk_damages_no_earlier_case(race_cases, monkeypatch):
    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    path, case = Path("found/case.json"), race_cases["lost-write"]
    write_case(path, case)
    monkeypatch.setattr(os, "fsync", no_space)
    with pytest.raises(UsageError, match="No space"):
        write_case(path, replace(case, note="newer"))
    assert (read_case(path), list(path.parent.iterdir())) == (case, [path])
