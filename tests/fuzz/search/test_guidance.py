"""Which schedules the search tries first, and which it puts off."""

import inspect
import itertools
import re
import sys
from types import ModuleType, SimpleNamespace
from typing import get_args

from hypothesis import strategies as st

from support.runs import ASK, DELETION, RACE, answer
from thawline.fuzz.config.limits import Limits
from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.shard import Shard
from thawline.fuzz.config.target import Target
from thawline.fuzz.errors import Inconclusive
from thawline.fuzz.search.campaign import fuzz
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.sources.guidance import Guidance, Place
from thawline.fuzz.search.sources.machine import ThreadMachine
from thawline.models.faults import DISTURBANCES
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, Schedule, Setup, Thaw
from thawline.models.races import Race
from thawline.strategies.seeding import examples


def test_the_second_run_races_an_effect(testbed, tmp_path):
    limits = Limits(1, None, runs=2, corpus=tmp_path)
    end = fuzz(testbed, Plan(Target("approval"), "at-most-once"), limits, lambda event: None)
    assert [found.signature.anomaly for found in end.findings] == ["duplicate-effect"]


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


def search(testbed, plan, runs, **limits):
    return fuzz(testbed, plan, Limits(1, None, runs, **limits), lambda event: None)


def test_the_machine_makes_most_runs_and_the_races_are_counted(testbed):
    coverage = search(testbed, Plan(Target("approval", "claim"), "at-most-once"), 30).coverage
    assert coverage.runs_by_source["opening"] <= 5 and sum(coverage.runs_by_source.values()) == 30
    known, tried = coverage.races
    assert 0 < tried < known


def test_one_caller_has_no_race(testbed):
    assert search(testbed, Plan(Target("approval"), faults=()), 6).coverage.races == (0, 0)


def test_a_freeze_that_would_turn_a_race_round_ranks_first():
    get, put = Gate("saver", "get_tuple", "checkpoints"), Gate("saver", "put", "checkpoints", True)
    view = SimpleNamespace(upcoming=(get, put, Gate("reply")))
    view.busy_workers = ()
    summary = SimpleNamespace(view=view, schedule=Schedule(Setup(), (ASK,)), ending=())
    freezes = [Disturb("freeze", gate.label) for gate in view.upcoming]
    guidance = Guidance(Shard())

    def ranks():
        guidance.update()
        return [option.place.rank for option in guidance.visit(Place(1, 0), summary, [freezes])]

    for is_reversed in (False, True):
        guidance.note_race(Race("get_tuple", "put", False), is_reversed)
    guidance.note_race(Race("put", "get_tuple", False), True)
    assert ranks() == [3, 3, 2]  # The rival has yet to read after that `put`.
    guidance.note_race(Race("put", "get_tuple", False), False)
    assert ranks() == [3, 3, 3]


def test_each_kind_of_move_has_a_rule_with_a_docstring_and_a_precondition():
    source = inspect.getsource(ThreadMachine)
    kinds = {*DISTURBANCES, *(move.do for move in get_args(Move) if move is not Disturb)}
    assert set(re.findall(r'@_open_if\("([\w-]+)"\)\n.*\n +"""', source)) == kinds


def test_a_search_of_generated_programs_gets_to_a_fork(testbed):
    end = search(testbed, Plan(Target("generated"), "linear"), 60, findings=1)
    assert [one.signature.anomaly for one in end.findings if not one.known] == ["forked-lineage"]


def test_what_a_seed_draws_does_not_depend_on_the_loaded_modules(tmp_path_factory, monkeypatch):
    numbers = st.integers(10**6, 10**7)
    before = examples(numbers, seed=1, number=300)
    file = tmp_path_factory.mktemp("app") / "prices.py"
    file.write_text(f"PRICES = {list(range(2 * 10**6, 2 * 10**6 + 50))}")
    module = ModuleType("prices")
    module.__file__ = str(file)
    monkeypatch.setitem(sys.modules, "prices", module)
    assert examples(numbers, seed=1, number=300) == before


def test_an_error_in_the_middle_of_a_batch_ends_the_search_in_doubt(testbed, monkeypatch):
    run, calls = GraphEvaluator.run, itertools.count(1)

    def fails_once(evaluator, schedule):
        if next(calls) == 6:
            raise Inconclusive("the target is not deterministic")
        return run(evaluator, schedule)

    monkeypatch.setattr(GraphEvaluator, "run", fails_once)
    end = search(testbed, Plan(Target("approval", "advisory-lock")), 20)
    assert (end.verdict, end.reason) == ("inconclusive", "the target is not deterministic")
