"""Shrinks the program of a failing schedule, and carries the moves over to each smaller one."""

import re
from collections.abc import Iterator
from dataclasses import replace

from thawline.fuzz.search.explorer import Explorer
from thawline.models.graph.layout import NUMBERED_NAME
from thawline.models.graph.program_json import from_json, to_json
from thawline.models.graph.shrinking import renaming, simpler
from thawline.models.moves import Disturb, Move, Reply, Resume, Schedule

_STEP = re.compile(r" \(step -?\d+\)")
_STEPS_AWAY_MAX = 3


class ProgramShrinker:
    def __init__(self, explorer: Explorer) -> None:
        self._explorer = explorer

    def candidates(self, schedule: Schedule) -> Iterator[Schedule]:
        if schedule.setup.program is None:
            return
        program = from_json(schedule.setup.program)
        for smaller in simpler(program):
            setup = replace(schedule.setup, program=to_json(smaller))
            names = renaming(program, smaller)
            moves = [_renamed(move, names) for move in schedule.moves]
            yield from self._fitted(Schedule(setup), [move for move in moves if move])

    def _fitted(self, done: Schedule, moves: list[Move]) -> Iterator[Schedule]:
        """A gate's label holds its step, which falls when a node before it goes."""
        for index, move in enumerate(moves):
            if isinstance(move, Disturb) and _STEP.search(move.at):
                before = Schedule(done.setup, (*done.moves, *moves[:index]))
                view = self._explorer.visit(before).view
                alike = [
                    gate.label
                    for gate in (view.upcoming if view else ())
                    if _STEP.sub("", gate.label) == _STEP.sub("", move.at)
                    and _step_of(gate.label) <= _step_of(move.at)
                ]
                # Only a `put` has no node's name to know it by. One such search is enough.
                for label in alike[::-1][: 1 if done.moves else _STEPS_AWAY_MAX] or [move.at]:
                    here = Schedule(done.setup, (*before.moves, replace(move, at=label)))
                    yield from self._fitted(here, moves[index + 1 :])
                return
        yield Schedule(done.setup, (*done.moves, *moves))


def _step_of(label: str) -> int:
    return int(re.findall(r"\(step (-?\d+)\)", label)[0])


def _renamed(move: Move, names: dict[str, str | None]) -> Move | None:
    """None if the move is only about parts that are gone."""

    def is_gone(text: str) -> bool:
        return any(names.get(name[0], "") is None for name in NUMBERED_NAME.finditer(text))

    def rename(text: str) -> str:
        # A subgraph that is unwrapped drops out of the paths through it.
        text = re.sub(
            r"(subgraph\d+)[^/ ]*/", lambda part: "" if is_gone(part[1]) else part[0], text
        )
        return NUMBERED_NAME.sub(lambda name: names.get(name[0], name[0]) or "gone", text)

    if isinstance(move, Disturb):
        return None if "gone" in (at := rename(move.at)) else replace(move, at=at)
    if isinstance(move, Resume):
        replies = tuple(
            Reply(rename(reply.task), rename(reply.question), reply.answer)
            for reply in move.replies
            if not is_gone(reply.question)
        )
        return replace(move, replies=replies) if replies else None
    return move
