"""Shrinks a failing schedule by what its moves mean, which Hypothesis cannot see."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

from thawline.fuzz.cases.case import GraphCase
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.fuzz.search.guard_trial import with_guard_tried
from thawline.fuzz.search.shrink.program import ProgramShrinker
from thawline.models.anomalies import Signature
from thawline.models.gates import GATE_KINDS, Gate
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
from thawline.models.view import View, needs

_SPAN_MAX = 3
_PLAIN_SHAPES_MAX = 60
_REPLACEMENTS_MAX = 8


def size(summary: RunSummary) -> tuple[int, ...]:
    """Smaller reads better: fewer faults, fewer moves, fewer calls, then plainer ones."""
    setup, moves = summary.schedule.setup, summary.schedule.moves
    calls = [move for move in (*moves, *summary.ending) if isinstance(move, Start)]
    return (
        0 if setup.program is None else weight(from_json(setup.program)),
        len(summary.needed),
        # Callers click twice and send a second message. Few send `invoke(None)` into a live run.
        "overlap" in summary.needed and any(isinstance(move, Continue) for move in moves),
        len(moves),
        len(calls),
        sum(isinstance(move, Continue) for move in calls),
        sum(map(_gate_rank, summary.disturbed)),
        bool(setup.pause_before) + bool(setup.variation),
        setup.use_async,
        DURABILITIES.index(setup.durability),
    )


def _of_same_app(plain: Setup, setup: Setup) -> Setup:
    return replace(plain, program=setup.program, conversation=setup.conversation)


def _gate_rank(gate: Gate) -> int:
    return 2 * GATE_KINDS.index(gate.kind) + (gate.kind == "saver" and not gate.writes)


def _plainest_first(moves: Sequence[Move], view: View | None) -> list[Move]:
    return sorted(
        moves, key=lambda m: _gate_rank(view.gate(m)) if view and isinstance(m, Disturb) else 0
    )


class ScheduleShrinker:
    """Looks for a smaller schedule with the same finding. It is a graph's `Suspect`."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        signature: Signature,
        best: RunSummary,
        setups: Sequence[Setup],
    ) -> None:
        """The plainest of the `setups` comes first."""
        self.best = best
        """Always a failing run, so that a shrink cut short loses nothing."""
        self._evaluator = evaluator
        self._signature = signature
        self._setups = setups

    def offer(self, summary: RunSummary) -> None:
        """Another run with this finding."""
        self.best = min(self.best, summary, key=size)

    def case(self, is_shrunk: bool, of: Signature | None = None) -> GraphCase | None:
        """`of` is another finding of the same run."""
        case = self._evaluator.confirm(self.best.schedule, of or self._signature)
        if case and self._evaluator.tries_guards:
            case = with_guard_tried(self._evaluator, case)
        return case and replace(case, shrunk=is_shrunk)

    def shrink(self) -> None:
        self._shrink_program()
        while self._improve(self._with_plainer_setup(), self._with_fewer_moves()):
            pass
        self._improve(islice(self._plain_shapes(), _PLAIN_SHAPES_MAX), exhaust=True)
        while self._improve(self._with_fewer_moves(), self._with_plainer_setup()):
            pass
        self._prefer_first_options()
        self._shrink_program()

    def _shrink_program(self) -> None:
        shrinker = ProgramShrinker(self._evaluator)
        while self.best.schedule.setup.program is not None:
            before = self.best
            # Each move that goes first is one less to carry over to every smaller program.
            while self._improve(self._with_fewer_moves()):
                pass
            while self._improve(shrinker.candidates(self.best)):
                pass
            if self.best is before:
                return

    def _improve(self, *sources: Iterator[Schedule], exhaust: bool = False) -> bool:
        before = self.best
        for source in sources:
            for schedule in source:
                summary = self._evaluator.visit(schedule)
                if self._signature in summary.signatures and size(summary) < size(self.best):
                    self.best = summary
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
        if "overlap" in self.best.needed:  # Whatever held the call, a freeze is the plainest way.
            kinds = {"freeze": None} | kinds
        setup = _of_same_app(next(iter(self._setups), schedule.setup), schedule.setup)
        serial = self._evaluator.visit(Schedule(setup)).ending
        for length in range(1, len(serial) + 1):
            here = self._evaluator.visit(Schedule(setup, serial[:length]))
            for kind in kinds:
                options = self._evaluator.options(here).get(kind, ())
                for disturb in _plainest_first(options, here.view):
                    assert isinstance(disturb, Disturb) and here.view is not None
                    shape = Schedule(setup, (*serial[:length], disturb))
                    if len(shape.moves) > len(self.best.schedule.moves):
                        return
                    if here.view.gate(disturb).is_statement:
                        break
                    yield shape
                    if kind == "freeze":
                        yield from self._raced(self._evaluator.visit(shape))

    def _raced(self, frozen: RunSummary) -> Iterator[Schedule]:
        """With the plainest racing call, unless that cannot be smaller however it ends."""
        racing, before = self._evaluator.options(frozen), frozen.schedule
        rules = [rule for rule in ("resume", "invoke", "continue") if rule in racing]
        if not (rules and frozen.view):
            return
        call = racing[rules[0]][0]
        raced = Schedule(before.setup, (*before.moves, call))
        needed = frozen.needed | (needs(call, frozen.view) or frozenset())
        if size(replace(frozen, schedule=raced, ending=(), needed=needed)) < size(self.best):
            yield raced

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
                summary = self._evaluator.visit(swapped)
                if self._signature in summary.signatures and size(summary) <= size(self.best):
                    self.best = summary
                    break

    def _plainer(self, setup: Setup, before: tuple[Move, ...], move: Move) -> Iterator[Move]:
        here = self._evaluator.visit(Schedule(setup, before))
        options = self._evaluator.options(here)
        candidates = options.get(move.do, [])
        if isinstance(move, Continue):
            candidates = [
                *options.get("resume", ())[:1],
                *options.get("invoke", ())[:1],
                *candidates,
            ]
        for candidate in _plainest_first(candidates, here.view):
            if candidate == move:
                return
            yield candidate
