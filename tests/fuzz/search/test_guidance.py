"""Which schedules the search tries first, and which it puts off."""

import sys
from types import ModuleType

from hypothesis import strategies as st

from support.runs import ASK, DELETION, RACE, answer
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.sources.sweep import Sweep
from thawline.models.moves import Disturb, Schedule, Setup, Thaw
from thawline.strategies.seeding import examples


def test_the_second_run_races_an_effect(testbed, tmp_path):
    limits = Limits(1, None, runs=2, corpus=tmp_path)
    end = fuzz(testbed, Plan(Target("approval"), "at-most-once"), limits, lambda event: None)
    assert [found.signature.anomaly for found in end.findings] == ["duplicate-effect"]


def test_a_run_on_another_worker_is_a_repeat_and_one_with_another_answer_is_not(workers):
    evaluator = workers.evaluator(Plan(Target("approval")))
    runs = [(ASK, answer(2)), (ASK, answer(2, "B")), (ASK, answer(2, value="no"))]
    repeats = [evaluator.visit(Schedule(Setup(), moves)).is_repeat for moves in runs]
    assert repeats == [False, True, False]


def test_the_call_that_was_just_frozen_is_not_offered_for_thawing(workers):
    evaluator = workers.evaluator(Plan(Target("approval")))
    both_held = evaluator.visit(Schedule(Setup(), (*RACE, Disturb("freeze", DELETION))))
    assert both_held.view.thawable == (2, 3)
    assert evaluator.options(both_held)["thaw"] == [Thaw(2)]


def test_a_delay_is_offered_unless_it_would_only_undo_the_last_one(workers):
    evaluator = workers.evaluator(Plan(Target("approval")))

    def delays(*moves):
        options = evaluator.options(evaluator.visit(Schedule(Setup(), moves)))
        return [move.at for move in options.get("delay", [])]

    assert delays(ASK, answer(2), Disturb("delay", "put_writes of tools (step 2)")) == []
    # The node has overtaken this save, so to delay the node's write lets the save land in between.
    assert "put_writes of agent (step 1)" in delays(ASK, Disturb("delay", "put (step 0)"))


def test_after_forgetting_new_schedules_go_before_those_that_have_run(workers):
    def reruns(puts_off):
        evaluator, ran = workers.evaluator(Plan(Target("approval"))), []
        evaluator.on_run = lambda played, verdict: ran.append(verdict.schedule)
        sweep = Sweep(evaluator, [Setup()], seed=1)
        while len(ran) < 120:
            sweep.step()
        evaluator.cache._forget()
        if puts_off:
            sweep.put_off_reruns()
        while len(ran) < 160:
            sweep.step()
        return sum(schedule in ran[:120] for schedule in ran[120:])

    assert 2 * reruns(puts_off=True) < reruns(puts_off=False)


def test_what_a_seed_draws_does_not_depend_on_the_loaded_modules(tmp_path_factory, monkeypatch):
    numbers = st.integers(10**6, 10**7)
    before = examples(numbers, seed=1, number=300)
    file = tmp_path_factory.mktemp("app") / "prices.py"
    file.write_text(f"PRICES = {list(range(2 * 10**6, 2 * 10**6 + 50))}")
    module = ModuleType("prices")
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, "prices", module)
    assert examples(numbers, seed=1, number=300) == before
