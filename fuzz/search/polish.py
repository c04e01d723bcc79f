"""Shrinks a failing schedule by what its moves mean, which Hypothesis cannot see."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from thawline.fuzz.search.explorer import Explorer, Verdict
from thawline.fuzz.search.program_shrinker import ProgramShrinker
from thawline.models.anomalies import Signature
from thawline.models.graph.program_json import from_json
from thawline.models.graph.shrinking import weight
from thawline.models.moves import (
    DURABILITIES,
    Continue,
    Disturb,
    Move,
    Schedule,
    Setup,
    Start,
)

_SPAN_MAX = 3
_PLAIN_SHAPES_MAX = 60
_REPLACEMENTS_MAX = 8
_PLAINEST_GATES = ("effect", "model", "node", "put", "get", "reply", "chunk", "delete", "sql")


def size(verdict: Verdict) -> tuple[int, ...]:
    """Smaller reads better: fewer faults, fewer moves, fewer calls, then plainer ones."""
    setup, moves = verdict.schedule.setup, verdict.schedule.moves
    calls = [move for move in (*moves, *verdict.ending) if isinstance(move, Start)]
    return (
        0 if setup.program is None else weight(from_json(setup.program)),
        len(verdict.needed),
        len(moves),
        len(calls),
        sum(isinstance(move, Continue) for move in calls),
        sum(map(_gate_rank, moves)),
        bool(setup.pause_before),
        setup.use_async,
        DURABILITIES.index(setup.durability),
    )


def _of_same_app(plain: Setup, setup: Setup) -> Setup:
    return replace(plain, program=setup.program, conversation=setup.conversation)


def _gate_rank(move: Move) -> int:
    if not isinstance(move, Disturb):
        return 0
    ranks = [rank for rank, word in enumerate(_PLAINEST_GATES) if move.at.startswith(word)]
    return min(ranks, default=len(_PLAINEST_GATES))


class Polisher:
    def __init__(
        self, explorer: Explorer, signature: Signature, best: Verdict, setups: Sequence[Setup]
    ) -> None:
        self.best = best
        """Always a failing run, so that a shrink cut short loses nothing."""
        self._explorer = explorer
        self._signature = signature
        self._setups = setups

    def polish(self) -> None:
        self._shrink_program()
        while self._improve(self._with_plainer_setup(), self._with_fewer_moves()):
            pass
        self._improve(islice(self._plain_shapes(), _PLAIN_SHAPES_MAX), exhaust=True)
        while self._improve(self._with_fewer_moves(), self._with_plainer_setup()):
            pass
        self._prefer_first_options()
        self._shrink_program()

    def _shrink_program(self) -> None:
        shrinker = ProgramShrinker(self._explorer)
        while self.best.schedule.setup.program is not None:
            before = self.best
            # Each move that goes first is one less to carry over to every smaller program.
            while self._improve(self._with_fewer_moves()):
                pass
            while self._improve(shrinker.candidates(self.best.schedule)):
                pass
            if self.best is before:
                return

    def _improve(self, *sources: Iterator[Schedule], exhaust: bool = False) -> bool:
        before = self.best
        for source in sources:
            for schedule in source:
                verdict = self._explorer.visit(schedule)
                if self._signature in verdict.signatures and size(verdict) < size(self.best):
                    self.best = verdict
                    if not exhaust:
                        return True
        return self.best is not before

    def _with_plainer_setup(self) -> Iterator[Schedule]:
        schedule = self.best.schedule
        for setup in self._setups:
            if (setup := _of_same_app(setup, schedule.setup)) == schedule.setup:
                return
            yield Schedule(setup, schedule.moves)

    def _with_fewer_moves(self) -> Iterator[Schedule]:
        setup, moves = self.best.schedule.setup, self.best.schedule.moves
        for kept in range(len(moves)):
            yield Schedule(setup, moves[:kept])
        for span in range(_SPAN_MAX, 0, -1):
            for start in range(len(moves) - span):
                yield Schedule(setup, moves[:start] + moves[start + span :])

    def _plain_shapes(self) -> Iterator[Schedule]:
        """The serial run with one of the failure's disturbances, and at most one racing call.

        No sequence of deletions leads there from a failure that took a roundabout way.
        """
        schedule = self.best.schedule
        kinds = dict.fromkeys(move.do for move in schedule.moves if isinstance(move, Disturb))
        setup = _of_same_app(next(iter(self._setups), schedule.setup), schedule.setup)
        serial = self._explorer.visit(Schedule(setup)).ending
        for length in range(1, len(serial) + 1):
            options = self._explorer.options(self._explorer.visit(Schedule(setup, serial[:length])))
            for kind in kinds:
                coarse = [m for m in options.get(kind, ()) if isinstance(m, Disturb)]
                for disturb in sorted(coarse, key=_gate_rank):
                    shape = Schedule(setup, (*serial[:length], disturb))
                    if len(shape.moves) > len(self.best.schedule.moves):
                        return
                    if disturb.at.startswith("sql "):
                        break
                    yield shape
                    racing = self._explorer.options(self._explorer.visit(shape))
                    for rule in ("resume", "continue") if kind == "freeze" else ():
                        if rule in racing:
                            yield Schedule(setup, (*shape.moves, racing[rule][0]))
                            break

    def _prefer_first_options(self) -> None:
        """Swap each move for the first one of its kind that fails as well."""
        for index in range(len(self.best.schedule.moves)):
            setup, moves = self.best.schedule.setup, self.best.schedule.moves
            if index >= len(moves):
                return
            for move in islice(
                self._plainer(setup, moves[:index], moves[index]), _REPLACEMENTS_MAX
            ):
                swapped = Schedule(setup, (*moves[:index], move, *moves[index + 1 :]))
                verdict = self._explorer.visit(swapped)
                if self._signature in verdict.signatures and size(verdict) <= size(self.best):
                    self.best = verdict
                    break

    def _plainer(self, setup: Setup, before: tuple[Move, ...], move: Move) -> Iterator[Move]:
        options = self._explorer.options(self._explorer.visit(Schedule(setup, before)))
        candidates = options.get(move.do, [])
        if isinstance(move, Continue):
            candidates = [*options.get("resume", ())[:1], *candidates]
        for candidate in sorted(candidates, key=_gate_rank):
            if candidate == move:
                return
            yield candidate
