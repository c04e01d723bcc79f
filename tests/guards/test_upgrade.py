"""Threads and tables that pass between an install of commit d2dbdcb and these guards.

`.ci/guards` makes that install, and names its interpreter in RELEASED_PYTHON.
"""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

RELEASED_PYTHON = os.environ.get("RELEASED_PYTHON")
pytestmark = pytest.mark.skipif(not RELEASED_PYTHON, reason="run it with .ci/guards")

every_app = pytest.mark.parametrize("app", ["nodes", "subgraphs", "sends", "tasks", "agent"])
keyed_guards = pytest.mark.parametrize("guard", ["Claim", "Once"])
every_guard = pytest.mark.parametrize("guard", ["AdvisoryLock", "Claim", "Fence", "Once"])

ALONE = "SELECT count(*) = 1 FROM pg_stat_activity WHERE datname = current_database()"
INPUT = {"messages": ["Refund them."]}
ANSWER = {"decisions": [{"type": each} for each in ("reject", "approve", "approve", "approve")]}
FINISHED = {"questions": [], "receipts": ["paid A", "paid B", "paid C"]}


class Version:
    def __init__(self, process):
        self._process = process
        self.source = self._read()["source"]

    def send(self, order):
        print(json.dumps(order), file=self._process.stdin, flush=True)
        return self._read()

    def _read(self):
        return json.loads(self._process.stdout.readline())


def started(python):
    command = [python, "-P", Path(__file__).with_name("upgrade_worker.py")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as it:
        yield Version(it)


@pytest.fixture(scope="module")
def old():
    yield from started(RELEASED_PYTHON)


@pytest.fixture(scope="module")
def new():
    yield from started(sys.executable)


class Thread:
    """One thread, and a bank that honours idempotency keys."""

    def __init__(self, stage, guard, app):
        stage.sql("CREATE TABLE payments (name text, key text UNIQUE)")
        self._stage = stage
        self._order = {"dsn": stage.dsn, "guard": guard, "app": app}
        self._question = None

    def call(self, version, given, **order):
        reply = version.send({**self._order, "input": given, **order})
        if reply.get("died"):
            self._stage.until(ALONE)
            self._stage.expire_leases()
        return reply

    def ask(self, version):
        (self._question,) = self.call(version, INPUT)["questions"]

    def answer(self, version, **order):
        return self.call(version, ANSWER, question=self._question, **order)

    def die_at(self, version, name):
        """Under `Once`, as the receiver takes the payment. Under `Claim`, once it is recorded."""
        moment = "dies_in" if self._order["guard"] == "Once" else "dies_after"
        assert self.answer(version, **{moment: name}) == {"died": True}
        assert self.paid()[-1] == name

    def finish(self, version):
        """`Claim` stores no answer, so a node that died with its own asks again."""
        reply = self.call(version, None)
        asks_again = self._order["guard"] == "Claim" and reply.get("questions")
        return self.answer(version) if asks_again else reply

    def paid(self):
        return [name for (name,) in self._stage.sql("SELECT name FROM payments ORDER BY name")]


@pytest.fixture
def thread(sync_stage, guard, app):
    return Thread(sync_stage, guard, app)


def test_the_two_versions_differ(old, new):
    assert "AmbiguousEffect" not in Path(old.source).read_text()
    assert "AmbiguousEffect" in Path(new.source).read_text()


@every_guard
@every_app
def test_a_paused_thread_finishes(thread, old, new):
    thread.ask(old)

    assert thread.answer(new) == FINISHED
    assert thread.paid() == ["A", "B", "C"]


@keyed_guards
@every_app
def test_a_half_done_thread_finishes_and_repeats_nothing(thread, old, new):
    thread.ask(old)
    thread.die_at(old, "B")

    assert thread.finish(new) == FINISHED
    assert thread.paid() == ["A", "B", "C"]


@pytest.mark.parametrize("guard", ["Once"])
@every_app
def test_a_new_input_first_finishes_what_the_old_version_left(thread, old, new):
    thread.ask(old)
    thread.die_at(old, "B")
    thread.ask(new)

    assert thread.paid() == ["A", "B", "C"]


@pytest.mark.parametrize(("guard", "app"), [("Claim", "nodes")])
def test_an_old_claim_without_a_result_is_neither_repeated_nor_called_paid(thread, old, new):
    thread.ask(old)
    thread.answer(old, dies_in="B")

    assert thread.call(new, None)["error"] == "ResultUnavailable"
    assert thread.paid() == ["A", "B"]


@every_guard
@pytest.mark.parametrize("app", ["nodes"])
def test_the_old_version_starts_on_the_new_tables(thread, old, new):
    thread.ask(new)

    assert thread.answer(old) == FINISHED
    thread.ask(new)
    assert thread.answer(new)["receipts"] == FINISHED["receipts"] * 2
    assert thread.paid() == ["A", "A", "B", "B", "C", "C"]


@keyed_guards
@every_app
def test_a_turn_may_pass_to_the_old_version_and_back(thread, old, new):
    thread.ask(new)
    thread.die_at(old, "B")

    assert thread.finish(new) == FINISHED
    assert thread.paid() == ["A", "B", "C"]


@keyed_guards
@pytest.mark.parametrize("app", ["nodes", "subgraphs", "sends", "tasks"])
def test_the_old_version_finishes_what_the_new_one_left(thread, old, new):
    """Not so for the agent, whose calls the old version renumbers. The changelog warns of it."""
    thread.ask(new)
    thread.die_at(new, "B")

    assert thread.finish(old) == FINISHED
    assert thread.paid() == ["A", "B", "C"]


@pytest.mark.parametrize(("guard", "app"), [("Fence", "nodes"), ("Once", "nodes")])
def test_the_tables_are_upgraded_under_a_running_call(thread, old, new):
    thread.ask(old)
    assert thread.answer(old, waits_after="A") == {"waiting": True}

    assert "is busy" in thread.answer(new)["message"]
    assert old.send("go on") == FINISHED
    assert thread.paid() == ["A", "B", "C"]
