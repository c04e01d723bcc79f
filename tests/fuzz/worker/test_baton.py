import json
import subprocess
import sys

import pytest

from support.runs import SUPPORT

SCRIPT = SUPPORT / "under_baton.py"


@pytest.fixture(scope="module")
def logs():
    return json.loads(subprocess.check_output([sys.executable, SCRIPT], timeout=120))


def test_one_thread_runs_until_it_waits(logs):
    assert logs["no_preemption"] == ["a begins", "a ends", "b begins", "b ends"]


def test_waiters_get_a_lock_in_the_order_they_came(logs):
    assert logs["lock_queue"] == ["first", "early", "late"]


def test_timed_waits_pass_on_the_virtual_clock(logs):
    assert logs["timeouts"] == [False, False, 3]


def test_an_executor_keeps_its_size_and_its_errors(logs):
    assert logs["executor"] == [3, 1, 5, [True] * 3, "ZeroDivisionError"]


def test_asyncio_shares_the_clock_with_threads(logs):
    assert logs["event_loop"] == [1, 2, 3, "timed out"]


def test_a_deadlock_hands_control_back(logs):
    assert logs["deadlock"] == ["holds"]
