"""Shrinks the program of a failing schedule, and carries the moves over to each smaller one."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.gates import Gate
from thawline.models.graph.layout import NUMBERED_NAME
from thawline.models.graph.program_json import from_json, to_json
from thawline.models.graph.shrinking import renaming, simpler
from thawline.models.moves import Disturb, Move, Reply, Resume, Schedule

_STEPS_AWAY_MAX = 3

_Step = tuple[Move, Gate | None]
"""A move, and for a disturbance its gate."""


class ProgramShrinker:
    """Proposes schedules on smaller programs."""

    def __init__(self, evaluator: GraphEvaluator) -> None:
        self._evaluator = evaluator

    def candidates(self, summary: RunSummary) -> Iterator[Schedule]:
        schedule, gates = summary.schedule, iter(summary.disturbed)
        steps = [(m, next(gates) if isinstance(m, Disturb) else None) for m in schedule.moves]
        program = from_json(schedule.setup.program)
        for smaller in simpler(program):
            setup = replace(schedule.setup, program=to_json(smaller))
            names = renaming(program, smaller)
            renamed = [_renamed(move, gate, names) for move, gate in steps]
            yield from self._fitted(Schedule(setup), [step for step in renamed if step])

    def _fitted(self, done: Schedule, steps: list[_Step]) -> Iterator[Schedule]:
        """A gate's step falls when a node before it goes."""
        moves = [move for move, _ in steps]
        for index, (move, gate) in enumerate(steps):
            if gate and (step := _step_of(gate)) is not None:
                before = Schedule(done.setup, (*done.moves, *moves[:index]))
                view = self._evaluator.visit(before).view
                alike = [
                    other
                    for other in (view.upcoming if view else ())
                    if _at_no_step(other) == _at_no_step(gate) and (_step_of(other) or 0) <= step
                ]
                # Only a `put` has no node's name to know it by. One such search is enough.
                for other in alike[::-1][: 1 if done.moves else _STEPS_AWAY_MAX] or [gate]:
                    here = Schedule(done.setup, (*before.moves, Disturb(move.do, other.label)))
                    yield from self._fitted(here, steps[index + 1 :])
                return
        yield Schedule(done.setup, (*done.moves, *moves))


def _step_of(gate: Gate) -> int | None:
    return gate.within.step if gate.within and gate.step is None else gate.step


def _at_no_step(gate: Gate) -> Gate:
    within = gate.within and _at_no_step(gate.within)
    return replace(gate.bare, step=None, within=within)


def _renamed(move: Move, gate: Gate | None, names: dict[str, str | None]) -> _Step | None:
    """None if the move is only about parts that are gone."""

    def is_gone(text: str) -> bool:
        return any(names.get(name[0], "") is None for name in NUMBERED_NAME.finditer(text))

    def rename(text: str) -> str:
        # A subgraph that is unwrapped drops out of the paths through it.
        text = re.sub(
            r"(subgraph\d+)[^/ ]*/", lambda part: "" if is_gone(part[1]) else part[0], text
        )
        return NUMBERED_NAME.sub(lambda name: names.get(name[0], name[0]) or "gone", text)

    def renamed(old: Gate) -> Gate:
        texts: Any = {name: rename(getattr(old, name)) for name in ("name", "resource", "task")}
        return replace(old, **texts, within=old.within and renamed(old.within))

    if gate:
        gate = renamed(gate)
        return None if "gone" in gate.label else (Disturb(move.do, gate.label), gate)
    if isinstance(move, Resume):
        replies = tuple(
            Reply(rename(reply.task), rename(reply.question), reply.answer)
            for reply in move.replies
            if not is_gone(reply.question)
        )
        return (replace(move, replies=replies), None) if replies else None
    return move, None
