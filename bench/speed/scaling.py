"""The cost of one run, checking included, with ten times the nodes, the callers or the history."""

import statistics
import time
from dataclasses import replace
from pathlib import Path

import small_app

from thawline.fuzz.config.plan import Plan
from thawline.fuzz.config.target import Target
from thawline.fuzz.driver.testbed import Testbed
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.moves import Disturb, Invoke, Move, Reply, Resume, Schedule, Setup

APP = Path(small_app.__file__)
SMALL = Target(
    f"{APP}:build", inputs=(small_app.INPUT,), answers=("yes",), effects=(f"{APP}:delete_record",)
)
_YES = (Reply("tools", "Delete record 42?", "yes"),)
_ROUNDS = 6
_RUNS_PER_ROUND = 8


def _costs(testbed: Testbed, target: Target, *schedules: list[Move]) -> tuple[float, ...]:
    """They take turns, so that a slow spell of the machine falls on all alike."""
    seconds: list[list[float]] = [[] for _ in schedules]
    with testbed.runner(Plan(target)) as runner:
        evaluator = GraphEvaluator(testbed, runner, Plan(target))
        for _ in range(_ROUNDS):
            for moves, taken in zip(schedules, seconds, strict=True):
                runs = [_cost(evaluator, tuple(moves)) for _ in range(_RUNS_PER_ROUND)]
                taken += runs[_RUNS_PER_ROUND // 2 :]  # The first ones clean up after the other.
    return tuple(map(statistics.median, seconds))


def _cost(evaluator: GraphEvaluator, moves: tuple[Move, ...]) -> float:
    began = time.monotonic()
    played, _ = evaluator.run(Schedule(Setup(), moves))
    assert played.moves == moves
    return time.monotonic() - began


def _nodes(testbed: Testbed, factory: str) -> float:
    return _costs(testbed, replace(SMALL, app=f"{APP}:{factory}", inputs=({"steps": []},)), [])[0]


def _callers(count: int) -> list[Move]:
    """All of them resume, and are frozen just before the effect."""
    moves: list[Move] = [Invoke(1, "A")]
    for call in range(2, count + 2):
        moves.append(Resume(call, "AB"[call % 2], _YES))
        moves.append(Disturb("freeze", "effect delete_record in tools (step 2)"))
    return moves


def _turns(count: int) -> list[Move]:
    """Each adds three messages to the state."""
    moves: list[Move] = []
    for turn in range(count):
        moves += [Invoke(2 * turn + 1, "A", turn), Resume(2 * turn + 2, "A", _YES)]
    return moves


def costs(testbed: Testbed) -> dict[str, tuple[float, ...]]:
    """In seconds, of the small run and of the large one."""
    talkative = replace(SMALL, inputs=SMALL.inputs * 10)
    return {
        "nodes (3, 30)": (_nodes(testbed, "three_nodes"), _nodes(testbed, "thirty_nodes")),
        "callers (2, 20)": _costs(testbed, SMALL, _callers(2), _callers(20)),
        "turns (1, 10)": _costs(testbed, talkative, _turns(1), _turns(10)),
    }
