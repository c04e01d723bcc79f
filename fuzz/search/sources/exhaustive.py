"""Enumerates every schedule within bounds, and skips those that only reorder commuting steps."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from thawline.fuzz.config.limits import Bounds
from thawline.fuzz.search.cache import RunSummary
from thawline.fuzz.search.evaluator import GraphEvaluator
from thawline.models.commuting import Touch, commutes, leaves_no_trace, touched_by
from thawline.models.gates import Gate
from thawline.models.moves import Disturb, Move, Resume, Schedule, Setup, Start, running_call
from thawline.models.run import Trace
from thawline.models.view import View, needs

# A slow write lets the rest of its call overtake it, and is then taken up again: two switches.
_PREEMPTIONS = {"freeze": 1, "delay": 2}


@dataclass(frozen=True)
class _Left:
    calls: int
    faults: int
    preemptions: int


class Enumeration:
    """Goes through the schedules within the bounds, depth first."""

    def __init__(
        self,
        evaluator: GraphEvaluator,
        setups: Sequence[Setup],
        bounds: Bounds,
        reduces: bool = True,
    ) -> None:
        self.skipped = 0
        """The points of disturbance that stood for one already tried."""
        self._evaluator = evaluator
        self._setups = setups
        self._reduces = reduces
        evaluator.cache.keep_traces()
        if bounds.calls is None:
            bounds = replace(bounds, calls=max(map(evaluator.serial_calls, setups)) + 1)
        self.bounds = bounds
        self._left = iter(self)

    def step(self) -> bool:
        self._evaluator.cache.forget_if_large()
        return next(self._left, None) is not None

    def __iter__(self) -> Iterator[RunSummary]:
        bounds = self.bounds
        assert bounds.calls is not None
        for setup in self._setups:
            yield from self._below(
                Schedule(setup), _Left(bounds.calls, bounds.faults, bounds.preemptions)
            )

    def _below(self, schedule: Schedule, left: _Left) -> Iterator[RunSummary]:
        here = self._evaluator.visit(schedule)
        yield here
        if here.view is None:
            return
        for rule, options in self._evaluator.options(here).items():
            allowed = [
                (move, rest) for move in options if (rest := self._after(move, here.view, left))
            ]
            if self._reduces and rule in ("freeze", "crash"):
                yield from self._below_distinct_gates(here, allowed)
                continue
            for move, rest in allowed:
                yield from self._below(_extended(schedule, move), rest)

    def _after(self, move: Move, view: View, left: _Left) -> _Left | None:
        """What is left of the bounds after `move`, or None if it lies outside them."""
        starts, preemptions = isinstance(move, Start), _PREEMPTIONS.get(move.do, 0)
        if isinstance(move, Start):
            if len(view.busy_workers) >= self.bounds.callers or move.worker in view.busy_workers:
                return None
            if isinstance(move, Resume) and not move.by_id:
                return None
            is_lone_on_b = move.worker == "B" and not view.busy_workers
            if is_lone_on_b and "clock-skew" not in self._evaluator.plan.faults:
                if view.next_call == 1:  # The workers are alike until one has served a call.
                    return None
                preemptions = 1
        faulty = bool((needs(move, view) or frozenset()) - {"overlap"})
        rest = _Left(left.calls - starts, left.faults - faulty, left.preemptions - preemptions)
        # A freeze that nothing can race, or outlast, changes nothing.
        alone = not view.busy_workers and not (rest.calls or (rest.faults and self._has_faults()))
        if move.do == "freeze" and alone:
            return None
        return rest if min(rest.calls, rest.faults, rest.preemptions) >= 0 else None

    def _has_faults(self) -> bool:
        return bool(set(self._evaluator.plan.faults) - {"overlap"})

    def _below_distinct_gates(
        self, here: RunSummary, allowed: list[tuple[Move, _Left]]
    ) -> Iterator[RunSummary]:
        """Skip a gate if the step to it commutes with all that others did at the gate before."""
        assert here.view is not None
        gates, call = here.view.upcoming, running_call(here.schedule.moves)
        before: Gate | None = None
        others = Touch.NOTHING
        for move, rest in allowed:
            assert isinstance(move, Disturb)
            gate = here.view.gate(move)
            if before and gates[gates.index(gate) - 1] == before:
                if move.do == "crash":
                    is_same = leaves_no_trace(before, gate)
                else:
                    is_same = commutes(before, gate, others)
                if is_same:
                    self.skipped, before = self.skipped + 1, gate
                    continue
            before, others = gate, Touch.NOTHING
            for summary in self._below(_extended(here.schedule, move), rest):
                others |= touched_by(_while_held(summary.trace, call, gate))
                yield summary


def _extended(schedule: Schedule, move: Move) -> Schedule:
    return Schedule(schedule.setup, (*schedule.moves, move))


def _while_held(trace: Trace, call: int, gate: Gate) -> Iterator[Gate | str]:
    """What others did between the call's last step and its passing `gate`, or the end."""
    passed = [(number, step.label if isinstance(step, Gate) else step) for number, step in trace]
    if (call, gate.label) not in passed:  # It died there, so all that others did came after.
        yield "crash"
        return
    for other, step in reversed(trace[: passed.index((call, gate.label))]):
        if other == call:
            return
        yield step
