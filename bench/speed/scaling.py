"""The cost of one run, checking included, with ten times the nodes, the callers or the history."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import small_app

from thawline.fuzz.driver.lab import Lab
from thawline.fuzz.search.explorer import Explorer
from thawline.fuzz.search.plan import Plan
from thawline.fuzz.targets.target import Target
from thawline.models.moves import Disturb, Invoke, Move, Reply, Resume, Schedule, Setup

APP = Path(small_app.__file__)
SMALL = Target(
    f"{APP}:build", inputs=(small_app.INPUT,), answers=("yes",), effects=(f"{APP}:delete_record",)
)
_YES = (Reply("tools", "Delete record 42?", "yes"),)
_REPEATS = 15


def _cost(lab: Lab, target: Target, moves: list[Move]) -> float:
    schedule, seconds = Schedule(Setup(), tuple(moves)), []
    with lab.engine(target) as engine:
        explorer = Explorer(lab, engine, Plan(target))
        for _ in range(_REPEATS):
            began = time.monotonic()
            played, _ = explorer.run(schedule)
            seconds.append(time.monotonic() - began)
            assert played.moves == schedule.moves
    return statistics.median(seconds)


def _nodes(lab: Lab, factory: str) -> float:
    return _cost(lab, replace(SMALL, app=f"{APP}:{factory}", inputs=({"steps": []},)), [])


def _callers(lab: Lab, count: int) -> float:
    """All of them resume, and are frozen just before the effect."""
    moves: list[Move] = [Invoke(1, "A")]
    for call in range(2, count + 2):
        moves.append(Resume(call, "AB"[call % 2], _YES))
        moves.append(Disturb("freeze", "effect delete_record in tools (step 2)"))
    return _cost(lab, SMALL, moves)


def _history(lab: Lab, turns: int) -> float:
    moves: list[Move] = []
    for turn in range(turns):
        moves += [Invoke(2 * turn + 1, "A", turn), Resume(2 * turn + 2, "A", _YES)]
    return _cost(lab, replace(SMALL, inputs=SMALL.inputs * turns), moves)


def costs(lab: Lab) -> dict[str, tuple[float, float]]:
    """In seconds, of the small run and of the large one."""
    return {
        "nodes (3, 30)": (_nodes(lab, "three_nodes"), _nodes(lab, "thirty_nodes")),
        "callers (2, 20)": (_callers(lab, 2), _callers(lab, 20)),
        "turns (1, 10)": (_history(lab, 1), _history(lab, 10)),
    }
