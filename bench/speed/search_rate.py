"""A search of the small app and the plain loops, taking short turns on one server.

A machine's speed drifts within seconds, so rates that are taken one after another do not compare.
"""

import json
import subprocess
import sys
import time
from collections import Counter
from functools import partial
from pathlib import Path

import psycopg
import scaling
from psycopg.conninfo import make_conninfo

from thawline.fuzz.driver.lab import Lab, in_lab
from thawline.fuzz.search import campaign
from thawline.fuzz.search.budget import Budget
from thawline.fuzz.search.events import Advanced, SearchEvent
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import default_durabilities

_SECONDS = 60
_TURN_SECONDS = 1.0
_PLAIN_SECONDS = 0.5


def rates(dsn: str | None, seed: int) -> dict[str, float]:
    """A second: `floor` and `stress` trials, and distinct schedules of the `search`."""
    return in_lab(dsn, partial(_beside_plain_loops, seed))


def _beside_plain_loops(seed: int, lab: Lab) -> dict[str, float]:
    server, database = lab._scratch.dsn, f"{lab._scratch.name}_plain"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database} TEMPLATE template0")
    script = Path(__file__).with_name("plain_loops.py")
    command = [sys.executable, script, make_conninfo(server, dbname=database)]
    # Started before the search keeps to one core, so that it inherits them all.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        return _in_turns(lab, seed, run)


def _in_turns(lab: Lab, seed: int, plain_loops: subprocess.Popen) -> dict[str, float]:
    counts, seconds, paused = Counter(), Counter(), 0.0

    def plain_turn() -> dict[str, list[float]]:
        print(_PLAIN_SECONDS, file=plain_loops.stdin, flush=True)
        return json.loads(plain_loops.stdout.readline())

    def after_run(event: SearchEvent) -> None:
        nonlocal paused
        if not isinstance(event, Advanced):
            return
        if event.seconds - paused < seconds["search"] + _TURN_SECONDS:
            return
        counts["search"], seconds["search"] = event.distinct_schedules, event.seconds - paused
        began = time.monotonic()
        for loop, (trials, taken) in plain_turn().items():
            counts[loop] += trials
            seconds[loop] += taken
        paused += time.monotonic() - began
        if seconds["search"] >= _SECONDS:
            lab.deadline = 0

    plain_turn()  # To warm up.
    budget = Budget(seed, None, durabilities=default_durabilities(scaling.SMALL.app))
    end = campaign.fuzz(lab, Plan(scaling.SMALL), budget, after_run)
    assert end.verdict == "fail" and seconds["search"] >= _SECONDS, end.reason
    return {name: counts[name] / seconds[name] for name in counts}
