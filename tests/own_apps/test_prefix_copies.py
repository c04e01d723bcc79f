"""A run may start from a stored copy of its first calls only if nobody could tell."""

import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from support.runs import ASK, RACE, answer
from thawline.fuzz.postgres.refill import Refill
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import FAULTS, Disturb, Invoke, Schedule, Setup

APPS = Path(__file__).parent / "apps" / "remembering.py"
RUNS_TO_COPY = 10
LAZY_IMPORT = """
import importlib.util, sys
spec = importlib.util.find_spec("heavy")
spec.loader = importlib.util.LazyLoader(spec.loader)
sys.modules["heavy"] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules["heavy"])
"""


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


def is_copied(lab, app):
    target = Target(app, inputs=({"topic": "tea"},), answers=("yes",))
    target = replace(target, env={"DATABASE_URL": "{dsn}"})
    with lab.engine(target) as engine:
        explorer = Explorer(lab, engine, Plan(target))
        return last_of_many(explorer, Schedule(Setup(), (Invoke(1, "A"),))).began_from_copy


@pytest.mark.parametrize(
    "place", ["a_global", "a_default", "a_closure", "an_object", "a_file", "a_session", "a_bucket"]
)
def test_a_call_that_leaves_what_a_copy_would_not_is_always_run(lab, place):
    assert not is_copied(lab, f"{APPS}:in_{place}")


@pytest.mark.parametrize("graph", ["nothing", "in_tables_that_refer_to_each_other"])
def test_a_call_that_leaves_only_rows_is_copied(lab, graph):
    assert is_copied(lab, f"{APPS}:{graph}")


def test_an_app_named_like_a_library_is_searched_too(lab, tmp_path):
    app = shutil.copy(APPS, tmp_path / "langchain_agent.py")
    assert not is_copied(lab, f"{app}:in_a_global")


def test_a_lazy_module_stays_unloaded(lab, tmp_path):
    (tmp_path / "heavy.py").write_text("raise SystemExit")
    (app := tmp_path / "idle.py").write_text(APPS.read_text() + LAZY_IMPORT)
    assert is_copied(lab, f"{app}:nothing")


def test_a_finding_that_only_a_copy_shows_is_dropped_with_the_copies(lab):
    plan, schedule = Plan(Target("approval")), Schedule(Setup(), RACE[:2])
    with lab.engine(plan.target) as engine:
        explorer = Explorer(lab, engine, plan)
        assert last_of_many(explorer, schedule).began_from_copy
        copies = engine.prefixes._copies
        copies.update({key: replace(copy, rows=Refill(())) for key, copy in copies.items()})
        assert explorer.run(schedule, may_copy=True)[1]
        assert explorer.visit(schedule).signatures == ()
        assert not last_of_many(explorer, schedule).began_from_copy
