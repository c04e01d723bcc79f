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

from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import default_durabilities
from thawline.fuzz.driver.testbed import Testbed, in_testbed
from thawline.fuzz.events import Advanced, SearchEvent
from thawline.fuzz.search import campaign

_SECONDS = 60
_TURN_SECONDS = 1.0
_PLAIN_SECONDS = 0.5


def rates(dsn: str | None, seed: int) -> dict[str, float]:
    """A second: `floor` and `stress` trials, and distinct schedules of the `search`."""
    return in_testbed(dsn, partial(_beside_plain_loops, seed))


def _beside_plain_loops(seed: int, testbed: Testbed) -> dict[str, float]:
    server, database = testbed._scratch.dsn, f"{testbed._scratch.name}_plain"
    with psycopg.connect(server, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {database} TEMPLATE template0")
    script = Path(__file__).with_name("plain_loops.py")
    command = [sys.executable, script, make_conninfo(server, dbname=database)]
    # Started before the search keeps to one core, so that it inherits them all.
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        return _in_turns(testbed, seed, run)


def _in_turns(testbed: Testbed, seed: int, plain_loops: subprocess.Popen) -> dict[str, float]:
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
            testbed.deadline = 0

    plain_turn()  # To warm up.
    limits = Limits(seed, None, durabilities=default_durabilities(scaling.SMALL.app))
    end = campaign.fuzz(testbed, Plan(scaling.SMALL), limits, after_run)
    assert end.verdict == "fail" and seconds["search"] >= _SECONDS, end.reason
    return {name: counts[name] / seconds[name] for name in counts}
