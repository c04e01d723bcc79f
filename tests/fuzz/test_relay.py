"""To begin a run before the last one is judged must change no verdict and hide no failure."""

import gc
import math
import sys
import threading
import time

import pytest
import trio

from support.runs import ASK, answer
from thawline.fuzz.driver.lab import Stopped
from thawline.fuzz.driver.relay import _SECONDS_PER_CHECKPOINT, prompt_answers
from thawline.fuzz.errors import UsageError
from thawline.fuzz.postgres.database import Database
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.search.sweep import Sweep
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Expire, Schedule, Setup


def piece(log, name, error=None):
    async def work(under_way=lambda: None):
        log.append(f"{name} begins")
        under_way()
        for _ in range(50):
            await trio.lowlevel.checkpoint()
        if error:
            raise error
        log.append(f"{name} ends")
        return name

    return work


def test_work_is_done_one_piece_at_a_time_in_the_order_given(lab):
    log = []
    begun = [lab.begin(piece(log, name)) for name in "ab"]
    assert lab.call(piece(log, "c")) == "c"
    assert [future.result() for future in begun] == ["a", "b"]
    assert log == [f"{name} {what}" for name in "abc" for what in ("begins", "ends")]


def test_a_failure_reaches_only_whoever_asks_for_that_work(lab):
    failing = lab.begin(piece([], "a", UsageError("refused")))
    later = lab.begin(piece([], "b"))
    assert (lab.call(piece([], "c")), later.result()) == ("c", "b")
    with pytest.raises(UsageError, match="refused"):
        failing.result()


def test_a_signal_ends_work_that_was_begun_and_leaves_the_grace(lab):
    async def endless(under_way):
        under_way()
        await trio.sleep_forever()

    begun = lab.begin(endless)
    try:
        lab._token.run_sync_soon(lab.interrupt)
        assert begun.result() is None
        with lab.grace(math.inf):
            assert lab.call(piece([], "late")) == "late"
        with pytest.raises(Stopped):
            lab.call(piece([], "too late"))
    finally:
        lab.interrupted = False


def test_a_signal_is_heard_between_pieces_that_never_wait_in_trio(lab):
    async def blocking(under_way):
        under_way()
        time.sleep(_SECONDS_PER_CHECKPOINT)  # As a slow run would.
        while len(lab._relay._pieces) < 2 and not last.is_set():
            last.wait(0.001)  # Until the next piece is there, so that the relay never rests.
        return "done"

    last = threading.Event()
    try:
        lab.begin(blocking)
        lab._token.run_sync_soon(lab.interrupt)
        begun = [lab.begin(blocking) for _ in range(5)]
        last.set()
        assert begun[-1].result() is None
    finally:
        lab.interrupted = False


def swept(bench):
    bench.close()  # So that it starts with no copies.
    explorer, seen = bench.explorer(Plan(Target("approval"))), []
    explorer.on_run = lambda played, verdict: seen.append((played.history, verdict))
    sweep = Sweep(explorer, [Setup()], seed=1)
    while explorer.runs < 70:
        sweep.step()
    assert sweep._under_way
    return sweep, explorer, seen


def test_a_sweep_shows_the_same_whether_or_not_its_runs_begin_early(bench, monkeypatch):
    *_, early = swept(bench)
    monkeypatch.setattr(Explorer, "begin", lambda explorer, schedule: None)
    assert swept(bench)[-1] == early


def test_the_run_under_way_is_judged_even_if_copies_are_given_up(bench):
    sweep, explorer, seen = swept(bench)
    schedule = sweep._under_way.schedule
    explorer.lab.call(trio.lowlevel.checkpoint)
    explorer.engine.prefixes.give_up()
    sweep.step()
    bench.close()
    assert seen[-1][1].schedule == schedule


def test_time_that_passes_right_after_a_copy_passes_in_postgres_too(bench, monkeypatch):
    monkeypatch.setattr(Database, "reset_ahead", lambda *_: None)
    explorer = bench.explorer(Plan(Target("approval"), faults=FAULTS))
    schedule, database = Schedule(Setup(), (ASK, Expire(), answer(2))), explorer.engine.database
    clocks = {}
    for _ in range(9):
        played, _ = explorer.run(schedule, may_copy=True)
        clocks[played.began_from_copy] = database.backends._column("SELECT now()")
    assert clocks[True] == clocks[False]


def test_the_interpreter_gets_its_settings_back():
    before = sys.getswitchinterval(), gc.get_threshold()
    with pytest.raises(ZeroDivisionError), prompt_answers():
        assert sys.getswitchinterval() < before[0] and gc.get_threshold() > before[1]
        raise ZeroDivisionError
    assert (sys.getswitchinterval(), gc.get_threshold()) == before
