"""A run may start from a stored copy of its first calls only if nobody could tell."""

from dataclasses import replace
from pathlib import Path

import pytest

from support.runs import ASK, RACE, answer
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Disturb, Invoke, Schedule, Setup

APPS = Path(__file__).parent / "apps" / "remembering.py"
RUNS_TO_COPY = 8


def last_of_many(explorer, schedule):
    return [explorer.run(schedule, may_copy=True)[0] for _ in range(RUNS_TO_COPY)][-1]


@pytest.mark.parametrize(
    ("guard", "setup", "moves"),
    [
        ("none", Setup(), RACE),
        ("none", Setup("exit", use_async=True), (ASK, answer(2, "B"), Disturb("crash", "reply"))),
        ("claim", Setup("sync"), RACE),
    ],
)
def test_a_run_from_a_copy_is_the_same_down_to_the_ids(bench, guard, setup, moves):
    explorer = bench.explorer(Plan(Target("approval", guard), faults=FAULTS))
    schedule = Schedule(setup, moves)
    whole, _ = explorer.run(schedule)
    brief = last_of_many(explorer, schedule)
    assert brief.began_from_copy and not whole.began_from_copy
    assert replace(brief, began_from_copy=False) == whole


@pytest.mark.parametrize(
    "graph", ["nothing", "in_a_global", "in_a_closure", "in_an_object", "in_a_file", "in_a_session"]
)
def test_a_call_that_leaves_more_than_rows_is_always_run(lab, graph):
    target = Target(f"{APPS}:{graph}", inputs=({"topic": "tea"},), answers=("yes",))
    target = replace(target, env={"DATABASE_URL": "{dsn}"})
    with lab.engine(target) as engine:
        explorer = Explorer(lab, engine, Plan(target))
        played = last_of_many(explorer, Schedule(Setup(), (Invoke(1, "A"),)))
    assert played.began_from_copy == (graph == "nothing")


def test_a_finding_that_only_a_copy_shows_is_dropped_with_the_copies(lab):
    plan, schedule = Plan(Target("approval")), Schedule(Setup(), RACE[:2])
    with lab.engine(plan.target) as engine:
        explorer = Explorer(lab, engine, plan)
        assert last_of_many(explorer, schedule).began_from_copy
        copies = engine.prefixes._copies
        copies.update({key: replace(copy, rows="SELECT") for key, copy in copies.items()})
        assert explorer.run(schedule, may_copy=True)[1]
        assert explorer.visit(schedule).signatures == ()
        assert not last_of_many(explorer, schedule).began_from_copy
